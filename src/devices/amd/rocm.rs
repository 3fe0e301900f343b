//! Where ROCm is installed, and how it names GPUs.

use std::fs;
use std::path::{Path, PathBuf};

use crate::model::{Gap, GapKind, PciAddress};
use crate::os::library::{Library, Symbols, candidates};
use crate::os::privilege::chosen_path;
use crate::sampler::worker::Target;

/// KFD, and so ROCm, puts a partition's number in the function bits of its GPU's address.
pub fn kfd_address(Target { pci, partition }: Target) -> PciAddress {
    PciAddress { location: pci.location | u16::from(partition), ..pci }
}

/// Where ROCm's libraries may be, best first. The empty path stands for the system's loader.
pub fn rocm_directories() -> Vec<PathBuf> {
    let entries = fs::read_dir("/opt").into_iter().flatten().flatten().map(|entry| entry.path());
    let mut installed: Vec<_> =
        entries.filter_map(|path| Some((rocm_version(&path)?, path))).collect();
    installed.sort_unstable_by(|a, b| b.cmp(a));

    let mut directories = Vec::from_iter(chosen_path("ROCM_PATH").map(|root| root.join("lib")));
    directories.extend([PathBuf::new(), "/opt/rocm/lib".into()]);
    directories.extend(installed.into_iter().map(|(_, root)| root.join("lib")));
    directories
}

fn rocm_version(root: &Path) -> Option<Vec<u32>> {
    let version = root.file_name()?.to_str()?.strip_prefix("rocm-")?;
    Some(version.split('.').map_while(|part| part.parse().ok()).collect())
}

pub fn load_hsa_runtime(directories: &[PathBuf]) -> Result<Library, Gap> {
    let paths = candidates(directories, &["libhsa-runtime64.so.1", "libhsa-runtime64.so"]);
    let not_found = GapKind::Unsupported.because("libhsa-runtime64 was not found");
    let not_found = not_found.with_fix("install ROCm, or set ROCM_PATH");
    Library::load_first(paths, Symbols::Global, not_found)
}
