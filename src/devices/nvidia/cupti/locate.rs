//! Where CUPTI may be: in a CUDA toolkit, or where pip has put it beside PyTorch.

use std::env;
use std::path::{Path, PathBuf};

use crate::os::privilege::chosen_path;
use crate::os::sysfs::names;

const TOOLKIT_DIRECTORIES: [&str; 3] = ["lib64", "extras/CUPTI/lib64", "lib"];
/// Within site-packages, for CUDA 13 and 12. Triton's own copy is old, and is not among them.
const WHEEL_DIRECTORIES: [&str; 2] = ["nvidia/cu13/lib", "nvidia/cuda_cupti/lib"];
const SYSTEM_PREFIXES: [&str; 2] = ["/usr/local", "/usr"];

/// In order of preference, after an empty one that stands for the loader's path.
pub fn directories() -> Vec<PathBuf> {
    let mut directories = vec![PathBuf::new()];
    let toolkits =
        [chosen_path("CUDA_HOME"), chosen_path("CUDA_PATH"), Some("/usr/local/cuda".into())];
    for toolkit in toolkits.iter().flatten() {
        directories.extend(TOOLKIT_DIRECTORIES.map(|directory| toolkit.join(directory)));
    }
    for packages in python_prefixes().iter().flat_map(|prefix| site_packages(prefix)) {
        directories.extend(WHEEL_DIRECTORIES.map(|directory| packages.join(directory)));
    }
    directories
}

/// A privileged process gets only the system's, since the caller controls all others.
fn python_prefixes() -> Vec<PathBuf> {
    let user = chosen_path("PYTHONUSERBASE").or_else(|| Some(chosen_path("HOME")?.join(".local")));
    let chosen = [chosen_path("VIRTUAL_ENV"), chosen_path("CONDA_PREFIX"), prefix_on_path(), user];
    // A relative one would load code from wherever the user happens to be.
    let chosen = chosen.into_iter().flatten().filter(|prefix| prefix.is_absolute());
    chosen.chain(SYSTEM_PREFIXES.map(PathBuf::from)).collect()
}

/// Links are not followed: a virtual environment's Python is a link to the one that made it.
fn prefix_on_path() -> Option<PathBuf> {
    let has_python =
        |bin: &PathBuf| ["python3", "python"].iter().any(|name| bin.join(name).exists());
    Some(env::split_paths(&chosen_path("PATH")?).find(has_python)?.parent()?.into())
}

/// Those of every version of Python under `prefix`. Debian calls the system's `dist-packages`.
fn site_packages(prefix: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for lib in ["lib", "lib64"].map(|lib| prefix.join(lib)) {
        for python in names(&lib).iter().filter(|name| name.starts_with("python3")) {
            found
                .extend(["site-packages", "dist-packages"].map(|name| lib.join(python).join(name)));
        }
    }
    found
}
