//! The guard that all output goes through.
//!
//! A destination is claimed before the work starts, which fails if it cannot be written or is in
//! use. A file then appears only once it has content, and until then an older one stays as it is.

mod appender;
mod draft;
pub mod names;

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::iter;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, FlockOperation, access, flock};

pub use self::appender::Appender;
use self::draft::Draft;
use crate::model::Error;

const MAX_LINKS: usize = 40;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Overwrite {
    Never,
    Allowed,
}

pub enum Destination {
    Stdout,
    /// A pipe, a terminal or a descriptor that we were given: nothing there can be overwritten.
    Device(PathBuf),
    File(Draft),
}

impl Destination {
    pub fn claim(path: Option<&Path>, overwrite: Overwrite) -> Result<Self, Error> {
        let Some(path) = path.filter(|path| !is_stdout(path)) else { return Ok(Self::Stdout) };
        if path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(refusal(path, "is a directory"));
        }
        if is_device(path) {
            access(path, Access::WRITE_OK).map_err(|errno| write_error(path, errno.into()))?;
            return Ok(Self::Device(path.into()));
        }
        Draft::new(path, overwrite).map(Self::File)
    }

    pub fn write(self, bytes: &[u8]) -> Result<(), Error> {
        self.write_all([bytes])
    }

    /// A file appears complete or not at all.
    pub fn write_all(self, records: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<(), Error> {
        self.try_write_all(records.into_iter().map(Ok))
    }

    /// The same where making a record can fail.
    pub fn try_write_all(
        self,
        mut records: impl Iterator<Item = Result<impl AsRef<[u8]>, Error>>,
    ) -> Result<(), Error> {
        if let Self::File(mut draft) = self {
            records.try_for_each(|record| draft.write(record?.as_ref()))?;
            return draft.publish().map(drop);
        }
        let mut appender = Appender::new(self);
        records.try_for_each(|record| appender.append(record?.as_ref()))
    }

    /// For output that is read as it grows.
    pub fn open(self) -> Appender {
        if matches!(self, Self::Stdout) {
            // If the shell has sent it to a file, that file is in use too.
            let _ = flock(io::stdout(), FlockOperation::NonBlockingLockShared);
        }
        Appender::new(self)
    }
}

/// Opens a log, which several processes may append to at once. It never waits for a pipe.
pub fn open_shared(path: &Path) -> Result<File, Error> {
    let file =
        OpenOptions::new().create(true).append(true).custom_flags(libc::O_NONBLOCK).open(path);
    let file = file.map_err(|error| write_error(path, error))?;
    check_lock(path, file.try_lock_shared())?;
    Ok(file)
}

pub fn is_stdout(path: &Path) -> bool {
    path == Path::new("-") || path == Path::new("/dev/stdout")
}

/// Whether writing to `path` can replace nothing.
pub fn is_device(path: &Path) -> bool {
    // The link of a descriptor has the permissions that it was opened with.
    let is_writable =
        || fs::symlink_metadata(path).is_ok_and(|link| !link.permissions().readonly());
    let is_descriptor =
        path == Path::new("/dev/stderr") || (path.starts_with("/dev/fd") && is_writable());
    is_stdout(path) || is_descriptor || fs::metadata(path).is_ok_and(|status| !status.is_file())
}

/// Under any name or link. The file need not exist yet.
pub fn is_same_file(one: &Path, other: &Path) -> bool {
    match (fs::metadata(one), fs::metadata(other)) {
        (Ok(one), Ok(other)) => (one.dev(), one.ino()) == (other.dev(), other.ino()),
        _ => resolve(one) == resolve(other),
    }
}

/// Where a write to `path` would go, after any symbolic links.
fn resolve(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| {
        let follow = |link: &PathBuf| Some(directory_of(link).join(link.read_link().ok()?));
        let chain = iter::successors(Some(path.to_owned()), follow).take(MAX_LINKS);
        let target = chain.last().unwrap_or_default();
        let directory = directory_of(&target).canonicalize().ok();
        let parts = directory.zip(target.file_name());
        parts.map_or(target.clone(), |(directory, name)| directory.join(name))
    })
}

/// Opens a file that exists for appending, and keeps other writers of ours away from it.
fn open_locked(path: &Path) -> Result<File, Error> {
    let file = OpenOptions::new().append(true).open(path).map_err(|e| write_error(path, e))?;
    check_lock(path, file.try_lock())?;
    Ok(file)
}

/// A file system that has no locks is no reason to refuse.
fn check_lock(path: &Path, attempt: Result<(), TryLockError>) -> Result<(), Error> {
    match attempt {
        Err(TryLockError::WouldBlock) => Err(refusal(path, "is being written by another process")),
        _ => Ok(()),
    }
}

fn write_stdout(bytes: &[u8]) -> Result<(), Error> {
    let mut stdout = io::stdout().lock();
    let written = stdout.write_all(bytes).and_then(|()| stdout.flush());
    written.map_err(|error| Error::io("write the output", error))
}

fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."))
}

fn refusal(path: &Path, problem: &str) -> Error {
    Error::usage(format!("{} {problem}", path.display()))
}

fn write_error(path: &Path, error: io::Error) -> Error {
    Error::io(format_args!("write {}", path.display()), error)
}
