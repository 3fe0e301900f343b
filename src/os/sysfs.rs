//! Reads the small files of sysfs and procfs, and turns each failure into a gap.

use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, RawDir};
use rustix::io::Errno;

use super::blocked::watched;
use super::shortage::optional;
use crate::model::display::printable;
use crate::model::{Gap, GapKind};

pub const PAGE_BYTES: usize = 4096;
const MAX_TEXT_BYTES: u64 = 1 << 20;
const SYSFS_MAGIC: u32 = 0x6265_6572;

/// A file that is read again and again.
pub struct Attribute {
    path: PathBuf,
    stays_open: bool,
    open: Option<OpenFile>,
}

struct OpenFile {
    file: File,
    /// It is not on sysfs, as under `--root`, so reads would still succeed after its removal.
    is_copy: bool,
}

impl Attribute {
    /// It stays open from its first read on.
    pub fn new(path: PathBuf) -> Self {
        Self { path, stays_open: true, open: None }
    }

    /// For a file of which there may be any number, such as a process's. It holds no descriptor.
    pub fn transient(path: PathBuf) -> Self {
        Self { path, stays_open: false, open: None }
    }

    pub fn if_present(path: PathBuf) -> Option<Self> {
        path.exists().then(|| Self::new(path))
    }

    /// Reads it in one call, as sysfs requires.
    pub fn read<'b>(&mut self, buffer: &'b mut [u8]) -> Result<&'b [u8], Gap> {
        match self.read_from_start(buffer) {
            Ok(0) => Err(self.fault("is empty")),
            Ok(length) => Ok(&buffer[..length]),
            Err(error) => Err(gap_for(&self.path, &error)),
        }
    }

    /// Reads it as trimmed text. It is a gap if `parse` returns `None`.
    pub fn parse<T>(&mut self, parse: impl FnOnce(&str) -> Option<T>) -> Result<T, Gap> {
        let mut buffer = [0; 512];
        let text = str::from_utf8(self.read(&mut buffer)?).ok();
        text.map(trim).and_then(parse).ok_or_else(|| self.fault("holds no usable value"))
    }

    pub fn integer(&mut self) -> Result<i64, Gap> {
        self.parse(|text| text.parse().ok())
    }

    /// A gap for bad content. `what` completes a sentence that begins with the file's name.
    pub fn fault(&self, what: &str) -> Gap {
        GapKind::Error.because(format!("{} {what}", file_name(&self.path)))
    }

    fn read_from_start(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let is_removed =
            |file: &File| rustix::fs::fstat(file).is_ok_and(|status| status.st_nlink == 0);
        let mut open = match self.open.take() {
            Some(open) if !(open.is_copy && is_removed(&open.file)) => open,
            _ => {
                let file = File::open(&self.path)?;
                let is_copy =
                    self.stays_open && rustix::fs::fstatfs(&file)?.f_type as u32 != SYSFS_MAGIC;
                OpenFile { file, is_copy }
            }
        };
        match open.file.read_at(buffer, 0) {
            // A pipe cannot be read again, so it is not kept open.
            Err(error) if error.kind() == io::ErrorKind::NotSeekable => open.file.read(buffer),
            Err(error) => Err(error),
            Ok(length) => {
                self.open = self.stays_open.then_some(open);
                Ok(length)
            }
        }
    }
}

pub fn gap_for(path: &Path, error: &io::Error) -> Gap {
    let name = file_name(path);
    match Errno::from_io_error(error) {
        Some(Errno::NOENT | Errno::OPNOTSUPP | Errno::NODATA | Errno::INVAL) => {
            let path = path.to_string_lossy();
            GapKind::Unsupported.because(format!("{} is not there", printable(&path)))
        }
        // From amdgpu, EPERM is never about privilege.
        Some(Errno::PERM | Errno::BUSY) => {
            GapKind::Stale.because("the GPU is changing its power state or being reset")
        }
        Some(Errno::ACCESS) => GapKind::Denied.because(format!("no permission to read {name}")),
        _ => GapKind::Error.because(format!("cannot read {name}: {error}")),
    }
}

fn file_name(path: &Path) -> String {
    printable(&path.file_name().unwrap_or_default().to_string_lossy()).into_owned()
}

fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == '\0')
}

pub fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::with_capacity(PAGE_BYTES);
    watched(path, || File::open(path)?.take(MAX_TEXT_BYTES).read_to_end(&mut bytes))?;
    Ok(trim(&String::from_utf8_lossy(&bytes)).to_owned())
}

