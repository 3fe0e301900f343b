//! Statistics over consecutive observations.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use super::observation::{Observation, Signal};

#[derive(Clone, Copy)]
pub struct Span<'a>(pub &'a [Observation]);

impl<'a> Span<'a> {
    pub fn seconds(self) -> f64 {
        self.0.iter().map(|it| it.seconds).sum()
    }

    pub fn times(self) -> Option<Range<SystemTime>> {
        let first = self.0.first()?;
        let start = first.end.checked_sub(Duration::try_from_secs_f64(first.seconds).ok()?)?;
        Some(start..self.0.last()?.end)
    }

    pub fn part(self, range: Range<usize>) -> Self {
        Self(&self.0[range])
    }

    pub fn mean(self, signal: Signal) -> Option<f64> {
        mean_of(self.0.iter(), signal)
    }

    /// For a signal whose absence counts as none of it, such as the CPU time of workers.
    pub fn amount(self, signal: Signal) -> f64 {
        self.mean(signal).unwrap_or(0.0)
    }

    pub fn first(self, signal: Signal) -> Option<f64> {
        self.0.iter().find_map(|it| it.get(signal))
    }

    pub fn last(self, signal: Signal) -> Option<f64> {
        self.0.iter().rev().find_map(|it| it.get(signal))
    }

    pub fn busy(self) -> f64 {
        self.amount(Signal::Busy)
    }

    /// The seconds for which the GPU was busy.
    pub fn work(self) -> f64 {
        self.seconds() * self.busy() / 100.0
    }

    /// The observations at its end for which `holds`.
    pub fn ending(self, holds: impl Fn(&Observation) -> bool) -> Self {
        let start = self.0.iter().rposition(|it| !holds(it)).map_or(0, |last| last + 1);
        Self(&self.0[start..])
    }

    /// At least its last `seconds`, if it is that long.
    pub fn latest(self, seconds: f64) -> Self {
        let mut covered = 0.0;
        let count = self.0.iter().rev().take_while(|it| {
            covered += it.seconds;
            covered - it.seconds < seconds
        });
        Self(&self.0[self.0.len() - count.count()..])
    }

    /// Parts of about equal length. There are fewer if it has too few observations.
    pub fn split(self, parts: usize) -> impl Iterator<Item = Self> + use<'a> {
        let parts = parts.min(self.0.len());
        let boundary = move |part| part * self.0.len() / parts;
        (0..parts).map(move |part| self.part(boundary(part)..boundary(part + 1)))
    }
}

/// Weighted by time, and over those that have a value.
pub fn mean_of<'a>(
    observations: impl Iterator<Item = &'a Observation>,
    signal: Signal,
) -> Option<f64> {
    let (mut sum, mut seconds) = (0.0, 0.0);
    for observation in observations {
        if let Some(value) = observation.get(signal) {
            sum += value * observation.seconds;
            seconds += observation.seconds;
        }
    }
    (seconds > 0.0).then(|| sum / seconds)
}

/// The value that this share of `values` lies below.
pub fn quantile(values: impl Iterator<Item = f64>, share: f64) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get((share * values.len() as f64) as usize).or(values.last()).copied()
}
