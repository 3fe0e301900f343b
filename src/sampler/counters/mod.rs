//! The life cycle that all counters share: list, start a set, read, stop.
//!
//! A source implements [`Counters`]. The [`planner`] packs a selection into passes that fit the
//! hardware, and a [`Meter`] rotates those passes and turns totals into rates.

mod meter;
mod on_demand;
mod set;
mod tally;
#[cfg(test)]
mod tests;
mod window;

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

pub use meter::Meter;
pub use on_demand::{Listed, Offer, OnDemand};
use serde::{Deserialize, Serialize};
pub use set::{CounterSet, CounterSetBuilder};
pub use window::checked;

use crate::model::{Gap, MetricIndex, Position, Total};

/// One agent's hardware counters. They are named by their place in its [`CounterSet`].
pub trait Counters: Send {
    /// Starts `set` from zero. Nothing else is running.
    fn start(&mut self, set: &[MetricIndex]) -> Result<(), Gap>;

    /// The totals since the start, in the order of the set. An error ends the pass.
    fn read(&mut self) -> Result<PassTotals, Gap>;

    fn stop(&mut self);

    /// Nothing more will be started for now: let go of whatever burdens the device.
    fn release(&mut self) {}

    /// How many slots other programs leave free in each pool. While nothing runs, all are ours to take.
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

/// Counters that exist but cannot be reached, so that selecting one shows why.
pub struct Unavailable(pub Gap);

impl Counters for Unavailable {
    fn start(&mut self, _: &[MetricIndex]) -> Result<(), Gap> {
        Err(self.0.clone())
    }

    fn read(&mut self) -> Result<PassTotals, Gap> {
        Err(self.0.clone())
    }

    fn stop(&mut self) {}
}

pub type PassTotals = Vec<Result<Totals, Gap>>;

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
    pub shortest: Duration,
    /// Set where counters fill up, so that even a lone pass is restarted.
    pub longest: Option<Duration>,
    /// Set where a counter is only meaningful from its start to its first read.
    pub per_window: bool,
    /// Set where a running pass must be read at least this often.
    pub read_every: Option<Duration>,
}

impl Default for Pacing {
    fn default() -> Self {
        Self {
            shortest: Duration::from_millis(2),
            longest: None,
            per_window: false,
            read_every: None,
        }
    }
}
