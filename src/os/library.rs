//! Finds and loads vendor libraries at run time.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int};
use std::fs;
use std::path::{Path, PathBuf};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY, RTLD_LOCAL};

use crate::model::display::printable;
use crate::model::{Gap, GapKind};

#[derive(Debug, Clone, Copy)]
pub enum Visibility {
    Local,
    /// Other libraries may bind to its symbols.
    Global,
}

/// A library that is never unloaded: vendors' destructors and threads would not survive that.
#[derive(Clone)]
pub struct Loaded {
    library: &'static Library,
    pub path: PathBuf,
}

/// The first of `names` that loads from the first of `directories` that has one.
pub fn load_first(
    directories: &[PathBuf],
    names: &[impl AsRef<str>],
    visibility: Visibility,
) -> Result<Loaded, Option<String>> {
    let scope: c_int = match visibility {
        Visibility::Local => RTLD_LOCAL,
        Visibility::Global => RTLD_GLOBAL,
    };
    let mut complaint = None;
    for directory in directories {
        for name in names.iter().map(AsRef::as_ref) {
            let path = directory.join(name);
            // SAFETY: loading runs the library's initialisers. That is the purpose of the worker
            // process, and a privileged one takes no directory from its caller.
            match unsafe { Library::open(Some(&path), RTLD_LAZY | scope) } {
                Ok(library) => return Ok(Loaded { library: Box::leak(Box::new(library)), path }),
                Err(error) => {
                    let cause = std::error::Error::source(&error).map(ToString::to_string);
                    let is_absent =
                        |cause: &String| cause.contains(&format!("{name}: cannot open"));
                    complaint = complaint.or(cause.filter(|cause| !is_absent(cause)));
                }
            }
        }
    }
    Err(complaint.map(|complaint| printable(&complaint).into_owned()))
}

impl Loaded {
    /// The file that was loaded, even if the system loader found it by name.
    pub fn file(&self) -> Option<PathBuf> {
        if self.path.is_absolute() {
            return Some(self.path.clone());
        }
        let stem = self.path.to_str()?.split_inclusive(".so").next()?;
        let maps = fs::read_to_string("/proc/self/maps").ok()?;
        let mut mapped = maps.lines().filter_map(|line| Some(Path::new(&line[line.find('/')?..])));
        mapped
            .find(|path| path.file_name().is_some_and(|n| n.to_string_lossy().starts_with(stem)))
            .map(Into::into)
    }

    /// # Safety
    /// `F` must be the function pointer type of `name`.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<F, Gap> {
        // SAFETY: the caller vouches for the type, and the library stays loaded for good.
        let symbol = unsafe { self.library.get::<F>(name) };
        let lack = |_| format!("{} has no function {name}", self.path.display());
        symbol.map(|symbol| *symbol).map_err(|error| GapKind::Unsupported.because(lack(error)))
    }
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
