//! Reads a recording: indexes its blocks once, and decodes frames on demand.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::mem;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use flate2::{Decompress, FlushDecompress};

use super::piece::{self, FILE_HEADER_BYTES, Header, Kind, MAX_PAYLOAD_BYTES, VERSION};
use super::scanner::{Piece, Scanner};
use super::segment::{self, Segment};
use super::v1::{Damage, Decoder, unpack_events};
use crate::model::display::{clock_time, pluralize};
use crate::model::{Error, Frame, Timeline, from_epoch_nanos};

const MAX_WARNINGS: usize = 20;

/// An open recording that has at least one readable frame. Only its index is in memory.
pub struct Recording {
    file: Arc<File>,
    blocks: Arc<[Block]>,
    pub timeline: Arc<Timeline>,
    /// What was skipped as damaged.
    pub warnings: Vec<String>,
    pub(super) segments: Vec<Segment>,
}

/// The part of a block that can be decoded.
struct Block {
    bytes: Range<u64>,
    /// The numbers of its frames within the recording.
    frames: Range<u64>,
    end: SystemTime,
    /// The clock stepped back within it, or just before it.
    has_step: bool,
}

impl Recording {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let in_file = |cause: &dyn Display| Error::usage(format!("{}: {cause}", path.display()));
        if path.metadata().is_ok_and(|status| !status.is_file()) {
            return Err(in_file(&"a recording must be a plain file"));
        }
        File::open(path).and_then(Self::read).map_err(|error| in_file(&error))
    }

    pub fn read(file: File) -> io::Result<Self> {
        let file = Arc::new(file);
        let length = file.metadata()?.len();
        let mut index = Index { timeline: Timeline::for_recording(), ..Index::default() };
        index.check_file_header(&file)?;
        let mut scanner = Scanner::new(file.clone(), index.scanned_to..length);
        while let Some(piece) = scanner.next_piece()? {
            index.add(&piece);
        }
        index.lost_bytes += length.saturating_sub(index.scanned_to);
        index.report_loss();

        let mut frames = index.blocks.iter().flat_map(|block| BlockReader::new(&file, block));
        let first = frames.find_map(Result::ok);
        let (number, first) = first.ok_or_else(|| io::Error::other("it holds no whole frame"))?;
        let mut segments = vec![Segment { frames: 0..number, start: first.time, end: first.time }];
        for block in index.blocks.iter_mut().filter(|block| block.frames.end > number) {
            block.has_step |= segments.last().is_some_and(|last| block.end < last.end);
            if block.has_step {
                for (number, frame) in BlockReader::new(&file, block).flatten() {
                    segment::extend(&mut segments, number..number + 1, frame.time);
                }
            }
            segment::extend(&mut segments, block.frames.clone(), block.end);
        }
        Ok(Self {
            file,
            segments,
            blocks: index.blocks.into(),
            timeline: Arc::new(index.timeline),
            warnings: index.warnings,
        })
    }

    pub fn frame_count(&self) -> u64 {
        self.blocks.last().map_or(0, |block| block.frames.end)
    }

    /// The first of `frames` at or after `time`. Their times must not fall.
    pub(super) fn search(&self, frames: Range<u64>, time: SystemTime) -> Option<u64> {
        let first = self.blocks.partition_point(|block| block.frames.end <= frames.start);
        let may_hold = |block: &&Block| block.has_step || block.end >= time;
        let block = self.blocks[first..].iter().find(may_hold)?;
        let found = self.frames_from(block.frames.start.max(frames.start)).flatten();
        let mut found = found.take_while(|(number, _)| frames.contains(number));
        found.find(|(_, frame)| frame.time >= time).map(|(number, _)| number)
    }

    /// Each frame with its number. After an error, the rest of that block is skipped.
    pub fn frames_from(
        &self,
        first: u64,
    ) -> impl Iterator<Item = Result<(u64, Frame), Damage>> + Send + use<> {
        let file = self.file.clone();
        let blocks = self.blocks.clone();
        let wanted = blocks.partition_point(|block| block.frames.end <= first)..blocks.len();
        let frames = wanted.flat_map(move |index| BlockReader::new(&file, &blocks[index]));
        frames.filter(move |frame| !matches!(frame, Ok((number, _)) if *number < first))
    }
}

/// What one pass over a file's pieces has found so far.
#[derive(Default)]
struct Index {
    blocks: Vec<Block>,
    timeline: Timeline,
    warnings: Vec<String>,
    /// Where the last intact piece ended.
    scanned_to: u64,
    /// The checksum that the next continuation must name.
    last_checksum: Option<u32>,
    /// Damaged bytes since the last readable frame.
    lost_bytes: u64,
    /// Intact frames that cannot be decoded without those bytes.
    lost_frames: usize,
}

impl Index {
    fn check_file_header(&mut self, file: &File) -> io::Result<()> {
        let mut start = Vec::new();
        file.take((FILE_HEADER_BYTES + piece::HEADER_BYTES) as u64).read_to_end(&mut start)?;
        let (header, first_piece) = start.split_at(start.len().min(FILE_HEADER_BYTES));
        match piece::version_in(header) {
            Some(VERSION) => {}
            Some(other) => {
                return Err(io::Error::other(format!("version {other} is of a newer rocount-top")));
            }
            None if Header::parse(first_piece).is_some() => self.warn("its header is damaged"),
            None => return Err(io::Error::other("this is not a recording of rocount-top")),
        }
        self.scanned_to = FILE_HEADER_BYTES as u64;
        Ok(())
    }