/// The trimmed content of a file that is read once. `None` if it is missing or blank.
pub fn text(path: impl AsRef<Path>) -> Option<String> {
    optional(read_text(path.as_ref())).filter(|text| !text.is_empty())
}

/// `None` also for the kernel's -1, which a machine without NUMA gives.
pub fn numa_node(device: &Path) -> Option<u32> {
    text(device.join("numa_node"))?.parse().ok()
}

/// `None` also for all ones in 32 or 64 bits, which is what a failed read of a register gives.
pub fn unsigned(text: &str) -> Option<u64> {
    text.parse().ok().filter(|&number| number != u64::from(u32::MAX) && number != u64::MAX)
}

pub fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}

/// The value on the first line that begins with `key` and then `separator`.
pub fn value_of<'t>(text: &'t str, key: &str, separator: char) -> Option<&'t str> {
    text.lines().find_map(|line| Some(line.strip_prefix(key)?.strip_prefix(separator)?.trim()))
}

/// Whether the file or its device is not there, as opposed to unreadable.
pub fn is_absent(error: &io::Error) -> bool {
    let errno = Errno::from_io_error(error);
    matches!(errno, Some(Errno::NOENT | Errno::NOTDIR | Errno::NODEV | Errno::SRCH))
}

/// What `pick` makes of each name in a directory, in no order. A missing directory is empty.
pub fn list<T>(directory: &Path, mut pick: impl FnMut(&str) -> Option<T>) -> io::Result<Vec<T>> {
    let mut picked = Vec::new();
    let mut read = || {
        let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
        let mut buffer = [MaybeUninit::uninit(); 4 * PAGE_BYTES];
        let mut entries =
            RawDir::new(rustix::fs::open(directory, flags, Mode::empty())?, &mut buffer);
        while let Some(entry) = entries.next() {
            let entry = entry?;
            let name = entry.file_name().to_str().ok().filter(|name| !matches!(*name, "." | ".."));
            picked.extend(name.and_then(&mut pick));
        }
        Ok(())
    };
    match read() {
        Err(error) if !is_absent(&error) => Err(error),
        _ => Ok(picked),
    }
}

/// The names in an optional directory, sorted.
pub fn names(directory: &Path) -> Vec<String> {
    let mut names = optional(list(directory, |name| Some(name.to_owned()))).unwrap_or_default();
    names.sort_unstable();
    names
}

/// The names in a directory that are numbers, in no order.
pub fn numbers(directory: &Path) -> io::Result<Vec<u32>> {
    list(directory, |name| name.parse().ok())
}

/// The entries named `prefix` and then a number, in numeric order.
pub fn list_numbered(directory: &Path, prefix: &str) -> io::Result<Vec<(u32, PathBuf)>> {
    let entry = |name: &str| Some((name.strip_prefix(prefix)?.parse().ok()?, directory.join(name)));
    let mut entries = list(directory, entry)?;
    entries.sort_unstable();
    Ok(entries)
}

/// The same in an optional directory.
pub fn numbered(directory: &Path, prefix: &str) -> Vec<(u32, PathBuf)> {
    optional(list_numbered(directory, prefix)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn an_attribute_follows_its_file_through_faults() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("busy");
        let mut attribute = Attribute::new(path.clone());
        let mut after_writing = |content: Option<&str>| {
            let _ = fs::remove_file(&path);
            if let Some(content) = content {
                fs::write(&path, content).unwrap();
            }
            attribute.integer().map_err(|gap| gap.kind)
        };
        assert_eq!(after_writing(Some("42\n\0")), Ok(42));
        assert_eq!(after_writing(Some("")), Err(GapKind::Error));
        assert_eq!(after_writing(Some("N/A\n")), Err(GapKind::Error));
        assert_eq!(after_writing(None), Err(GapKind::Unsupported));
        assert_eq!(after_writing(Some("7")), Ok(7));
    }

    #[test]
    fn eperm_is_temporary_and_eacces_is_not() {
        let kind = |errno: Errno| gap_for(Path::new("x"), &errno.into()).kind;
        assert_eq!([Errno::PERM, Errno::BUSY].map(kind), [GapKind::Stale; 2]);
        assert_eq!(kind(Errno::ACCESS), GapKind::Denied);
    }
}
