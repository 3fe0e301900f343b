//! CUPTI's PM sampling, which sees every process. Each GPU has a worker of its own.

mod abi;
mod ffi;
mod locate;
mod metrics;
mod pass;
mod sampling;
mod session;
mod suspects;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use self::metrics::{built_in_counters, formulas, unit_of};
pub use self::sampling::load;
use super::{Gpu, mig};
use crate::devices::sleep::RuntimeStatus;
use crate::model::display::printable;
use crate::model::formula::parse;
use crate::model::{Catalogue, Fold, Gap, Metric, Unit};
use crate::sampler::counters::{
    CounterBackend, CounterSet, CounterSetBuilder, Guarded, Pacing, portable_metric,
};
use crate::sampler::worker::{CounterWorker, Definition, Launch, Target, Worker, WorkerCounters};

pub const SERVICE: &str = "cupti";
pub const DRAM_COUNTERS: [&str; 2] = ["dram__bytes_read.sum", "dram__bytes_write.sum"];
const COST_NOTE: &str = "PM sampling holds the GPU's counters, which keeps other profilers out";

const PACING: Pacing = Pacing {
    // Changing sets takes about 0.3 s, and costs the job about 4 ms.
    min_turn: Duration::from_secs(2),
    max_turn: None,
    restarts_each_window: false,
    // The worker decodes by itself between reads.
    read_period: None,
};

/// Each model's full set of counters, fetched once.
pub type Listings = Arc<Mutex<HashMap<String, Result<Arc<CounterSet>, Gap>>>>;

pub struct CuptiBackend {
    gpu: Gpu,
    worker: CounterWorker,
    listings: Listings,
}

/// A worker that sees only `gpu`, as its device 0.
pub fn worker_for(gpu: &Gpu) -> Option<CounterWorker> {
    Some(Worker::new(Launch {
        title: "CUPTI",
        arguments: vec![SERVICE.into()],
        environment: vec![
            ("CUDA_VISIBLE_DEVICES", Some(gpu.identity.uuid.clone()?.into())),
            ("CUDA_INJECTION64_PATH", None),
        ],
        start_timeout: Duration::from_secs(20),
        call_timeout: Duration::from_secs(5),
    }))
}

/// CUDA would take one instance for the GPU.
pub fn check_whole(gpu: &Gpu) -> Result<(), Gap> {
    if gpu.is_split() { Err(mig::split_gap()) } else { Ok(()) }
}

impl CuptiBackend {
    pub fn new(gpu: &Gpu, listings: Listings) -> Option<Self> {
        Some(Self { worker: worker_for(gpu)?, gpu: gpu.clone(), listings })
    }

    fn build_set(&self, definitions: &[Definition]) -> Arc<CounterSet> {
        let mut builder = CounterSetBuilder::new(self.gpu.identity.arch.as_deref());
        builder.catalogue.cost_note = Some(COST_NOTE.into());
        builder.catalogue.has_hidden_limits = true;
        for definition in definitions {
            let name = printable(&definition.name);
            let block = name.split("__").next().unwrap_or_default();
            let origin = builder.slot_in("CUPTI", usize::MAX);
            let description = printable(&definition.description);
            let metric = Metric::new(&name, unit_of(&name), block, &description, origin);
            builder.counter(Metric { fold: Fold::Mean, ..metric });
        }
        for derived in formulas() {
            let formula = &derived.for_chip(definitions);
            let mut metric =
                portable_metric(&derived.name, derived.description.as_deref(), formula);
            metric.peak = self.gpu.memory_peak.filter(|_| metric.unit == Unit::BytesPerSecond);
            // The names of groups come from CUPTI.
            if let Ok(expression) = parse(formula) {
                builder.derive(metric, expression);
            }
        }
        Arc::new(builder.build())
    }
}

impl CounterBackend for CuptiBackend {
    fn built_in_set(&self) -> Arc<CounterSet> {
        self.build_set(&built_in_counters())
    }

    fn full_set(&mut self) -> Result<Arc<CounterSet>, Gap> {
        RuntimeStatus::of(&self.gpu.directory).check_awake()?;
        check_whole(&self.gpu)?;
        let fetch = || self.worker.list(Target::default()).map(|all| self.build_set(&all));
        self.listings.lock().entry(self.gpu.identity.name.clone()).or_insert_with(fetch).clone()
    }

    fn counters(&self, catalogue: Arc<Catalogue>) -> Guarded {
        let mut counters = WorkerCounters::new(self.worker.clone(), Target::default(), catalogue);
        counters.pacing = PACING;
        let mut status = RuntimeStatus::of(&self.gpu.directory);
        let gpu = self.gpu.clone();
        Guarded::new(counters, move || status.check_awake().and_then(|()| check_whole(&gpu)))
    }
}
