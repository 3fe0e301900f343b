use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use flate2::{Decompress, FlushDecompress};

use super::piece;
use super::piece::{FILE_HEADER, Kind, MAX_PIECE, VERSION};
use super::scan::{Piece, Scan};
use super::v1::{Damage, Decoder, unpack_events};
use crate::model::display::{clock_time, pluralize};
use crate::model::{Error, Frame, Timeline, from_epoch_nanos};

const MAX_WARNINGS: usize = 20;

/// A file's index. It holds no frame, and has at least one to give.
pub struct Recording {
    file: Arc<File>,
    blocks: Arc<[Block]>,
    pub timeline: Arc<Timeline>,
    /// What was damaged.
    pub warnings: Vec<String>,
    pub start: SystemTime,
}

/// The part of a block that can be decoded.
#[derive(Clone)]
struct Block {
    place: Range<u64>,
    /// The numbers of its frames within the recording.
    frames: Range<u64>,
    end: SystemTime,
}

impl Recording {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let fault = |cause: String| Error::usage(format!("{}: {cause}", path.display()));
        if path.metadata().is_ok_and(|file| !file.is_file()) {
            return Err(fault("a recording must be a plain file".into()));
        }
        Self::read(File::open(path).map_err(|error| fault(error.to_string()))?)
            .map_err(|error| fault(error.to_string()))
    }

    pub fn read(file: File) -> io::Result<Self> {
        let (file, mut index) = (Arc::new(file), Index::default());
        let length = file.metadata()?.len();
        let mut beginning = Vec::new();
        Read::take(&*file, (FILE_HEADER + piece::HEADER) as u64).read_to_end(&mut beginning)?;
        let (header, first) = beginning.split_at(beginning.len().min(FILE_HEADER));
        match piece::version_in(header) {
            Some(VERSION) => {}
            Some(version) => {
                return Err(io::Error::other(format!(
                    "version {version} is of a newer rocount-top"
                )));
            }
            None if piece::Header::parse(first).is_some() => {
                index.warn("its header is damaged".into())
            }
            None => return Err(io::Error::other("this is not a recording of rocount-top")),
        }
        let mut scan = Scan::new(file.clone(), FILE_HEADER as u64..length);
        while let Some(piece) = scan.next_piece()? {
            index.add(&piece);
        }
        let Index { blocks, timeline, warnings, .. } = index.finish(length);
        let mut recording = Self {
            file,
            blocks: blocks.into(),
            timeline: Arc::new(timeline),
            warnings,
            start: SystemTime::UNIX_EPOCH,
        };
        let first = recording.frames_from(0).flatten().next();
        recording.start = first.ok_or_else(|| io::Error::other("it holds no whole frame"))?.1.time;
        Ok(recording)
    }

    pub fn frame_count(&self) -> u64 {
        self.blocks.last().map_or(0, |block| block.frames.end)
    }

    pub fn end(&self) -> SystemTime {
        self.blocks.last().map_or(self.start, |block| block.end)
    }

    /// The number of the first frame at or after `time`.
    pub fn frame_at(&self, time: SystemTime) -> Option<u64> {
        let block = self.blocks.iter().find(|block| block.end >= time)?;
        self.frames_from(block.frames.start)
            .flatten()
            .find(|(_, frame)| frame.time >= time)
            .map(|(number, _)| number)
    }

    /// Each frame with its number. An error stands for the rest of a block.
    pub fn frames_from(
        &self,
        first: u64,
    ) -> impl Iterator<Item = Result<(u64, Frame), Damage>> + Send + use<> {
        let (file, blocks) = (self.file.clone(), self.blocks.clone());
        let wanted = blocks.partition_point(|block| block.frames.end <= first)..blocks.len();
        let frames = wanted.flat_map(move |nth| Playback::new(file.clone(), blocks[nth].clone()));
        frames.filter(move |frame| frame.as_ref().map_or(true, |(number, _)| *number >= first))
    }
}

struct Index {
    blocks: Vec<Block>,
    timeline: Timeline,
    warnings: Vec<String>,
    /// Where the last whole piece ended.
    scanned: u64,
    /// The checksum that a sequel must follow.
    last: Option<u32>,
    /// Since the last frame that can be read: damaged bytes, and whole frames that built on them.
    lost: (u64, u64),
}

impl Default for Index {
    fn default() -> Self {
        let (timeline, scanned) = (Timeline::of_a_recording(), FILE_HEADER as u64);
        Self {
            blocks: Vec::new(),
            timeline,
            warnings: Vec::new(),
            scanned,
            last: None,
            lost: (0, 0),
        }
    }
}

