//! Decodes the frames of one block.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use flate2::{Decompress, FlushDecompress};

use super::index::Block;
use super::piece::{HEADER_BYTES, Header, Kind, Label, MAX_PAYLOAD_BYTES, Version};
use super::scanner::{Piece, Scanner};
use super::v1::{Damage, Decoder};
use crate::model::Frame;

/// The pieces of one host in a file.
#[derive(Clone)]
pub struct HostPieces {
    pub file: Arc<File>,
    pub version: Version,
    /// As in their labels, so it is empty in version 1.
    pub host: Arc<str>,
}

pub struct BlockReader {
    pieces: HostPieces,
    scanner: Scanner,
    /// The parts of the file that are to be scanned next, last first.
    unread: Vec<Range<u64>>,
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
    pub fn new(pieces: &HostPieces, block: &Block) -> Self {
        let linked = block.is_linked.then(|| linked_pieces(&pieces.file, block)).flatten();
        Self {
            pieces: pieces.clone(),
            scanner: Scanner::new(pieces.file.clone(), 0..0),
            unread: linked.unwrap_or_else(|| vec![block.bytes.clone()]),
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
            self.read_piece()?;
        }
        let mut rest = &self.records[self.decoded..];
        let mut frame = self.decoder.decode(&mut rest)?;
        self.decoded = self.records.len() - rest.len();
        if self.pieces.version == Version::SeveralHosts {
            frame.host = self.pieces.host.clone();
        }
        Ok(frame)
    }

    /// Inflates the next piece, if that continues the block.
    fn read_piece(&mut self) -> Result<(), Damage> {
        let Some(Piece { header, payload, .. }) = self.scanner.next_piece().map_err(Damage::new)?
        else {
            let bytes = self.unread.pop().ok_or_else(|| Damage::new("its block ends early"))?;
            self.scanner = Scanner::new(self.pieces.file.clone(), bytes);
            return Ok(());
        };
        let is_next = self.last_checksum.is_none_or(|last| last == header.previous);
        if is_next
            && header.kind != Kind::Events
            && header.version == self.pieces.version
            && let Some((label, compressed)) = Label::split_off(payload, header.version)
            && label.host == &*self.pieces.host
        {
            self.records = inflate(&mut self.inflater, compressed)?;
            self.decoded = 0;
            self.last_checksum = Some(header.checksum);
        }
        Ok(())
    }
}

/// Where each piece of a block lies, last first. `None` if the file has changed since it was opened.
fn linked_pieces(file: &File, block: &Block) -> Option<Vec<Range<u64>>> {
    let mut pieces = Vec::new();
    let mut start = block.last_piece;
    loop {
        // The distance is the first field of a label.
        let mut bytes = [0; HEADER_BYTES + size_of::<u64>()];
        file.read_exact_at(&mut bytes, start).ok()?;
        let (header, distance) = bytes.split_last_chunk()?;
        let length = HEADER_BYTES as u64 + u64::from(Header::parse(header)?.length);
        pieces.push(start..start + length);
        if start <= block.bytes.start {
            return (start == block.bytes.start).then_some(pieces);
        }
        start = start.checked_sub(u64::from_le_bytes(*distance)).filter(|&it| it < start)?;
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
