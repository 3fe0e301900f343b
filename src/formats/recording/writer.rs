//! Writes frames to a recording, a piece at a time.

use std::fs::File;
use std::io::{Read, Write};
use std::mem;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use flate2::Compression;
use flate2::write::DeflateEncoder;

use super::piece::{self, FILE_HEADER_BYTES, Header, Kind, VERSION};
use super::v1::{Encoder, MAX_RECORD_BYTES, nanoseconds, pack_events};
use crate::model::{Error, Frame, since_epoch};
use crate::os::output::{Appender, Destination, Overwrite};

const MAX_FLUSH_DELAY: Duration = Duration::from_millis(500);
/// A power cut loses at most this much.
const SYNC_PERIOD: Duration = Duration::from_secs(10);
const MAX_BLOCK_DURATION: Duration = Duration::from_secs(60);
const MAX_BLOCK_FRAMES: usize = 250;

/// Whether to begin a new recording or to continue one.
#[derive(Debug, Clone, Copy)]
pub enum Opening {
    New(Overwrite),
    Append,
}

pub struct Writer {
    file: Appender,
    warn: Box<dyn Fn(&str) + Send>,
    block: Block,
    pending: Pending,
    synced_at: Instant,
}

struct Block {
    encoder: Encoder,
    compressor: DeflateEncoder<Vec<u8>>,
    frames: usize,
    duration: Duration,
    /// The checksum of its last piece, once it has one.
    last_checksum: Option<u32>,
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
            last_checksum: None,
        }
    }

    /// Continues the block's deflate stream, and flushes it so that the piece can be decoded.
    fn compress(&mut self, records: &[u8]) -> Vec<u8> {
        let written = self.compressor.write_all(records).and_then(|()| self.compressor.flush());
        written.expect("writing to memory succeeds");
        mem::take(self.compressor.get_mut())
    }
}

impl Writer {
    /// A new file appears with its first frame. `warn` is told if the file is deleted or truncated.
    pub fn open(
        path: &Path,
        opening: Opening,
        warn: impl Fn(&str) + Send + 'static,
    ) -> Result<Self, Error> {
        let file = match opening {
            Opening::New(overwrite) => Destination::claim(Some(path), overwrite)?.open(),
            Opening::Append => Appender::continuing(path)?,
        };
        if !file.is_empty() {
            check_appendable(path)?;
        }
        Ok(Self {
            file,
            warn: Box::new(warn),
            block: Block::new(),
            pending: Pending::default(),
            synced_at: Instant::now(),
        })
    }

    /// Writes the frames from `queue` until its sender is dropped. Returns how many frames were
    /// dropped on their way to it.
    pub fn drain(mut self, queue: &Receiver<Frame>) -> Result<usize, Error> {
        let mut dropped = 0;
        loop {
            match queue.recv_timeout(MAX_FLUSH_DELAY) {
                Ok(frame) => {
                    dropped += frame.dropped_before as usize;
                    self.push(&Arc::new(frame))?;
                }
                Err(RecvTimeoutError::Timeout) => self.flush()?,
                Err(RecvTimeoutError::Disconnected) => return self.finish().map(|()| dropped),
            }
        }
    }

    pub fn push(&mut self, frame: &Arc<Frame>) -> Result<(), Error> {
        // The index sees only the last time of each piece, so a step of the clock begins a new one.
        if self.pending.frames.last().is_some_and(|last| frame.time < last.time) {
            self.flush()?;
        }
        let Self { block, pending, .. } = self;
        let before = pending.records.len();
        block.encoder.encode(frame, &mut pending.records);
        if pending.records.len() - before > MAX_RECORD_BYTES {
            pending.records.truncate(before);
            self.flush()?;
            let limit = MAX_RECORD_BYTES >> 20;
            let message = format!("a frame is larger than {limit} MiB; select fewer metrics");
            return Err(Error::Other(message));
        }
        block.frames += 1;
        block.duration += frame.window;
        pending.frames.push(frame.clone());
        pending.duration += frame.window;

        let is_block_full =
            block.frames >= MAX_BLOCK_FRAMES || block.duration >= MAX_BLOCK_DURATION;
        // Waiting for the next frame would take about one more window.
        let is_due = pending.duration + frame.window >= MAX_FLUSH_DELAY;
        if is_block_full || is_due || pending.records.len() > MAX_RECORD_BYTES / 2 {
            self.flush()?;
        }
        if is_block_full {
            self.block = Block::new();
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<(), Error> {
        let Pending { mut records, frames, .. } = mem::take(&mut self.pending);
        if let Some(loss) = self.file.recover()? {
            let path = self.file.path();
            if !self.file.is_empty() && !is_recording(path) {
                return Err(Error::Other(format!(
                    "{} was overwritten while it was written",
                    path.display()
                )));
            }
            (self.warn)(&loss);
            // The records build on frames that are gone.
            self.block = Block::new();
            records.clear();
            frames.iter().for_each(|frame| self.block.encoder.encode(frame, &mut records));
        }
        let Some(last) = frames.last() else { return Ok(()) };
        let time = nanoseconds(since_epoch(last.time));
        let events: Vec<_> = frames.iter().flat_map(|frame| frame.events.clone()).collect();
        let frames = frames.len() as u32;
        let mut bytes = if self.file.is_empty() { piece::file_header() } else { Vec::new() };
        let mut add_piece = |kind, frames, previous, payload: &[u8]| {
            let length = payload.len() as u32;
            let checksum = crc32fast::hash(payload);
            bytes.extend(Header { kind, frames, time, length, checksum, previous }.to_bytes());
            bytes.extend(payload);
            checksum
        };
        let payload = self.block.compress(&records);
        self.block.last_checksum = Some(match self.block.last_checksum {
            Some(previous) => add_piece(Kind::Continuation, frames, previous, &payload),
            None => add_piece(Kind::BlockStart, frames, 0, &payload),
        });
        if !events.is_empty() {
            add_piece(Kind::Events, 0, 0, &pack_events(&events));
        }
        self.file.append(&bytes)?;
        if self.synced_at.elapsed() >= SYNC_PERIOD {
            self.file.sync()?;
            self.synced_at = Instant::now();
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<(), Error> {
        self.flush()?;
        self.file.sync()
    }
}

/// Of the version that we write.
pub fn is_recording(path: &Path) -> bool {
    let mut header = [0; FILE_HEADER_BYTES];
    let read = File::open(path).and_then(|mut file| file.read_exact(&mut header));
    read.is_ok() && piece::version_in(&header) == Some(VERSION)
}

fn check_appendable(path: &Path) -> Result<(), Error> {
    if is_recording(path) {
        return Ok(());
    }
    let problem = format!("is not a recording of version {VERSION}, so nothing is appended");
    Err(Error::usage(format!("{} {problem}", path.display())))
}
