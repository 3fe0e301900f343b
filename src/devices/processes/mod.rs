//! What every vendor's process scanner needs: who a pid is, and what it does on the host.

mod cache;
mod cgroup;
mod host;
mod listing;
mod pods;
mod procfs;

pub use self::cache::ProcessInfoCache;
pub use self::host::WithHostSide;
#[cfg(feature = "cli")]
pub use self::host::family::Family;
pub use self::procfs::Procfs;
use crate::model::{Gap, GapKind};

/// HIP submits work through its own queues, whose time DRM does not count.
pub fn no_engine_time() -> Gap {
    GapKind::NotVisible.because("HIP's work has no engine time").with_fix("see cu.occupancy")
}
