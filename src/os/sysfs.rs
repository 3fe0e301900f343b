//! Reads the small files of sysfs and procfs, and turns each failure into a gap.

use std::fs::{self, File};
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, RawDir};
use rustix::io::Errno;

use crate::model::display::printable;
use crate::model::{Gap, GapKind};

pub const PAGE_BYTES: usize = 4096;
const MAX_TEXT_BYTES: u64 = 1 << 20;
const SYSFS_MAGIC: u32 = 0x6265_6572;

/// A file that is read again and again, and so stays open.
pub struct Attribute {
    path: PathBuf,
    open: Option<OpenFile>,
}

struct OpenFile {
    file: File,
    /// It is not on sysfs, as under `--root`, so reads would still succeed after its removal.
    is_copy: bool,
}

impl Attribute {
    /// Nothing is touched until the first read.
    pub fn new(path: PathBuf) -> Self {
        Self { path, open: None }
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
                OpenFile { is_copy: rustix::fs::fstatfs(&file)?.f_type as u32 != SYSFS_MAGIC, file }
            }
        };
        match open.file.read_at(buffer, 0) {
            // A pipe cannot be read again, so it is not kept open.
            Err(error) if error.kind() == io::ErrorKind::NotSeekable => open.file.read(buffer),
            Err(error) => Err(error),
            Ok(length) => {
                self.open = Some(open);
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
    File::open(path)?.take(MAX_TEXT_BYTES).read_to_end(&mut bytes)?;
    Ok(trim(&String::from_utf8_lossy(&bytes)).to_owned())
}

/// The trimmed content of a file that is read once. `None` if it is missing or blank.
pub fn text(path: impl AsRef<Path>) -> Option<String> {
    read_text(path.as_ref()).ok().filter(|text| !text.is_empty())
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

/// The names in a directory, sorted. Empty if it cannot be listed.
pub fn names(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|e| e.file_name().into_string().ok()).collect();
    names.sort_unstable();
    names
}

/// The names in a directory that are numbers, in no order. It allocates no string for them.
pub fn numbers(directory: &Path) -> Vec<u32> {
    let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
    let Ok(directory) = rustix::fs::open(directory, flags, Mode::empty()) else {
        return Vec::new();
    };
    let mut buffer = [MaybeUninit::uninit(); 4 * PAGE_BYTES];
    let mut numbers = Vec::new();
    let mut entries = RawDir::new(directory, &mut buffer);
    while let Some(Ok(entry)) = entries.next() {
        numbers.extend(entry.file_name().to_str().ok().and_then(|name| name.parse::<u32>().ok()));
    }
    numbers
}

/// The entries named `prefix` and then a number, in numeric order.
pub fn numbered(directory: &Path, prefix: &str) -> Vec<(u32, PathBuf)> {
    let entry =
        |name: String| Some((name.strip_prefix(prefix)?.parse().ok()?, directory.join(name)));
    let mut entries: Vec<_> = names(directory).into_iter().filter_map(entry).collect();
    entries.sort_unstable();
    entries
}

#[cfg(test)]
mod tests {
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