impl Index {
    fn add(&mut self, Piece { place, header, payload }: &Piece) {
        self.lost.0 += place.start - std::mem::replace(&mut self.scanned, place.end);
        let (first, end) =
            (self.blocks.last().map_or(0, |block| block.frames.end), from_epoch_nanos(header.time));
        let frames = first..first + u64::from(header.frames);
        match header.kind {
            Kind::Events => {
                return self.timeline.extend(unpack_events(payload).unwrap_or_default());
            }
            Kind::Continuation if self.last != Some(header.follows) => {
                return self.lost.1 += u64::from(header.frames);
            }
            _ => self.report_loss(),
        }
        match self.blocks.last_mut().filter(|_| header.kind == Kind::Continuation) {
            Some(block) => {
                (block.place.end, block.frames.end, block.end) = (place.end, frames.end, end)
            }
            None => self.blocks.push(Block { place: place.clone(), frames, end }),
        }
        self.last = Some(header.checksum);
    }

    fn finish(mut self, length: u64) -> Self {
        self.lost.0 += length.saturating_sub(self.scanned);
        self.report_loss();
        self
    }

    fn report_loss(&mut self) {
        let (bytes, frames) = std::mem::take(&mut self.lost);
        if (bytes, frames) != (0, 0) {
            let place = self.blocks.last().map_or("at the start".into(), |block| {
                format!("after {}", clock_time(block.end, true))
            });
            let more = if frames > 0 {
                format!(
                    ", and {} that built on them",
                    pluralize(frames as usize, "frame", "frames")
                )
            } else {
                String::new()
            };
            self.warn(format!(
                "skipped {} {place}{more}",
                pluralize(bytes as usize, "damaged byte", "damaged bytes")
            ));
        }
    }

    fn warn(&mut self, warning: String) {
        match self.warnings.len() {
            ..MAX_WARNINGS => self.warnings.push(warning),
            MAX_WARNINGS => self.warnings.push("there is more damage".into()),
            _ => {}
        }
    }
}

/// The frames of one block.
struct Playback {
    scan: Scan,
    numbers: Range<u64>,
    inflater: Decompress,
    decoder: Decoder,
    /// The checksum of the last piece that was taken.
    last: Option<u32>,
    records: Vec<u8>,
    decoded: usize,
}

impl Playback {
    fn new(file: Arc<File>, block: Block) -> Self {
        let (scan, inflater) = (Scan::new(file, block.place), Decompress::new(false));
        Self {
            scan,
            numbers: block.frames,
            inflater,
            decoder: Decoder::default(),
            last: None,
            records: Vec::new(),
            decoded: 0,
        }
    }

    fn frame(&mut self) -> Result<Frame, Damage> {
        while self.decoded == self.records.len() {
            let piece = self
                .scan
                .next_piece()
                .map_err(Damage::new)?
                .ok_or_else(|| Damage::new("its block ends early"))?;
            if piece.header.kind != Kind::Events
                && self.last.is_none_or(|last| last == piece.header.follows)
            {
                (self.records, self.decoded) = (inflate(&mut self.inflater, piece.payload)?, 0);
                self.last = Some(piece.header.checksum);
            }
        }
        let mut bytes = &self.records[self.decoded..];
        let frame = self.decoder.decode(&mut bytes)?;
        self.decoded = self.records.len() - bytes.len();
        Ok(frame)
    }
}

impl Iterator for Playback {
    type Item = Result<(u64, Frame), Damage>;

    fn next(&mut self) -> Option<Self::Item> {
        let number = self.numbers.next()?;
        Some(self.frame().map(|frame| (number, frame)).inspect_err(|_| self.numbers = 0..0))
    }
}

fn inflate(inflater: &mut Decompress, mut input: &[u8]) -> Result<Vec<u8>, Damage> {
    let mut output = Vec::new();
    while output.len() <= MAX_PIECE {
        output.reserve(output.len().max(8 << 10));
        let (read, written) = (inflater.total_in(), output.len());
        inflater.decompress_vec(input, &mut output, FlushDecompress::Sync).map_err(Damage::new)?;
        let taken = (inflater.total_in() - read) as usize;
        input = &input[taken..];
        if (input.is_empty() && output.len() < output.capacity())
            || (taken, output.len()) == (0, written)
        {
            return Ok(output);
        }
    }
    Err(Damage::new("it is larger than any that is written"))
}
