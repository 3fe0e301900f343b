//! Output that grows by whole records, each of which can be read at once.

use std::fs::{File, OpenOptions};
use std::io::{ErrorKind, Write};
use std::mem;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{OFlags, fcntl_setfl};

use super::draft::Draft;
use super::{Destination, Overwrite, is_device, open_locked, write_error, write_stdout};
use crate::model::Error;

pub struct Appender {
    sink: Sink,
    path: PathBuf,
    /// The bytes that it should have.
    length: u64,
}

enum Sink {
    Stdout,
    /// Opened by the first record, since opening a pipe waits for its reader.
    Device(Option<File>),
    /// The first record publishes it.
    Draft(Draft),
    File(File),
    Failed,
}

impl Appender {
    pub(super) fn new(destination: Destination) -> Self {
        let (path, sink) = match destination {
            Destination::Stdout => (PathBuf::new(), Sink::Stdout),
            Destination::File(draft) => (draft.path.clone(), Sink::Draft(draft)),
            Destination::Device(path) => (path, Sink::Device(None)),
        };
        Self { sink, path, length: 0 }
    }

    /// Goes on at the end of the file, if there is one.
    pub fn continuing(path: &Path) -> Result<Self, Error> {
        if is_device(path) || !path.exists() {
            return Destination::claim(Some(path), Overwrite::Never).map(Destination::open);
        }
        let file = open_locked(path)?;
        let length = file.metadata().map_err(|error| write_error(path, error))?.len();
        Ok(Self { sink: Sink::File(file), path: path.into(), length })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// If another program has deleted or truncated the file, says so. What is appended next then
    /// goes into a new file, or follows what is left.
    pub fn recover(&mut self) -> Result<Option<String>, Error> {
        let Sink::File(file) = &self.sink else { return Ok(None) };
        let length = match file.metadata() {
            Ok(status) if status.nlink() > 0 => Some(status.len()),
            Err(error) if error.kind() != ErrorKind::StaleNetworkFileHandle => {
                return Err(write_error(&self.path, error));
            }
            _ => None,
        };
        let lost = |error| Error::Other(format!("the output was deleted, and is lost: {error}"));
        let what = match length {
            Some(length) if length >= self.length => return Ok(None),
            Some(_) => "truncated",
            None if self.path.exists() => {
                let path = self.path.display();
                return Err(Error::Other(format!("{path} was replaced while it was written")));
            }
            None => {
                self.sink = Sink::Draft(Draft::new(&self.path, Overwrite::Never).map_err(lost)?);
                "deleted"
            }
        };
        self.length = length.unwrap_or(0);
        Ok(Some(format!(
            "{} was {what}; it goes on without its earlier frames",
            self.path.display()
        )))
    }

    /// If the disk fills up, the file ends with the last complete record.
    pub fn append(&mut self, record: &[u8]) -> Result<(), Error> {
        let failure = |error| write_error(&self.path, error);
        match &mut self.sink {
            _ if record.is_empty() => {}
            Sink::Stdout => write_stdout(record)?,
            Sink::Device(place) => {
                let open = || OpenOptions::new().append(true).open(&self.path);
                let device = place.take().map_or_else(open, Ok).map_err(failure)?;
                place.insert(device).write_all(record).map_err(failure)?;
            }
            Sink::File(file) => {
                file.write_all(record)
                    .inspect_err(|_| drop(file.set_len(self.length)))
                    .map_err(failure)?;
            }
            Sink::Draft(_) | Sink::Failed => self.publish(record)?,
        }
        self.length += record.len() as u64;
        Ok(())
    }

    fn publish(&mut self, first_record: &[u8]) -> Result<(), Error> {
        let Sink::Draft(mut draft) = mem::replace(&mut self.sink, Sink::Failed) else {
            return Err(Error::OutputClosed);
        };
        draft.write(first_record)?;
        let file = draft.publish()?;
        fcntl_setfl(&file, OFlags::APPEND)
            .map_err(|errno| write_error(&self.path, errno.into()))?;
        self.sink = Sink::File(file);
        Ok(())
    }

    /// Syncs a regular file to its disk.
    pub fn sync(&mut self) -> Result<(), Error> {
        let Sink::File(file) = &self.sink else { return Ok(()) };
        file.sync_data().map_err(|error| write_error(&self.path, error))
    }
}
