//! Keeps counters away from a device that must not be touched, such as a sleeping GPU.

use std::time::Duration;

use super::{Counters, Pacing, PassTotals};
use crate::model::{Gap, MetricIndex};

/// Counters that reach their device only while `check` passes. They can always be stopped.
pub struct Guarded {
    counters: Box<dyn Counters>,
    check: Box<dyn FnMut() -> Result<(), Gap> + Send>,
}

impl Guarded {
    pub fn new(
        counters: impl Counters + 'static,
        check: impl FnMut() -> Result<(), Gap> + Send + 'static,
    ) -> Self {
        Self { counters: Box::new(counters), check: Box::new(check) }
    }
}

impl Counters for Guarded {
    fn start(&mut self, set: &[MetricIndex]) -> Result<(), Gap> {
        (self.check)()?;
        self.counters.start(set)
    }

    fn read(&mut self) -> Result<PassTotals, Gap> {
        (self.check)()?;
        self.counters.read()
    }

    fn timing_error(&self) -> Duration {
        self.counters.timing_error()
    }

    fn restart_period(&self) -> Option<Duration> {
        self.counters.restart_period()
    }

    fn stop(&mut self) {
        self.counters.stop();
    }

    fn release(&mut self) {
        self.counters.release();
    }

    fn free_slots(&mut self) -> Option<usize> {
        (self.check)().ok()?;
        self.counters.free_slots()
    }

    /// If the device cannot be asked, the set is tried, so that its start gives the reason.
    fn fits(&mut self, set: &[MetricIndex]) -> bool {
        (self.check)().is_err() || self.counters.fits(set)
    }

    fn pacing(&self, set: &[MetricIndex]) -> Pacing {
        self.counters.pacing(set)
    }

    fn start_timeout(&self) -> Duration {
        self.counters.start_timeout()
    }
}
