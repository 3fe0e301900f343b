use std::sync::Arc;
use std::time::Duration;

use super::protocol::{Call, Reply, Target};
use super::supervisor::{Worker, out_of_turn};
use crate::model::{Catalogue, Gap, MetricIndex};
use crate::sampler::counters::{Counters, PassTotals};

/// One GPU's counters, run by a worker.
pub struct WorkerCounters {
    pub worker: Worker,
    pub target: Target,
    /// Gives the names by which the worker knows the counters.
    pub catalogue: Arc<Catalogue>,
    pub start_timeout: Duration,
}

impl WorkerCounters {
    fn names(&self, set: &[MetricIndex]) -> Vec<String> {
        set.iter().map(|&index| self.catalogue.metrics[index].name.clone()).collect()
    }
}

impl Counters for WorkerCounters {
    fn start(&mut self, set: &[MetricIndex]) -> Result<(), Gap> {
        self.worker.call(self.target, &Call::Start(self.names(set))).map(drop)
    }

    fn fits(&mut self, set: &[MetricIndex]) -> bool {
        !matches!(
            self.worker.call(self.target, &Call::Fits(self.names(set))),
            Ok(Reply::Fits(false))
        )
    }

    fn read(&mut self) -> Result<PassTotals, Gap> {
        match self.worker.call(self.target, &Call::Read)? {
            Reply::Totals(totals) => Ok(totals),
            _ => Err(out_of_turn()),
        }
    }

    fn stop(&mut self) {
        // A worker that cannot be told has been killed, which ends its counters too.
        let _ = self.worker.call(self.target, &Call::Stop);
    }

    fn release(&mut self) {
        self.worker.release(self.target);
    }

    fn free_slots(&mut self) -> Option<usize> {
        match self.worker.call(self.target, &Call::FreeSlots) {
            Ok(Reply::FreeSlots(free)) => Some(free),
            _ => None,
        }
    }

    fn start_timeout(&self) -> Duration {
        self.start_timeout
    }
}
