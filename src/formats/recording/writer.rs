//! Writes frames to a recording, a piece at a time.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::block_writer::{BlockWriter, MAX_FLUSH_DELAY};
use super::piece::{self, FILE_HEADER_BYTES, MAX_HOSTS, MAX_NAME_BYTES, Version};
use crate::model::{Error, Frame};
use crate::os::output::{Appender, Destination, Overwrite};

/// A power cut loses at most this much.
const SYNC_PERIOD: Duration = Duration::from_secs(10);

/// Whether to begin a new recording or to continue one.
#[derive(Debug, Clone, Copy)]
pub enum Opening {
    New(Overwrite),
    Append,
}

pub struct Writer {
    file: Appender,
    version: Version,
    warn: Box<dyn Fn(&str) + Send>,
    hosts: Vec<BlockWriter>,
    /// Into `hosts`, by name.
    places: HashMap<Arc<str>, usize>,
    /// The bytes that this writer has added.
    written: u64,
    synced_at: Instant,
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
        let version = if file.is_empty() { Some(Version::OneHost) } else { version_of(path) };
        let version = version.ok_or_else(|| {
            let problem = "is not a recording of version 1 or 2, so nothing is appended";
            Error::usage(format!("{} {problem}", path.display()))
        })?;
        Ok(Self {
            file,
            version,
            warn: Box::new(warn),
            hosts: Vec::new(),
            places: HashMap::new(),
            written: 0,
            synced_at: Instant::now(),
        })
    }

    /// Before the first frame. Without it, a new file takes all frames for those of one host.
    pub fn keep_hosts_apart(&mut self) -> Result<(), Error> {
        if self.version == Version::OneHost && !self.file.is_empty() {
            let problem = "is a recording of one host, so several cannot be appended";
            return Err(Error::usage(format!("{} {problem}", self.file.path().display())));
        }
        self.version = Version::SeveralHosts;
        Ok(())
    }

    pub fn keeps_hosts_apart(&self) -> bool {
        self.version == Version::SeveralHosts
    }

    /// Writes what `filter` leaves of the frames from `queue`, until its sender is dropped. Returns
    /// how many frames were dropped on their way to it.
    pub fn drain(
        mut self,
        queue: &Receiver<Frame>,
        mut filter: impl FnMut(Frame) -> Option<Frame>,
    ) -> Result<usize, Error> {
        let mut dropped = 0;
        let mut flush_at = Instant::now() + MAX_FLUSH_DELAY;
        loop {
            match queue.recv_timeout(flush_at.saturating_duration_since(Instant::now())) {
                Ok(frame) => {
                    dropped += frame.dropped_before as usize;
                    if let Some(frame) = filter(frame) {
                        self.push(&Arc::new(frame))?;
                    }
                    // One of several hosts can fall silent while the others keep the queue busy.
                    if !self.keeps_hosts_apart() {
                        flush_at = Instant::now() + MAX_FLUSH_DELAY;
                    }
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return self.finish().map(|()| dropped),
            }
            if Instant::now() >= flush_at {
                self.flush_all()?;
                flush_at = Instant::now() + MAX_FLUSH_DELAY;
            }
        }
    }

    /// The frames of each host must come in order. Those of different hosts need not.
    pub fn push(&mut self, frame: &Arc<Frame>) -> Result<(), Error> {
        let place = self.place_of(&frame.host).or_else(|error| self.flush_all().and(Err(error)))?;
        if self.hosts[place].needs_new_piece(frame) {
            self.flush(place..place + 1)?;
        }
        self.hosts[place].push(frame).or_else(|error| self.flush_all().and(Err(error)))?;
        if self.hosts[place].is_due() {
            self.flush(place..place + 1)?;
        }
        Ok(())
    }

    /// Adds the host if it is new.
    fn place_of(&mut self, name: &str) -> Result<usize, Error> {
        let name = if self.keeps_hosts_apart() { name } else { "" };
        if let Some(&place) = self.places.get(name) {
            return Ok(place);
        }
        if self.hosts.len() == MAX_HOSTS {
            return Err(Error::Other(format!("a recording holds at most {MAX_HOSTS} hosts")));
        }
        if name.len() > MAX_NAME_BYTES {
            return Err(Error::Other(format!("a host's name has over {MAX_NAME_BYTES} bytes")));
        }
        self.places.insert(name.into(), self.hosts.len());
        self.hosts.push(BlockWriter::new());
        Ok(self.hosts.len() - 1)
    }

    fn flush_all(&mut self) -> Result<(), Error> {
        self.flush(0..self.hosts.len())
    }

    /// Writes the pending frames of these hosts.
    fn flush(&mut self, places: Range<usize>) -> Result<(), Error> {
        self.recover()?;
        for host in &mut self.hosts[places] {
            let mut bytes = host.take_pieces(self.version, self.written);
            self.written += bytes.len() as u64;
            if self.file.is_empty() && !bytes.is_empty() {
                bytes.splice(..0, piece::file_header(self.version));
            }
            self.file.append(&bytes)?;
        }
        if self.synced_at.elapsed() >= SYNC_PERIOD {
            self.file.sync()?;
            self.synced_at = Instant::now();
        }
        Ok(())
    }

    /// Goes on if another program has deleted or truncated the file.
    fn recover(&mut self) -> Result<(), Error> {
        let Some(loss) = self.file.recover()? else { return Ok(()) };
        let path = self.file.path();
        if !self.file.is_empty() && version_of(path) != Some(self.version) {
            let problem = "was overwritten while it was written";
            return Err(Error::Other(format!("{} {problem}", path.display())));
        }
        (self.warn)(&loss);
        self.hosts.iter_mut().for_each(BlockWriter::restart);
        Ok(())
    }

    pub fn finish(mut self) -> Result<(), Error> {
        self.flush_all()?;
        self.file.sync()
    }
}

/// Of a version that we write.
pub fn is_recording(path: &Path) -> bool {
    version_of(path).is_some()
}

fn version_of(path: &Path) -> Option<Version> {
    let mut header = [0; FILE_HEADER_BYTES];
    File::open(path).and_then(|mut file| file.read_exact(&mut header)).ok()?;
    Version::of_number(piece::version_in(&header)?)
}
