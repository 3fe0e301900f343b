//! Where output goes. A file is never left half-written, nor replaced unasked.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::error::Failure;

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
    /// Refuses now what could only fail after the measuring is done.
    pub fn new(path: Option<&Path>, overwrite: Overwrite) -> Result<Self, Failure> {
        let Some(path) = path.filter(|path| *path != Path::new("-")) else {
            return Ok(Self::Stdout);
        };
        let usage = |problem| Err(Failure::Usage(format!("{} {problem}", path.display())));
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

    pub fn write(&self, bytes: &[u8]) -> Result<(), Failure> {
        self.write_all([bytes])
    }

    /// A file appears complete or not at all.
    pub fn write_all(&self, records: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<(), Failure> {
        if let Self::File(path, overwrite) = self {
            return write_whole(path, records, *overwrite);
        }
        let mut appender = self.open()?;
        records.into_iter().try_for_each(|record| appender.append(record.as_ref()))
    }

    pub fn open(&self) -> Result<Appender, Failure> {
        let mut options = OpenOptions::new();
        options.write(true);
        let path = match self {
            Self::Stdout => return Ok(Appender::Stdout),
            Self::Device(path) => path,
            Self::File(path, overwrite) => {
                options.create(true).truncate(true).create_new(*overwrite == Overwrite::Never);
                path
            }
        };
        let file = options.open(path).map_err(|error| failure(path, &error))?;
        Ok(Appender::File { file, path: path.clone(), whole_length: 0 })
    }
}

/// Takes records one by one, each flushed.
pub enum Appender {
    Stdout,
    File { file: File, path: PathBuf, whole_length: u64 },
}

impl Appender {
    pub fn at_the_end_of(path: &Path) -> Result<Self, Failure> {
        let open = || {
            let file = OpenOptions::new().append(true).open(path)?;
            Ok(Self::File { whole_length: file.metadata()?.len(), file, path: path.into() })
        };
        open().map_err(|error| failure(path, &error))
    }

    /// Puts it all on the disk, if it goes to one.
    pub fn sync(&mut self) -> Result<(), Failure> {
        match self {
            Self::File { file, path, .. }
                if file.metadata().is_ok_and(|status| status.is_file()) =>
            {
                file.sync_data().map_err(|error| failure(path, &error))
            }
            _ => Ok(()),
        }
    }

    /// If the disk fills up, the file ends with the last record that fitted.
    pub fn append(&mut self, record: &[u8]) -> Result<(), Failure> {
        let Self::File { file, path, whole_length } = self else {
            let mut stdout = io::stdout().lock();
            let written = stdout.write_all(record).and_then(|()| stdout.flush());
            return written.map_err(|error| Failure::io("write the output", &error));
        };
        if let Err(error) = file.write_all(record) {
            let _ = file.set_len(*whole_length);
            return Err(failure(path, &error));
        }
        *whole_length += record.len() as u64;
        Ok(())
    }
}

/// Writes beside `path` and then renames, so that readers see all of it or none.
pub fn write_whole(
    path: &Path,
    records: impl IntoIterator<Item: AsRef<[u8]>>,
    overwrite: Overwrite,
) -> Result<(), Failure> {
    let write = || {
        // A link stays a link, and a replaced file keeps its permissions.
        let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        let permissions =
            fs::metadata(&path).map_or(Permissions::from_mode(0o666), |s| s.permissions());
        let mut builder = tempfile::Builder::new();
        let mut draft = builder.permissions(permissions).tempfile_in(directory_of(&path))?;
        records
            .into_iter()
            .try_for_each(|record| draft.as_file_mut().write_all(record.as_ref()))?;
        draft.as_file().sync_all()?;
        match overwrite {
            Overwrite::Allowed => draft.persist(&path)?,
            Overwrite::Never => draft.persist_noclobber(&path)?,
        };
        Ok(())
    };
    write().map_err(|error| failure(path, &error))
}

fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."))
}

fn failure(path: &Path, error: &io::Error) -> Failure {
    Failure::io(format_args!("write {}", path.display()), error)
}
