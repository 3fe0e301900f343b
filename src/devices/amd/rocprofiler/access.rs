//! What counting needs of the machine: a capability, a performance level and the profiler lock.

use std::path::Path;

use crate::model::{Gap, GapKind, PciAddress};
use crate::os::sysfs::{hex, text, value_of};

const CAP_SYS_ADMIN: u64 = 1 << 21;
const CAP_PERFMON: u64 = 1 << 38;
const LEVEL_FILE: &str = "power_dpm_force_performance_level";

/// Whether the driver would let this process count other processes' waves.
pub fn has_perfmon() -> bool {
    let status = text("/proc/self/status").unwrap_or_default();
    let capabilities = value_of(&status, "CapEff", ':').and_then(hex).unwrap_or(0);
    capabilities & (CAP_PERFMON | CAP_SYS_ADMIN) != 0
}

/// On RDNA 3 and 4, most counters are powered down unless a profiling level is pinned.
pub fn needs_stable_level(arch: &str, device: &Path) -> bool {
    (arch.starts_with("gfx11") || arch.starts_with("gfx12"))
        && !text(device.join(LEVEL_FILE)).is_some_and(|level| level.starts_with("profile_"))
}

/// For the user to run. It slows the job, so we never run it.
pub fn level_fix(pci: PciAddress) -> String {
    let tee = format!("sudo tee /sys/bus/pci/devices/{pci}/{LEVEL_FILE}");
    format!("`echo profile_standard | {tee}` pins lower clocks; `echo auto | {tee}` undoes it")
}

/// Fails if the SDK's warnings say that someone else holds the counters of the device `log_id`.
pub fn check_lock(printed: &str, log_id: impl FnOnce() -> Option<u64>) -> Result<(), Gap> {
    // Some versions blame permissions whatever the cause, so that counts only if we have them.
    let reports_lock = |line: &&str| {
        let is_refusal = line.contains("could not be locked") || line.contains("Failed to lock");
        line.contains("has a profiler attached") || (is_refusal && has_perfmon())
    };
    // "Device 3" or "device 3". A warning without a number may be about any.
    let device = |line: &str| line.split_once("evice ")?.1.split([' ', '.']).next()?.parse().ok();
    let locked: Vec<Option<u64>> = printed.lines().filter(reports_lock).map(device).collect();
    if locked.is_empty() || !(locked.contains(&None) || locked.contains(&log_id())) {
        return Ok(());
    }
    Err(GapKind::NotVisible
        .because("another profiler holds this GPU's counters (`rocount-top doctor` looks for it)")
        .with_fix("stop it, then release and start the counters again"))
}
