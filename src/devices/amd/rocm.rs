//! Where ROCm is installed, and how it names GPUs.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use crate::model::{Gap, GapKind, PciAddress};
use crate::os::library::{Library, Symbols, candidates};
use crate::os::privilege::chosen_path;
use crate::os::sysfs::names;
use crate::sampler::worker::Target;

/// KFD, and so ROCm, puts a partition's number in the function bits of its GPU's address.
pub fn kfd_address(Target { pci, partition }: Target) -> PciAddress {
    PciAddress { location: pci.location | u16::from(partition), ..pci }
}

/// Where ROCm's libraries may be, best first. The empty path stands for the system's loader.
pub fn rocm_directories() -> Vec<PathBuf> {
    let chosen = chosen_path("ROCM_PATH").map(|root| libraries_under(&root));
    let mut directories = chosen.unwrap_or_default();
    directories.push(PathBuf::new());
    directories.extend(libraries_under(Path::new("/opt/rocm")));
    for root in newest_first(Path::new("/opt"), "rocm-") {
        directories.extend(libraries_under(&root));
    }
    directories
}

/// From 7.13 on, ROCm is one level down: in `core-VERSION`, to which `core` may link.
fn libraries_under(root: &Path) -> Vec<PathBuf> {
    let roots = [root.into(), root.join("core")].into_iter().chain(newest_first(root, "core-"));
    roots.map(|root| root.join("lib")).collect()
}

/// The entries of `directory` that are named `prefix` and a version.
fn newest_first(directory: &Path, prefix: &str) -> Vec<PathBuf> {
    let version = |name: &str| -> Option<Vec<u32>> {
        Some(name.strip_prefix(prefix)?.split('.').map_while(|part| part.parse().ok()).collect())
    };
    let mut entries = names(directory);
    entries.retain(|name| name.starts_with(prefix));
    entries.sort_by_key(|name| Reverse(version(name)));
    entries.iter().map(|name| directory.join(name)).collect()
}

pub fn load_hsa_runtime(directories: &[PathBuf]) -> Result<Library, Gap> {
    let paths = candidates(directories, &["libhsa-runtime64.so.1", "libhsa-runtime64.so"]);
    let not_found = GapKind::Unsupported.because("libhsa-runtime64 was not found");
    let not_found = not_found.with_fix("install ROCm, or set ROCM_PATH");
    Library::load_first(paths, Symbols::Global, not_found)
}
