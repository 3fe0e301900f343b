//! The one place where a counter's totals become rates.

use std::sync::Arc;

use super::Totals;
use crate::model::formula::Values;
use crate::model::{Gap, GapKind, Position, Total};

/// Seconds by which the times of an unbroken count may differ.
const START_AND_STOP: f64 = 0.05;

/// What one counter of one pass has counted in the open window.
#[derive(Default)]
pub struct Tally {
    positions: Arc<[Position]>,
    /// The totals of the last read. Empty after a start, when they are all zero.
    baseline: Vec<Total>,
    window: Vec<Total>,
    /// Once a part of the window is spoilt, all of it is.
    gap: Option<Gap>,
}

impl Tally {
    pub fn restart(&mut self) {
        self.baseline.clear();
    }

    pub fn spoil(&mut self, gap: Gap) {
        self.gap = Some(gap);
    }

    pub fn add(&mut self, Totals { positions, instances }: Totals) {
        if self.baseline.is_empty() {
            self.baseline.resize(instances.len(), Total::default());
        }
        self.window.resize(instances.len(), Total::default());
        let mut fell = self.baseline.len() != instances.len();
        for ((window, before), after) in self.window.iter_mut().zip(&self.baseline).zip(&instances)
        {
            fell |= after.count < before.count || after.nanoseconds < before.nanoseconds;
            let time = after.nanoseconds.saturating_sub(before.nanoseconds);
            window.count += after.count - before.count;
            window.nanoseconds = window.nanoseconds.saturating_add(time);
        }
        if fell {
            self.spoil(
                GapKind::Reset.because("the total fell: the counter was reset or taken over"),
            );
        }
        self.positions = positions;
        self.baseline = instances;
    }

    /// Ends the window. `None` if the counter had no turn in it.
    pub fn take(&mut self) -> Option<Result<Rates, Gap>> {
        let rates = match self.gap.take() {
            Some(gap) => Some(Err(gap)),
            None => (!self.window.is_empty()).then(|| self.rates()),
        };
        self.window.clear();
        rates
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
            seconds: shortest as f64 / 1e9,
        })
    }
}

/// Each instance's events per second of the time that it really counted.
#[derive(Clone)]
pub struct Rates {
    positions: Arc<[Position]>,
    per_second: Vec<f64>,
    pub seconds: f64,
}

impl Rates {
    pub fn values(&self) -> Values<'_> {
        match (&*self.positions, &*self.per_second) {
            ([], &[only]) => Values::One(only),
            (positions, rates) => Values::Many(positions.into(), rates.into()),
        }
    }

    /// Becomes the total over `owed` seconds, with `seconds` as the share of them that was counted.
    /// An unbroken count `is_exact`, though starting and stopping make the two times differ a little.
    pub fn total_over(&mut self, owed: f64, is_exact: bool, is_amount: bool) {
        let scale = if is_exact { self.seconds } else { owed };
        for rate in self.per_second.iter_mut().filter(|_| is_amount) {
            *rate = (*rate * scale).round();
        }
        let is_whole = is_exact && self.seconds > 0.98 * owed - START_AND_STOP;
        self.seconds = if is_whole { 1.0 } else { (self.seconds / owed).min(0.999) };
    }

    /// Takes in the same counter's rates from another pass.
    pub fn merge(&mut self, other: &Self) {
        let seconds = self.seconds + other.seconds;
        for (own, theirs) in self.per_second.iter_mut().zip(&other.per_second) {
            *own = (*own * self.seconds + theirs * other.seconds) / seconds;
        }
        self.seconds = seconds;
    }
}
