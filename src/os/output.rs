//! Where output goes. A file is never left half-written, nor replaced without permission.

use std::fs::{self, File, OpenOptions, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::model::Error;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Overwrite {
    Never,
    Allowed,
}

pub enum Destination {
    Stdout,
    /// A pipe, a terminal or another device: nothing there can be overwritten.
    Device(PathBuf),
    File(PathBuf, Overwrite),
}

impl Destination {
    /// Checks the path now, so that a mistake in it does not waste a whole measurement.
    pub fn new(path: Option<&Path>, overwrite: Overwrite) -> Result<Self, Error> {
        let Some(path) = path.filter(|path| *path != Path::new("-")) else {
            return Ok(Self::Stdout);
        };
        let usage = |problem| Err(Error::usage(format!("{} {problem}", path.display())));
        match fs::metadata(path) {
            _ if path == Path::new("/dev/stdout") => Ok(Self::Stdout),
            Ok(status) if status.is_dir() => usage("is a directory"),
            Ok(status) if !status.is_file() => Ok(Self::Device(path.into())),
            Ok(_) if overwrite == Overwrite::Never => usage("exists; --force replaces it"),
            Err(_) if !directory_of(path).is_dir() => {
                usage("is in a directory that does not exist")
            }
            _ => Ok(Self::File(path.into(), overwrite)),
        }
    }

    pub fn write(&self, bytes: &[u8]) -> Result<(), Error> {
        self.write_all([bytes])
    }

    /// A file appears complete or not at all.
    pub fn write_all(&self, records: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<(), Error> {
        if let Self::File(path, overwrite) = self {
            return write_whole(path, records, *overwrite);
        }
        let mut appender = self.open()?;
        records.into_iter().try_for_each(|record| appender.append(record.as_ref()))
    }

    /// Empties a file that exists, once it is locked.
    pub fn open(&self) -> Result<Appender, Error> {
        let mut appender = self.open_for_append()?;
        if let Appender::File { file, path, length } = &mut appender
            && *length > 0
        {
            file.set_len(0).map_err(|error| write_error(path, error))?;
            *length = 0;
        }
        Ok(appender)
    }

    /// A file is locked, since two writers would corrupt each other's records.
    pub fn open_for_append(&self) -> Result<Appender, Error> {
        let mut options = OpenOptions::new();
        let (path, options) = match self {
            Self::Stdout => return Ok(Appender::Stdout),
            Self::Device(path) => (path, options.write(true)),
            Self::File(path, overwrite) => {
                (path, options.append(true).create(true).create_new(*overwrite == Overwrite::Never))
            }
        };
        let file = options.open(path).map_err(|error| write_error(path, error))?;
        // A file system that has no locks is no reason to refuse.
        let is_file = matches!(self, Self::File(..));
        if is_file && matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            let message = format!("{} is being written by another process", path.display());
            return Err(Error::usage(message));
        }
        let length = file.metadata().map_err(|error| write_error(path, error))?.len();
        Ok(Appender::File { file, path: path.clone(), length })
    }

    pub fn is_at(&self, other: &Path) -> bool {
        matches!(self, Self::File(path, _) if is_same_file(path, other))
    }
}

/// The file need not exist yet.
pub fn is_same_file(one: &Path, other: &Path) -> bool {
    let resolve = |path: &Path| {
        let by_directory = || Some(directory_of(path).canonicalize().ok()?.join(path.file_name()?));
        path.canonicalize().ok().or_else(by_directory)
    };
    resolve(one).is_some_and(|one| Some(one) == resolve(other))
}

/// Writes whole records, and flushes each.
pub enum Appender {
    Stdout,
    File { file: File, path: PathBuf, length: u64 },
}

impl Appender {
    pub fn is_empty(&self) -> bool {
        !matches!(self, Self::File { length: 1.., .. })
    }

    /// Syncs a regular file to its disk.
    pub fn sync(&mut self) -> Result<(), Error> {
        match self {
            Self::File { file, path, .. } if file.metadata().is_ok_and(|m| m.is_file()) => {
                file.sync_data().map_err(|error| write_error(path, error))
            }
            _ => Ok(()),
        }
    }

    /// If the disk fills up, the file ends with the last complete record.
    pub fn append(&mut self, record: &[u8]) -> Result<(), Error> {
        let Self::File { file, path, length } = self else {
            let mut stdout = io::stdout().lock();
            let written = stdout.write_all(record).and_then(|()| stdout.flush());
            return written.map_err(|error| Error::io("write the output", error));
        };
        if let Err(error) = file.write_all(record) {
            let _ = file.set_len(*length);
            return Err(write_error(path, error));
        }
        *length += record.len() as u64;
        Ok(())
    }
}

/// Writes beside `path` and then renames, so that readers see all of it or none.
pub fn write_whole(
    path: &Path,
    records: impl IntoIterator<Item: AsRef<[u8]>>,
    overwrite: Overwrite,
) -> Result<(), Error> {
    let write = || {
        // A link stays a link, and a replaced file keeps its permissions.
        let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        let permissions =
            fs::metadata(&path).map_or(Permissions::from_mode(0o666), |s| s.permissions());
        let mut builder = tempfile::Builder::new();
        let mut temporary = builder.permissions(permissions).tempfile_in(directory_of(&path))?;
        for record in records {
            temporary.as_file_mut().write_all(record.as_ref())?;
        }
        temporary.as_file().sync_all()?;
        match overwrite {
            Overwrite::Allowed => temporary.persist(&path)?,
            Overwrite::Never => temporary.persist_noclobber(&path)?,
        };
        Ok(())
    };
    write().map_err(|error| write_error(path, error))
}

fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."))
}

fn write_error(path: &Path, error: io::Error) -> Error {
    Error::io(format_args!("write {}", path.display()), error)
}
