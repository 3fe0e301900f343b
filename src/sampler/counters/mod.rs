//! The life cycle that all counters share: list, start a set, read, stop.
//!
//! A source implements [`Counters`]. The [planner](crate::model::planner) packs a selection into
//! passes that fit the hardware, and a [`Meter`] rotates those passes and turns totals into rates.

mod guard;
mod meter;
mod on_demand;
mod pass;
mod set;
#[cfg(test)]
mod tests;
mod window;

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

pub use guard::Guarded;
pub use meter::Meter;
pub use on_demand::{CounterBackend, OnDemand};
use serde::{Deserialize, Serialize};
pub use set::{CounterSet, CounterSetBuilder, derived_metric, portable_metric};
pub use window::refuse_impossible;

use crate::model::{Catalogue, Gap, MetricIndex, Position, Total};

/// One agent's hardware counters, given by their indices in its [`CounterSet`].
pub trait Counters: Send {
    /// Starts `set` from zero. Nothing else is running.
    fn start(&mut self, set: &[MetricIndex]) -> Result<(), Gap>;

    /// The totals since the start, in the order of the set. An error ends the pass.
    ///
    /// `Stale` and `Saturated` cost only the time since the last read; other errors, the window.
    fn read(&mut self) -> Result<PassTotals, Gap>;

    /// By how much the times of the last read may be wrong, where the hardware gives none.
    fn timing_error(&self) -> Duration {
        Duration::ZERO
    }

    /// Set where other programs can reprogram the counters unseen. Even a lone pass is then
    /// restarted this often, unless it is being totalled.
    fn restart_period(&self) -> Option<Duration> {
        None
    }

    fn stop(&mut self);

    /// Nothing more will be started for now, so whatever is held on the device can be freed.
    fn release(&mut self) {}

    /// How many slots other programs leave free in each pool. Asked while none of ours runs.
    fn free_slots(&mut self) -> Option<usize> {
        None
    }

    /// Whether `set` can run at once, for hardware whose limits are not a matter of slots.
    fn fits(&mut self, _set: &[MetricIndex]) -> bool {
        true
    }

    fn pacing(&self, _set: &[MetricIndex]) -> Pacing {
        Pacing::default()
    }

    /// The clock that counted time runs on. A simulation follows the schedule instead.
    fn clock(&mut self, _scheduled: Duration) -> Duration {
        static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
        EPOCH.elapsed()
    }

    /// How long the first start may take, where that is longer than a read.
    fn start_timeout(&self) -> Duration {
        Duration::ZERO
    }
}

pub type PassTotals = Vec<Result<Totals, Gap>>;

pub fn names(catalogue: &Catalogue, set: &[MetricIndex]) -> Vec<String> {
    set.iter().map(|&index| catalogue.metrics[index].name.clone()).collect()
}

/// For counters that start one by one: the pass fails as a whole only if none of them started.
pub fn any_started<T>(counters: Vec<Result<T, Gap>>) -> Result<Vec<Result<T, Gap>>, Gap> {
    match counters.first() {
        Some(Err(gap)) if counters.iter().all(Result::is_err) => Err(gap.clone()),
        _ => Ok(counters),
    }
}

/// One counter since it was started.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    /// Empty for a counter without instances.
    pub positions: Arc<[Position]>,
    pub instances: Vec<Total>,
}

impl Totals {
    pub fn single(total: Total) -> Self {
        Self { positions: Arc::default(), instances: vec![total] }
    }
}

/// Bounds on how long one pass runs before it is stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pacing {
    pub min_turn: Duration,
    /// Set where counters fill up, so that even a lone pass is restarted.
    pub max_turn: Option<Duration>,
    /// Set where a counter is only meaningful from its start to its first read.
    pub restarts_each_window: bool,
    /// Set where a running pass must be read at least this often.
    pub read_period: Option<Duration>,
}

impl Default for Pacing {
    fn default() -> Self {
        let min_turn = Duration::from_millis(2);
        Self { min_turn, max_turn: None, restarts_each_window: false, read_period: None }
    }
}
