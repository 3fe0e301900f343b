//! What one pass has counted: the one place where the hardware's totals become rates.

use std::sync::Arc;
use std::time::Duration;

use super::window::{Estimate, PassEstimates};
use super::{PassTotals, Totals};
use crate::model::{Catalogue, Gap, GapKind, MetricIndex, Position, Total};

/// By how much an unbroken count may be shorter than its run, since starting takes time.
const START_AND_STOP_SECONDS: f64 = 0.05;

/// Counters that run at the same time.
pub struct Pass {
    pub counters: Vec<MetricIndex>,
    increases: Vec<Increase>,
    /// Why its last start failed.
    pub refusal: Option<Gap>,
    /// Why a turn was left out of the open window.
    dropped: Option<Gap>,
    /// How often it was started since totals were last taken.
    starts: u32,
    /// The length of the run that its totals stand for, whether or not it counted all that time.
    pub run_seconds: f64,
}

impl Pass {
    pub fn new(counters: Vec<MetricIndex>) -> Self {
        let increases = counters.iter().map(|_| Increase::default()).collect();
        Self { counters, increases, refusal: None, dropped: None, starts: 0, run_seconds: 0.0 }
    }

    pub fn record_start(&mut self, started: Result<(), Gap>) {
        self.starts += 1;
        for increase in &mut self.increases {
            increase.baseline.clear();
        }
        self.refusal = started.err();
    }

    /// `None` if no counter has a total.
    pub fn time_since_last_read(&self, totals: &PassTotals) -> Option<Duration> {
        self.increases.iter().zip(totals).find_map(|(increase, totals)| {
            let now = totals.as_ref().ok()?.instances.first()?.nanoseconds;
            let before = increase.baseline.first().map_or(0, |total| total.nanoseconds);
            Some(Duration::from_nanos(now.saturating_sub(before)))
        })
    }

    pub fn record_read(&mut self, totals: PassTotals) {
        for (increase, totals) in self.increases.iter_mut().zip(totals) {
            match totals {
                Ok(totals) => increase.add(totals),
                Err(gap) => increase.gap = Some(gap),
            }
        }
    }

    /// Leaves the time since the last read out of the window, which keeps its other turns.
    pub fn drop_turn(&mut self, gap: Gap) {
        self.dropped = Some(gap);
    }

    /// Whether it has counted without a break since totals were last taken.
    pub fn is_unbroken(&self) -> bool {
        self.starts == 1 && self.dropped.is_none()
    }

    /// Makes the open window a gap for every counter.
    pub fn invalidate(&mut self, gap: &Gap) {
        for increase in &mut self.increases {
            increase.gap = Some(gap.clone());
        }
    }

    /// Ends a window, and gives each counter as a rate.
    pub fn take_rates(&mut self, window_seconds: f64) -> PassEstimates {
        self.take(|_, rates| Estimate {
            positions: rates.positions,
            values: rates.per_second,
            coverage: (rates.counted_seconds / window_seconds).min(1.0),
        })
    }

    /// Ends a run, and gives each counter of events as a total. A count that was ever interrupted
    /// is scaled up to the whole run.
    pub fn take_totals(&mut self, catalogue: &Catalogue, was_rotated: bool) -> PassEstimates {
        let is_unbroken = self.is_unbroken() && !was_rotated;
        self.starts = 0;
        let run_seconds = std::mem::take(&mut self.run_seconds);
        self.take(|counter, Rates { positions, per_second, counted_seconds }| {
            let seconds = if is_unbroken { counted_seconds } else { run_seconds };
            let values = if catalogue.metrics[counter].is_rate() {
                per_second.into_iter().map(|rate| (rate * seconds).round()).collect()
            } else {
                per_second
            };
            let is_exact =
                is_unbroken && counted_seconds > 0.98 * run_seconds - START_AND_STOP_SECONDS;
            let coverage = if is_exact { 1.0 } else { (counted_seconds / run_seconds).min(0.999) };
            Estimate { positions, values, coverage }
        })
    }

    /// Leaves out the counters that had no turn.
    fn take(&mut self, estimate: impl Fn(MetricIndex, Rates) -> Estimate) -> PassEstimates {
        let mut estimates = PassEstimates::new();
        let dropped = self.dropped.take();
        for (&counter, increase) in self.counters.iter().zip(&mut self.increases) {
            if let Some(gap) = increase.gap.take() {
                estimates.insert(counter, Err(gap));
            } else if !increase.window.is_empty() {
                estimates.insert(counter, increase.rates().map(|rates| estimate(counter, rates)));
            } else if let Some(gap) = &dropped {
                estimates.insert(counter, Err(gap.clone()));
            }
            increase.window.clear();
        }
        estimates
    }
}

/// What one counter has counted in the open window, by instance.
#[derive(Default)]
struct Increase {
    positions: Arc<[Position]>,
    /// The totals of the last read. Empty after a start, when they are all zero.
    baseline: Vec<Total>,
    window: Vec<Total>,
    /// A gap in any part of the window is one for all of it.
    gap: Option<Gap>,
}

/// Each instance's events per second of the time for which it really counted.
struct Rates {
    positions: Arc<[Position]>,
    per_second: Vec<f64>,
    counted_seconds: f64,
}

impl Increase {
    fn add(&mut self, Totals { positions, instances }: Totals) {
        if self.baseline.is_empty() {
            self.baseline.resize(instances.len(), Total::default());
        }
        self.window.resize(instances.len(), Total::default());
        let mut was_reset = self.baseline.len() != instances.len();
        for ((sum, before), after) in self.window.iter_mut().zip(&self.baseline).zip(&instances) {
            was_reset |= after.count < before.count || after.nanoseconds < before.nanoseconds;
            let time = after.nanoseconds.saturating_sub(before.nanoseconds);
            sum.count += after.count - before.count;
            sum.nanoseconds = sum.nanoseconds.saturating_add(time);
        }
        if was_reset {
            let cause = "the total fell: the counter was reset or taken over";
            self.gap = Some(GapKind::Reset.because(cause));
        }
        self.positions = positions;
        self.baseline = instances;
    }

    fn rates(&self) -> Result<Rates, Gap> {
        let times = self.window.iter().map(|total| total.nanoseconds);
        let shortest = times.min().filter(|&time| time > 0).ok_or_else(|| {
            GapKind::NotScheduled.because("the counter was given no hardware slot in this window")
        })?;
        let rate = |total: &Total| total.count * 1e9 / total.nanoseconds as f64;
        Ok(Rates {
            positions: self.positions.clone(),
            per_second: self.window.iter().map(rate).collect(),
            counted_seconds: shortest as f64 / 1e9,
        })
    }
}
