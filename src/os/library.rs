//! Finds and loads vendor libraries at run time.
#![allow(unsafe_code)]

use std::error::Error;
use std::ffi::{CStr, c_char};
use std::fs;
use std::path::{Path, PathBuf};

use libloading::os::unix::{self, RTLD_GLOBAL, RTLD_LAZY, RTLD_LOCAL};

use crate::model::display::printable;
use crate::model::{Gap, GapKind};

#[derive(Debug, Clone, Copy)]
pub enum Symbols {
    Local,
    /// Other libraries may bind to them.
    Global,
}

/// A library that is never unloaded: vendors' destructors and threads would not survive that.
pub struct Library {
    handle: &'static unix::Library,
    /// As it was asked for.
    pub path: PathBuf,
    /// Where the system's loader found it.
    mapped: Option<PathBuf>,
}

/// Every name in the first directory, then in the next. An empty directory leaves the search to
/// the system's loader.
pub fn candidates(directories: &[PathBuf], names: &[impl AsRef<Path>]) -> Vec<PathBuf> {
    directories.iter().flat_map(|directory| names.iter().map(|name| directory.join(name))).collect()
}

impl Library {
    /// Tries `paths` in order. If none loads, the gap is `not_found`; or if a file exists and is
    /// unusable, that with the loader's error as its cause.
    pub fn load_first(
        paths: impl IntoIterator<Item = PathBuf>,
        symbols: Symbols,
        not_found: Gap,
    ) -> Result<Self, Gap> {
        let scope = match symbols {
            Symbols::Local => RTLD_LOCAL,
            Symbols::Global => RTLD_GLOBAL,
        };
        let mut first_error = None;
        for path in paths {
            // SAFETY: loading runs the library's initialisers. That is the purpose of the worker
            // process, and a privileged one takes no directory from its caller.
            let error = match unsafe { unix::Library::open(Some(&path), RTLD_LAZY | scope) } {
                Ok(handle) => {
                    // Found now, since another version of it may be loaded later.
                    let mapped = if path.is_absolute() { None } else { mapped_file(&path) };
                    return Ok(Self { handle: Box::leak(Box::new(handle)), path, mapped });
                }
                Err(error) => {
                    error.source().map(|cause| printable(&cause.to_string()).into_owned())
                }
            };
            // `dlopen` reports only in text.
            let absent = format!("{}: cannot open", path.file_name().unwrap_or_default().display());
            first_error = first_error.or(error.filter(|error| !error.contains(&absent)));
        }
        Err(Gap { cause: first_error.map(Into::into).or(not_found.cause), ..not_found })
    }

    /// The file that was loaded, even if the system's loader found it by name.
    pub fn file(&self) -> PathBuf {
        self.mapped.as_ref().unwrap_or(&self.path).clone()
    }

    /// # Safety
    /// `F` must be the function pointer type of `name`.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<F, Gap> {
        // SAFETY: the caller vouches for the type, and the library stays loaded for good.
        let symbol = unsafe { self.handle.get::<F>(name) };
        symbol.map(|symbol| *symbol).map_err(|_| {
            GapKind::Unsupported.because(format!("{} has no function {name}", self.path.display()))
        })
    }
}

/// The file in this process's memory that is `name`, in any version.
fn mapped_file(name: &Path) -> Option<PathBuf> {
    let stem = name.to_str()?.split_inclusive(".so").next()?;
    let maps = fs::read_to_string("/proc/self/maps").ok()?;
    let mut files = maps.lines().filter_map(|line| Some(Path::new(&line[line.find('/')?..])));
    let file =
        files.find(|file| file.file_name().unwrap_or_default().to_string_lossy().starts_with(stem));
    file.map(Into::into)
}

/// # Safety
/// `text` must be null or a C string.
pub unsafe fn c_text(text: *const c_char) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: the caller vouches for it.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into()
}
