//! What counting needs of the machine: a capability, a performance level, render nodes and a lock.

use std::path::Path;

use crate::devices::amd::kfd::Node;
use crate::model::{Gap, GapKind, PciAddress};
use crate::os::sysfs::{hex, text, value_of};
use crate::sampler::worker::Setup;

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

/// The node's HIP index, if the SDK would count on the right GPU.
///
/// The SDK numbers all nodes, and the runtime only those with a render node. The SDK pairs the two
/// by number, so past a missing render node it would report one GPU's counts as another's.
pub fn check_order(node: &Node) -> Result<u32, Gap> {
    match node.hip_index {
        Some(index) if index == node.ordinal => Ok(index),
        Some(_) => Err(GapKind::Unsupported
            .because("an earlier GPU has no render node, so rocprofiler-sdk would mix up the GPUs")
            .with_fix("give the container all of /dev/dri, or hide GPUs with a device cgroup")),
        None => Err(GapKind::Unsupported
            .because("its render node is not in /dev/dri, so ROCm cannot count on it")
            .with_fix("give the container that device")),
    }
}

/// Fails if the SDK's warnings say that someone else holds the GPU's profiler lock.
pub fn check_lock(printed: &str, setup: &Setup) -> Result<(), Gap> {
    if !is_locked_by_another(printed, setup, has_perfmon) {
        return Ok(());
    }
    Err(GapKind::NotVisible
        .because("another profiler holds this GPU's counters (`rocount-top doctor` looks for it)")
        .with_fix("stop it, then release and start the counters again"))
}

fn is_locked_by_another(printed: &str, setup: &Setup, has_perfmon: impl Fn() -> bool) -> bool {
    // "Device 3" or "device 3". A warning without a number may be about any.
    let device = |line: &str| line.split_once("evice ")?.1.split([' ', '.']).next()?.parse().ok();
    let is_about_it = |line: &&str| device(line).is_none_or(|id: u64| id == setup.log_id);
    // Some versions blame permissions whatever the cause, so that counts only if we have them.
    let reports_lock = |line: &&str| {
        let is_refusal = line.contains("could not be locked") || line.contains("Failed to lock");
        line.contains("has a profiler attached") || (is_refusal && has_perfmon())
    };
    printed.lines().filter(is_about_it).filter(reports_lock).count() > setup.own_refusals
}

/// Taking the lock turns on the counting of waves for the running jobs of one partition only.
pub fn check_partition(partition: u8, setup: &Setup) -> Result<(), Gap> {
    if partition == setup.lock_partition {
        return Ok(());
    }
    let cause = format!(
        "waves are counted on one partition of a GPU at a time, which now is partition {}",
        setup.lock_partition
    );
    Err(GapKind::NotVisible.because(cause).with_fix("choose this one with --agent"))
}

/// Fails if a busy GPU may be running waves that the counters do not see.
pub fn check_sees_all_waves(
    setup: &Setup,
    has_graphics: bool,
    has_perfmon: bool,
) -> Result<(), Gap> {
    let no_waves = |why: &str| {
        GapKind::NotVisible
            .because(format!("the GPU is busy, yet its counters see no waves: {why}"))
    };
    match &setup.driver_support {
        Some(Err(gap)) => Err(gap.clone()),
        _ if !has_perfmon => Err(no_waves("it has only an idle queue, or they may not see its job")
            .with_fix("run as root, or grant CAP_PERFMON with `sudo setcap cap_perfmon+ep $(which rocount-top)`")),
        None => Err(no_waves(
            "an idle queue or spinning firmware keeps it busy, or the driver lacks the profiler \
             ioctl through which CAP_PERFMON shows other processes",
        )),
        Some(Ok(())) if has_graphics => Err(no_waves(
            "an idle queue or spinning firmware keeps it busy, or its work does not go through ROCm",
        )),
        Some(Ok(())) => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refusals_of_our_own_making_or_for_other_gpus_blame_nobody() {
        let refusal =
            |id: &u64| format!("W1 ioctl.cpp:68] Device {id} could not be locked for profiling\n");
        let setup = Setup { log_id: 300, own_refusals: 1, ..Setup::default() };
        let is_locked = |ids: &[u64], has_perfmon| {
            is_locked_by_another(&String::from_iter(ids.iter().map(refusal)), &setup, || {
                has_perfmon
            })
        };
        assert!(!is_locked(&[300, 301, 301, 3000], true));
        assert!(is_locked(&[300, 300], true));
        assert!(!is_locked(&[300, 300], false));
    }

    #[test]
    fn no_waves_is_true_only_where_nothing_could_hide_them() {
        let sees = |driver_support, has_graphics, has_perfmon| {
            let setup = Setup { driver_support, ..Setup::default() };
            check_sees_all_waves(&setup, has_graphics, has_perfmon).is_ok()
        };
        assert!(sees(Some(Ok(())), false, true));
        assert!(!sees(Some(Ok(())), true, true));
        assert!(!sees(Some(Ok(())), false, false));
        assert!(!sees(Some(Err(GapKind::NotVisible.into())), false, true));
        assert!(!sees(None, false, true));
    }
}
