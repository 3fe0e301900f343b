//! False zeros. Where counters cannot see the job, every call succeeds and they simply read 0.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use super::shared_worker::Member;
use crate::model::{Gap, GapKind, Metric};
use crate::os::sysfs::{Attribute, hex, text, value_of};
use crate::sampler::FIRMWARE_PERIOD;
use crate::sampler::counters::{PassTotals, Totals};

const CAP_SYS_ADMIN: u64 = 1 << 21;
const CAP_PERFMON: u64 = 1 << 38;
const LEVEL_FILE: &str = "power_dpm_force_performance_level";

const ACTIVE_CYCLES: &str = "GRBM_GUI_ACTIVE";
/// A few percent of any shader clock.
const BUSY_CYCLES_PER_SECOND: f64 = 5e7;
const BUSY_PERCENT: i64 = 10;
/// These move whenever any wave runs.
const SQ_WITNESSES: [&str; 3] = ["SQ_WAVE_CYCLES", "SQ_BUSY_CYCLES", "SQ_BUSY_CU_CYCLES"];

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
pub fn level_fix(pci: impl std::fmt::Display) -> String {
    let file = format!("/sys/bus/pci/devices/{pci}/{LEVEL_FILE}");
    format!(
        "`echo profile_standard | sudo tee {file}` pins lower clocks; `echo auto | sudo tee {file}` undoes it"
    )
}

/// Whether the SDK's warnings say that someone else holds the counters of the device `log_id`.
pub fn lock_failure(printed: &str, log_id: impl FnOnce() -> Option<u64>) -> Option<Gap> {
    // Some versions blame permissions whatever the cause, so that counts only if we have them.
    let is_taken = |line: &&str| {
        line.contains("has a profiler attached")
            || ((line.contains("could not be locked") || line.contains("Failed to lock"))
                && has_perfmon())
    };
    let device =
        |line: &str| line.split_once("evice ")?.1.split([' ', '.']).next()?.parse::<u64>().ok();
    let devices: Vec<_> = printed.lines().filter(is_taken).map(device).collect();
    let is_ours = !devices.is_empty() && (devices.contains(&None) || devices.contains(&log_id()));
    is_ours.then(|| {
        GapKind::NotVisible.because(
            "another profiler holds this GPU's counters (`rocount-top doctor` looks for it); \
             stop it, then release and start the counters again",
        )
    })
}

pub struct Visibility {
    member: Arc<Member>,
    busy_percent: Attribute,
    /// When the driver was last asked about the GPU: whether it was busy, and its level unpinned.
    asked: Option<(Instant, bool, bool)>,
    /// Each counter's sum and time at the last read of this pass.
    before: Vec<(f64, u64)>,
    /// The last pass that could tell saw waves. That vouches for one without room for a witness.
    has_sight: bool,
}

impl Visibility {
    pub fn new(member: Arc<Member>) -> Self {
        let busy_percent = Attribute::new(member.device.join("gpu_busy_percent"));
        Self { member, busy_percent, asked: None, before: Vec::new(), has_sight: false }
    }

    pub fn witnesses(&self) -> [&'static str; 2] {
        let is_rdna = self.member.chip.arch.starts_with("gfx1");
        [SQ_WITNESSES[usize::from(is_rdna)], ACTIVE_CYCLES]
    }

    pub fn restart(&mut self) {
        self.before.clear();
    }

    /// Replaces with a gap each total that stood still only because it is blind.
    pub fn screen(&mut self, metrics: &[Arc<Metric>], totals: &mut PassTotals) {
        self.before.resize(totals.len(), (0.0, 0));
        let rate = |(totals, before): (&Result<Totals, Gap>, &mut (f64, u64))| {
            let instances = &totals.as_ref().ok()?.instances;
            let now =
                (instances.iter().map(|total| total.count).sum(), instances.first()?.nanoseconds);
            let (count, time) = std::mem::replace(before, now);
            Some(
                (now.0 - count) * 1e9
                    / now.1.saturating_sub(time).max(1) as f64
                    / instances.len() as f64,
            )
        };
        let rates: Vec<_> = totals.iter().zip(&mut self.before).map(rate).collect();
        let counted =
            || metrics.iter().zip(&rates).filter_map(|(metric, rate)| Some((metric, (*rate)?)));
        let has_moved =
            |block: &str| counted().any(|(metric, rate)| metric.block == block && rate != 0.0);
        self.has_sight |= has_moved("SQ");
        let has_witness = counted().any(|(metric, _)| SQ_WITNESSES.contains(&metric.name.as_str()));
        let may_be_blind = !has_moved("SQ") && (has_witness || !self.has_sight);
        let is_rdna = self.member.chip.arch.starts_with("gfx1");
        if counted().all(|(_, rate)| rate != 0.0) || !(may_be_blind || is_rdna) {
            return;
        }

        let (driver_says_busy, is_unpinned) = self.ask_driver();
        let active =
            counted().find(|(metric, _)| metric.name == ACTIVE_CYCLES).map(|(_, rate)| rate);
        // The driver speaks for the whole GPU, so for a partition it is only the last resort.
        let is_busy = active.is_some_and(|rate| rate > BUSY_CYCLES_PER_SECOND)
            || (driver_says_busy && !(self.member.is_partition && active.is_some()));
        self.has_sight &= !(is_busy && may_be_blind);
        let gap_for = |metric: &Metric| {
            let works_unpinned =
                metric.block == "GRBM" || ["SQ_WAVES", "SQ_BUSY_CYCLES"].contains(&&*metric.name);
            if is_unpinned && !works_unpinned {
                let fix = level_fix(self.member.target.pci);
                return Some(
                    GapKind::NotVisible
                        .because(format!("it reads 0 at performance level auto; {fix}")),
                );
            }
            (may_be_blind && !has_moved(&metric.block)).then(blind)
        };
        for ((metric, rate), totals) in metrics.iter().zip(&rates).zip(totals) {
            if let Some(gap) = (is_busy && *rate == Some(0.0)).then(|| gap_for(metric)).flatten() {
                *totals = Err(gap);
            }
        }
    }

    fn ask_driver(&mut self) -> (bool, bool) {
        let (asked_at, is_busy, is_unpinned) =
            self.asked.filter(|(at, ..)| at.elapsed() < FIRMWARE_PERIOD).unwrap_or_else(|| {
                let is_busy =
                    self.busy_percent.integer().is_ok_and(|percent| percent >= BUSY_PERCENT);
                (
                    Instant::now(),
                    is_busy,
                    needs_stable_level(&self.member.chip.arch, &self.member.device),
                )
            });
        self.asked = Some((asked_at, is_busy, is_unpinned));
        (is_busy, is_unpinned)
    }
}

fn blind() -> Gap {
    GapKind::NotVisible.because(if has_perfmon() {
        "the GPU is busy, yet its counters see no waves: seeing other processes takes CAP_PERFMON \
         and a driver with KFD's profiler ioctl (AMD's own, or KFD 1.23)"
    } else {
        "the GPU is busy, yet its counters see no waves: run as root, or grant CAP_PERFMON with \
         `sudo setcap cap_perfmon+ep $(which rocount-top)`"
    })
}
