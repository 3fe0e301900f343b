//! Where ROCm is installed.

use std::fs;
use std::path::{Path, PathBuf};

use crate::model::{Gap, GapKind};
use crate::os::library::{Loaded, Visibility, load_first};
use crate::os::privilege::chosen_path;

/// Where ROCm's libraries may be, best first. The empty path stands for the system loader's own.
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

pub fn load_hsa_runtime(directories: &[PathBuf]) -> Result<Loaded, Gap> {
    let names = ["libhsa-runtime64.so.1", "libhsa-runtime64.so"];
    load_first(directories, &names, Visibility::Global).map_err(|complaint| {
        let cause = complaint.unwrap_or("libhsa-runtime64 was not found".into());
        GapKind::Unsupported.because(format!("{cause}; install ROCm, or set ROCM_PATH"))
    })
}
