//! A file that has no name until it is published, so that nothing is left however we end.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, linkat};

use super::{Overwrite, directory_of, open_locked, refusal, resolve, write_error};
use crate::model::Error;
use crate::os::signal_queue::Mask;

pub struct Draft {
    /// As the user gave it.
    pub(super) path: PathBuf,
    overwrite: Overwrite,
    file: File,
    /// The file that it will replace, locked.
    old: Option<File>,
}

impl Draft {
    pub(super) fn new(path: &Path, overwrite: Overwrite) -> Result<Self, Error> {
        let old = lock_old(path, overwrite)?;
        let file = match tempfile::tempfile_in(directory_of(&resolve(path))) {
            Err(_) if !directory_of(path).is_dir() => {
                return Err(refusal(path, "is in a directory that does not exist"));
            }
            Err(error) if old.is_some() && forbids_renaming(&error) => tempfile::tempfile(),
            other => other,
        };
        let file = file.map_err(|error| write_error(path, error))?;
        Ok(Self { path: path.into(), overwrite, file, old })
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.file.write_all(bytes).map_err(|error| write_error(&self.path, error))
    }

    /// Gives it its name, and returns it, locked.
    pub(super) fn publish(mut self) -> Result<File, Error> {
        let is_old_in_place = self.old.as_ref().is_some_and(|old| {
            let inodes = old.metadata().ok().zip(fs::metadata(&self.path).ok());
            inodes.is_some_and(|(old, named)| old.ino() == named.ino())
        });
        if !is_old_in_place {
            self.old = lock_old(&self.path, self.overwrite)?;
        }
        // A signal must not end us while the draft has a temporary name.
        let mask = Mask::block_all();
        let published = match (self.rename_into_place(), self.old.take()) {
            (Err(error), Some(old)) if forbids_renaming(&error) => self.copy_into(old),
            (outcome, _) => outcome,
        };
        mask.restore();
        published.map_err(|error| write_error(&self.path, error))
    }

    /// A symbolic link stays a link, and a replaced file keeps its owner and permissions.
    fn rename_into_place(&self) -> io::Result<File> {
        let target = resolve(&self.path);
        let named = tempfile::Builder::new().make_in(directory_of(&target), |it| self.link(it))?;
        let file = named.as_file();
        if let Some(old) = self.old.as_ref().map(File::metadata).transpose()? {
            let _ = fchown(file, Some(old.uid()), Some(old.gid()));
            let _ = file.set_permissions(old.permissions());
        }
        let _ = file.try_lock();
        file.sync_all()?;
        match self.old {
            Some(_) => Ok(named.persist(target)?),
            None => Ok(named.persist_noclobber(target)?),
        }
    }

    /// Some file systems, such as NFS, cannot give a name to a file that has none.
    fn link(&self, name: &Path) -> io::Result<File> {
        let descriptor = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        let file = self.file.try_clone()?;
        if linkat(CWD, descriptor, CWD, name, AtFlags::SYMLINK_FOLLOW).is_ok() {
            return Ok(file);
        }
        self.copy_into(File::create_new(name)?).inspect_err(|_| drop(fs::remove_file(name)))
    }

    fn copy_into(&self, mut other: File) -> io::Result<File> {
        other.set_len(0)?;
        (&self.file).rewind()?;
        io::copy(&mut &self.file, &mut other)?;
        Ok(other)
    }
}

fn lock_old(path: &Path, overwrite: Overwrite) -> Result<Option<File>, Error> {
    match (fs::metadata(path), overwrite) {
        (Err(error), _)
            if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
        {
            Ok(None)
        }
        (Err(error), _) => Err(write_error(path, error)),
        (Ok(_), Overwrite::Never) => Err(refusal(path, "exists; --force replaces it")),
        (Ok(_), Overwrite::Allowed) => open_locked(path).map(Some),
    }
}

/// The file may be writable although its directory is not, or be mounted into a container.
fn forbids_renaming(error: &io::Error) -> bool {
    use ErrorKind::{PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | ResourceBusy)
}
