//! Where counters cannot see the job, every call succeeds and they read 0. This tells such zeros
//! from true ones.

use std::sync::Arc;
use std::time::Instant;

use super::access::{check_partition, check_sees_all_waves};
use super::backend::ComputeAgent;
use super::{has_perfmon, level_fix, needs_stable_level};
use crate::model::{GapKind, Metric, Total};
use crate::os::sysfs::Attribute;
use crate::sampler::FIRMWARE_PERIOD;
use crate::sampler::counters::{PassTotals, Totals};
use crate::sampler::worker::Setup;

const ACTIVE_CYCLES: &str = "GRBM_GUI_ACTIVE";
/// A few percent of any shader clock.
const MIN_BUSY_CYCLES_PER_SECOND: f64 = 5e7;
const MIN_BUSY_PERCENT: i64 = 10;
/// These rise whenever any wave runs.
const WAVE_CANARIES: [&str; 3] = ["SQ_WAVE_CYCLES", "SQ_BUSY_CYCLES", "SQ_BUSY_CU_CYCLES"];

pub struct FalseZeros {
    agent: Arc<ComputeAgent>,
    is_rdna: bool,
    busy_percent: Attribute,
    driver: Option<DriverState>,
    /// Each counter at the last read of this pass, summed over its instances.
    previous: Vec<Total>,
    /// The last pass that could tell saw waves. A pass with no room for a canary relies on that.
    has_seen_waves: bool,
}

#[derive(Clone, Copy)]
struct DriverState {
    read_at: Instant,
    is_busy: bool,
    needs_stable_level: bool,
}

impl FalseZeros {
    pub fn new(agent: Arc<ComputeAgent>) -> Self {
        Self {
            is_rdna: agent.chip.arch.starts_with("gfx1"),
            busy_percent: Attribute::new(agent.device.join("gpu_busy_percent")),
            agent,
            driver: None,
            previous: Vec::new(),
            has_seen_waves: false,
        }
    }

    /// Counters to add to a pass: one that rises with any wave, and one with any work at all.
    pub fn canaries(&self) -> [&'static str; 2] {
        [if self.is_rdna { "SQ_BUSY_CYCLES" } else { "SQ_WAVE_CYCLES" }, ACTIVE_CYCLES]
    }

    pub fn restart(&mut self) {
        self.previous.clear();
    }

    /// Makes a gap of each total that stood still only because it cannot see the job.
    pub fn replace(&mut self, metrics: &[Arc<Metric>], totals: &mut PassTotals, setup: &Setup) {
        self.previous.resize(totals.len(), Total::default());
        let reads = totals.iter().zip(&mut self.previous);
        let rates: Vec<_> =
            reads.map(|(now, previous)| mean_rate(now.as_ref().ok()?, previous)).collect();
        let counted =
            || metrics.iter().zip(&rates).filter_map(|(metric, &rate)| Some((metric, rate?)));
        let has_moved =
            |block: &str| counted().any(|(metric, rate)| metric.block == block && rate != 0.0);

        let sees_waves = has_moved("SQ");
        self.has_seen_waves |= sees_waves;
        let has_canary = counted().any(|(metric, _)| WAVE_CANARIES.contains(&&*metric.name));
        let may_be_blind = !sees_waves && (has_canary || !self.has_seen_waves);
        if counted().all(|(_, rate)| rate != 0.0) || !(may_be_blind || self.is_rdna) {
            return;
        }

        let driver = self.driver_state();
        let is_busy = match counted().find(|(metric, _)| metric.name == ACTIVE_CYCLES) {
            Some((_, rate)) if rate > MIN_BUSY_CYCLES_PER_SECOND => true,
            // The driver's figure is for the whole GPU, where another partition may be busy.
            Some(_) if self.agent.is_partition => false,
            _ => driver.is_busy,
        };
        if !is_busy {
            return;
        }
        let sight = check_partition(self.agent.target.partition, setup)
            .and_then(|()| check_sees_all_waves(setup, self.is_rdna, has_perfmon()));
        self.has_seen_waves &= !may_be_blind;
        for ((metric, &rate), totals) in metrics.iter().zip(&rates).zip(totals) {
            if rate != Some(0.0) {
                continue;
            }
            if driver.needs_stable_level && !works_at_any_level(metric) {
                let gap = GapKind::NotVisible.because("it reads 0 at performance level auto");
                *totals = Err(gap.with_fix(level_fix(self.agent.target.pci)));
            } else if may_be_blind
                && !has_moved(&metric.block)
                && let Err(gap) = &sight
            {
                *totals = Err(gap.clone());
            }
        }
    }

    pub fn is_busy(&mut self) -> bool {
        self.driver_state().is_busy
    }

    fn driver_state(&mut self) -> DriverState {
        self.driver.take_if(|state| state.read_at.elapsed() >= FIRMWARE_PERIOD);
        *self.driver.get_or_insert_with(|| DriverState {
            is_busy: self.busy_percent.integer().is_ok_and(|percent| percent >= MIN_BUSY_PERCENT),
            needs_stable_level: needs_stable_level(&self.agent.chip.arch, &self.agent.device),
            read_at: Instant::now(),
        })
    }
}

/// The mean rate of the instances since `previous`, which is brought up to date.
fn mean_rate(Totals { instances, .. }: &Totals, previous: &mut Total) -> Option<f64> {
    let count: f64 = instances.iter().map(|total| total.count).sum();
    let nanoseconds = instances.first()?.nanoseconds;
    let before = std::mem::replace(previous, Total { count, nanoseconds });
    let elapsed = nanoseconds.saturating_sub(before.nanoseconds).max(1);
    Some((count - before.count) * 1e9 / elapsed as f64 / instances.len() as f64)
}

fn works_at_any_level(metric: &Metric) -> bool {
    metric.block == "GRBM" || ["SQ_WAVES", "SQ_BUSY_CYCLES"].contains(&&*metric.name)
}
