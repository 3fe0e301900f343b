use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use flate2::Compression;
use flate2::write::DeflateEncoder;

use super::piece;
use super::piece::{FILE_HEADER, Header, Kind, VERSION};
use super::v1::{Encoder, MAX_RECORD_BYTES, nanoseconds, pack_events};
use crate::model::{Error, Event, Frame, since_epoch};
use crate::os::output::{Appender, Destination, Overwrite};

/// The longest that a frame waits to be written.
const FLUSH_DELAY: Duration = Duration::from_millis(500);
/// Bounds what a power cut costs.
const SYNC_INTERVAL: Duration = Duration::from_secs(10);
const MAX_BLOCK: Duration = Duration::from_secs(60);
const MAX_FRAMES_IN_A_BLOCK: usize = 250;

/// What to do about a file that exists.
#[derive(Debug, Clone, Copy)]
pub enum Opening {
    New(Overwrite),
    Append,
}

pub struct Writer {
    file: Appender,
    block: Block,
    pending: Pending,
    synced: Instant,
}

struct Block {
    encoder: Encoder,
    compressor: DeflateEncoder<Vec<u8>>,
    frames: usize,
    length: Duration,
    /// Of its last piece, once it has one.
    checksum: Option<u32>,
}

/// What the next piece will hold.
#[derive(Default)]
struct Pending {
    records: Vec<u8>,
    frames: u32,
    length: Duration,
    time: u64,
    events: Vec<Event>,
}

impl Block {
    fn new() -> Self {
        let compressor = DeflateEncoder::new(Vec::new(), Compression::default());
        Self {
            encoder: Encoder::default(),
            compressor,
            frames: 0,
            length: Duration::ZERO,
            checksum: None,
        }
    }
}

impl Writer {
    pub fn open(path: &Path, opening: Opening) -> Result<Self, Error> {
        let mut file = match opening {
            Opening::New(overwrite) => Destination::new(Some(path), overwrite)?.open()?,
            Opening::Append => {
                Destination::new(Some(path), Overwrite::Allowed)?.open_at_the_end()?
            }
        };
        match file.is_empty() {
            true => file.append(&piece::file_header())?,
            false => check_appendable(path)?,
        }
        Ok(Self { file, block: Block::new(), pending: Pending::default(), synced: Instant::now() })
    }

    /// Writes what comes until the sender is dropped.
    pub fn drain(mut self, queue: &Receiver<Frame>) -> Result<(), Error> {
        loop {
            match queue.recv_timeout(FLUSH_DELAY) {
                Ok(frame) => self.push(&Arc::new(frame))?,
                Err(RecvTimeoutError::Timeout) => self.flush()?,
                Err(RecvTimeoutError::Disconnected) => return self.finish(),
            }
        }
    }

    pub fn push(&mut self, frame: &Arc<Frame>) -> Result<(), Error> {
        let (block, pending) = (&mut self.block, &mut self.pending);
        let before = pending.records.len();
        block.encoder.encode(frame, &mut pending.records);
        if pending.records.len() - before > MAX_RECORD_BYTES {
            pending.records.truncate(before);
            self.flush()?;
            return Err(Error::Other(format!(
                "a frame is larger than {} MiB; select fewer metrics",
                MAX_RECORD_BYTES >> 20
            )));
        }
        (block.frames, block.length) = (block.frames + 1, block.length + frame.window);
        (pending.frames, pending.length) = (pending.frames + 1, pending.length + frame.window);
        pending.time = nanoseconds(since_epoch(frame.time));
        pending.events.extend_from_slice(&frame.events);

        let is_full = block.frames >= MAX_FRAMES_IN_A_BLOCK || block.length >= MAX_BLOCK;
        // The next frame will be as long in coming as this one was.
        if is_full
            || pending.length + frame.window >= FLUSH_DELAY
            || pending.records.len() > MAX_RECORD_BYTES / 2
        {
            self.flush()?;
        }
        if is_full {
            self.block = Block::new();
        }
        Ok(())
    }

    pub fn flush(&mut self) -> Result<(), Error> {
        let Pending { records, frames: frames @ 1.., time, events, .. } =
            std::mem::take(&mut self.pending)
        else {
            return Ok(());
        };
        let compressor = &mut self.block.compressor;
        compressor
            .write_all(&records)
            .and_then(|()| compressor.flush())
            .expect("writing to memory succeeds");
        let mut bytes = Vec::new();
        let mut add = |kind, frames, follows, payload: &[u8]| {
            let (length, checksum) = (payload.len() as u32, crc32fast::hash(payload));
            bytes.extend(Header { kind, frames, time, length, checksum, follows }.to_bytes());
            bytes.extend(payload);
            checksum
        };
        let (kind, follows) =
            self.block.checksum.map_or((Kind::Opening, 0), |last| (Kind::Continuation, last));
        self.block.checksum =
            Some(add(kind, frames, follows, &std::mem::take(compressor.get_mut())));
        if !events.is_empty() {
            add(Kind::Events, 0, 0, &pack_events(&events));
        }
        self.file.append(&bytes)?;
        if self.synced.elapsed() >= SYNC_INTERVAL {
            self.file.sync()?;
            self.synced = Instant::now();
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<(), Error> {
        self.flush()?;
        self.file.sync()
    }
}

fn check_appendable(path: &Path) -> Result<(), Error> {
    let mut header = [0; FILE_HEADER];
    match File::open(path)
        .and_then(|mut file| file.read_exact(&mut header))
        .ok()
        .and(piece::version_in(&header))
    {
        Some(VERSION) => Ok(()),
        _ => Err(Error::usage(format!(
            "{} is not a recording of version {VERSION}, so nothing is appended",
            path.display()
        ))),
    }
}