    fn add(&mut self, Piece { bytes, header, payload }: &Piece) {
        self.lost_bytes += bytes.start - self.scanned_to;
        self.scanned_to = bytes.end;
        match header.kind {
            Kind::Events => self.add_events(payload, from_epoch_nanos(header.time)),
            Kind::Continuation if self.last_checksum != Some(header.previous) => {
                self.lost_frames += header.frames as usize;
            }
            Kind::BlockStart | Kind::Continuation => self.add_frames(bytes, header),
        }
    }

    fn add_events(&mut self, payload: &[u8], time: SystemTime) {
        match unpack_events(payload) {
            Ok(events) => self.timeline.extend(events),
            Err(_) => self.warn(&format!("skipped damaged events at {}", clock_time(time, true))),
        }
    }

    fn add_frames(&mut self, bytes: &Range<u64>, header: &Header) {
        self.report_loss();
        let first = self.blocks.last().map_or(0, |block| block.frames.end);
        let frames = first..first + u64::from(header.frames);
        let end = from_epoch_nanos(header.time);
        let has_step = self.blocks.last().is_some_and(|last| end < last.end);
        let mut block = Block { bytes: bytes.clone(), frames, end, has_step };
        if let Some(continued) = self.blocks.pop_if(|_| header.kind == Kind::Continuation) {
            block.has_step |= continued.has_step;
            block.bytes.start = continued.bytes.start;
            block.frames.start = continued.frames.start;
        }
        self.blocks.push(block);
        self.last_checksum = Some(header.checksum);
    }

    fn report_loss(&mut self) {
        let bytes = mem::take(&mut self.lost_bytes);
        let frames = mem::take(&mut self.lost_frames);
        if bytes == 0 && frames == 0 {
            return;
        }
        let bytes = pluralize(bytes as usize, "damaged byte", "damaged bytes");
        let mut warning = match self.blocks.last() {
            Some(block) => format!("skipped {bytes} after {}", clock_time(block.end, true)),
            None => format!("skipped {bytes} at the start"),
        };
        if frames > 0 {
            warning +=
                &format!(", and {} that built on them", pluralize(frames, "frame", "frames"));
        }
        self.warn(&warning);
    }

    fn warn(&mut self, warning: &str) {
        match self.warnings.len() {
            ..MAX_WARNINGS => self.warnings.push(warning.into()),
            MAX_WARNINGS => self.warnings.push("there is more damage".into()),
            _ => {}
        }
    }
}

/// Decodes the frames of one block.
struct BlockReader {
    scanner: Scanner,
    numbers: Range<u64>,
    inflater: Decompress,
    decoder: Decoder,
    /// The checksum of the last piece that was inflated.
    last_checksum: Option<u32>,
    /// That piece's records, and how many of their bytes are decoded.
    records: Vec<u8>,
    decoded: usize,
}

impl BlockReader {
    fn new(file: &Arc<File>, block: &Block) -> Self {
        Self {
            scanner: Scanner::new(file.clone(), block.bytes.clone()),
            numbers: block.frames.clone(),
            inflater: Decompress::new(false),
            decoder: Decoder::default(),
            last_checksum: None,
            records: Vec::new(),
            decoded: 0,
        }
    }

    fn next_frame(&mut self) -> Result<Frame, Damage> {
        while self.decoded == self.records.len() {
            let piece = self.scanner.next_piece().map_err(Damage::new)?;
            let Piece { header, payload, .. } =
                piece.ok_or_else(|| Damage::new("its block ends early"))?;
            let is_next = self.last_checksum.is_none_or(|last| last == header.previous);
            if is_next && header.kind != Kind::Events {
                self.records = inflate(&mut self.inflater, payload)?;
                self.decoded = 0;
                self.last_checksum = Some(header.checksum);
            }
        }
        let mut rest = &self.records[self.decoded..];
        let frame = self.decoder.decode(&mut rest)?;
        self.decoded = self.records.len() - rest.len();
        Ok(frame)
    }
}

impl Iterator for BlockReader {
    type Item = Result<(u64, Frame), Damage>;

    fn next(&mut self) -> Option<Self::Item> {
        let number = self.numbers.next()?;
        let frame = self.next_frame();
        if frame.is_err() {
            self.numbers = 0..0;
        }
        Some(frame.map(|frame| (number, frame)))
    }
}

fn inflate(inflater: &mut Decompress, mut input: &[u8]) -> Result<Vec<u8>, Damage> {
    let mut output = Vec::new();
    while output.len() <= MAX_PAYLOAD_BYTES {
        output.reserve(output.len().max(8 << 10));
        let read_before = inflater.total_in();
        let length_before = output.len();
        inflater.decompress_vec(input, &mut output, FlushDecompress::Sync).map_err(Damage::new)?;
        let consumed = (inflater.total_in() - read_before) as usize;
        input = &input[consumed..];
        let is_done = input.is_empty() && output.len() < output.capacity();
        let is_stuck = consumed == 0 && output.len() == length_before;
        if is_done || is_stuck {
            return Ok(output);
        }
    }
    Err(Damage::new("it is larger than the format allows"))
}
