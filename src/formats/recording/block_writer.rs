//! Encodes the frames of one host into blocks, and cuts those into pieces.

use std::io::Write;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use flate2::Compression;
use flate2::write::DeflateEncoder;

use super::piece::{Header, Kind, Label, Version};
use super::v1::{Encoder, MAX_RECORD_BYTES, nanoseconds, pack_events};
use crate::model::{Error, Frame, since_epoch};

pub const MAX_FLUSH_DELAY: Duration = Duration::from_millis(500);
const MAX_BLOCK_DURATION: Duration = Duration::from_secs(60);
const MAX_BLOCK_FRAMES: usize = 250;

pub struct BlockWriter {
    block: Block,
    pending: Pending,
}

struct Block {
    encoder: Encoder,
    compressor: DeflateEncoder<Vec<u8>>,
    frames: usize,
    duration: Duration,
    /// The checksum and the position of its last piece, once it has one.
    last_piece: Option<(u32, u64)>,
}

/// What the next piece will hold.
#[derive(Default)]
struct Pending {
    records: Vec<u8>,
    frames: Vec<Arc<Frame>>,
    duration: Duration,
}

impl Block {
    fn new() -> Self {
        Self {
            encoder: Encoder::default(),
            compressor: DeflateEncoder::new(Vec::new(), Compression::default()),
            frames: 0,
            duration: Duration::ZERO,
            last_piece: None,
        }
    }

    fn is_full(&self) -> bool {
        self.frames >= MAX_BLOCK_FRAMES || self.duration >= MAX_BLOCK_DURATION
    }

    /// Continues the block's deflate stream, and flushes it so that the piece can be decoded.
    fn compress(&mut self, records: &[u8]) -> Vec<u8> {
        let written = self.compressor.write_all(records).and_then(|()| self.compressor.flush());
        written.expect("writing to memory succeeds");
        mem::take(self.compressor.get_mut())
    }
}

impl BlockWriter {
    pub fn new() -> Self {
        Self { block: Block::new(), pending: Pending::default() }
    }

    /// The index sees only the last time of each piece, so a step of the clock begins a new one.
    pub fn needs_new_piece(&self, frame: &Frame) -> bool {
        self.pending.frames.last().is_some_and(|last| frame.time < last.time)
    }

    /// After an error, only the frames before can still be written.
    pub fn push(&mut self, frame: &Arc<Frame>) -> Result<(), Error> {
        let Self { block, pending } = self;
        let before = pending.records.len();
        block.encoder.encode(frame, &mut pending.records);
        if pending.records.len() - before > MAX_RECORD_BYTES {
            pending.records.truncate(before);
            let limit = MAX_RECORD_BYTES >> 20;
            let message = format!("a frame is larger than {limit} MiB; select fewer metrics");
            return Err(Error::Other(message));
        }
        block.frames += 1;
        block.duration += frame.window;
        pending.frames.push(frame.clone());
        pending.duration += frame.window;
        Ok(())
    }

    /// Whether a piece should be written now.
    pub fn is_due(&self) -> bool {
        let Pending { records, frames, duration } = &self.pending;
        // Waiting for the next frame would take about one more window.
        let is_late = frames.last().is_some_and(|last| *duration + last.window >= MAX_FLUSH_DELAY);
        is_late || self.block.is_full() || records.len() > MAX_RECORD_BYTES / 2
    }

    /// Begins a new block with the pending frames, since those that they build on are gone.
    pub fn restart(&mut self) {
        self.block = Block::new();
        let Pending { records, frames, .. } = &mut self.pending;
        records.clear();
        frames.iter().for_each(|frame| self.block.encoder.encode(frame, records));
    }

    /// A piece with the pending frames, and one with their events. They must be written at
    /// `position`, which may count from any fixed place in the file.
    pub fn take_pieces(&mut self, version: Version, position: u64) -> Vec<u8> {
        let Pending { records, frames, .. } = mem::take(&mut self.pending);
        let mut bytes = Vec::new();
        let Some(last) = frames.last() else { return bytes };
        let time = nanoseconds(since_epoch(last.time));
        let events: Vec<_> = frames.iter().flat_map(|frame| frame.events.clone()).collect();
        let count = frames.len() as u32;
        let mut add_piece = |kind, frames, continued: Option<(u32, u64)>, content: &[u8]| {
            let (previous, start) = continued.unwrap_or((0, position));
            let mut payload =
                Label { distance: position - start, host: &last.host }.to_bytes(version);
            payload.extend(content);
            let length = payload.len() as u32;
            let checksum = crc32fast::hash(&payload);
            bytes.extend(
                Header { version, kind, frames, time, length, checksum, previous }.to_bytes(),
            );
            bytes.extend(payload);
            checksum
        };
        let continued = self.block.last_piece;
        let kind = if continued.is_some() { Kind::Continuation } else { Kind::BlockStart };
        let checksum = add_piece(kind, count, continued, &self.block.compress(&records));
        self.block.last_piece = Some((checksum, position));
        if !events.is_empty() {
            add_piece(Kind::Events, 0, None, &pack_events(&events));
        }
        if self.block.is_full() {
            self.block = Block::new();
        }
        bytes
    }
}
