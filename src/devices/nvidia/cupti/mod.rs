//! CUPTI's PM sampling, which sees every process. Each GPU has a worker of its own.

mod abi;
mod ffi;
mod sampling;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::Duration;

use serde::Deserialize;

use self::sampling::is_amount;
pub use self::sampling::load;
use super::Gpu;
use crate::devices::sleep::RuntimeStatus;
use crate::model::display::printable;
use crate::model::formula::parse;
use crate::model::{Catalogue, Fold, Gap, Metric, MetricIndex, Origin, Unit};
use crate::sampler::counters::{
    CounterSet, CounterSetBuilder, Counters, Listed, Offer, Pacing, PassTotals,
};
use crate::sampler::worker::{Definition, Launch, Target, Worker, WorkerCounters};

/// The worker's argument for this vendor.
pub const WORKER: &str = "cupti";
const START_LIMIT: Duration = Duration::from_secs(20);
const CAUTION: &str = "PM sampling holds the GPU's counters, which keeps other profilers out";
pub const BUILT_IN: [&str; 2] = ["dram__bytes_read.sum", "dram__bytes_write.sum"];

const PACING: Pacing = Pacing {
    // Changing sets takes about 0.3 s, and costs the job about 4 ms.
    shortest: Duration::from_secs(2),
    longest: None,
    per_window: false,
    // Well before the image that samples are decoded into fills.
    read_every: Some(Duration::from_millis(500)),
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Portable {
    name: String,
    unit: Unit,
    block: String,
    description: String,
    formula: String,
}

static PORTABLE: LazyLock<HashMap<String, Vec<Portable>>> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../../assets/nvidia/metrics.toml"))
        .expect("metrics.toml is valid")
});

/// Each model's whole list, fetched once.
pub type Listings = Arc<Mutex<HashMap<String, Listed>>>;

pub struct CuptiOffer {
    gpu: Gpu,
    worker: Worker,
    listings: Listings,
}

/// A worker that sees only `gpu`, as its device 0.
pub fn worker_for(gpu: &Gpu) -> Option<Worker> {
    Some(Worker::new(Launch {
        title: "CUPTI",
        arguments: vec![WORKER.into()],
        environment: vec![
            ("CUDA_VISIBLE_DEVICES", Some(gpu.identity.uuid.clone()?.into())),
            ("CUDA_INJECTION64_PATH", None),
        ],
        start_limit: START_LIMIT,
        call_limit: Duration::from_secs(5),
    }))
}

impl CuptiOffer {
    pub fn new(gpu: &Gpu, listings: Listings) -> Option<Self> {
        Some(Self { worker: worker_for(gpu)?, gpu: gpu.clone(), listings })
    }

    fn set_of(&self, definitions: &[Definition]) -> Arc<CounterSet> {
        let mut builder = CounterSetBuilder::new(self.gpu.identity.arch.as_deref());
        builder.cost_note(CAUTION);
        builder.hide_limits();
        for Definition { name, description, .. } in definitions {
            let (name, block) =
                (printable(name), printable(name.split("__").next().unwrap_or_default()));
            let unit = match is_amount(&name) {
                // A TPC's bytes are those allocated, summed over cycles.
                true if name.contains("_bytes") && !name.contains("tpc__") => Unit::BytesPerSecond,
                true => Unit::PerSecond,
                false if name.contains(".pct") => Unit::Percent,
                false => Unit::Count,
            };
            // Only CUPTI knows what fits a pass, so no limit is stated.
            let origin = builder.slot_in("CUPTI", usize::MAX);
            builder.counter(Metric {
                fold: Fold::Mean,
                ..Metric::new(&name, unit, &block, &printable(description), origin)
            });
        }
        for ours in PORTABLE.values().flatten() {
            let metric = Metric {
                expression: Some(ours.formula.clone()),
                peak: self.gpu.memory_peak.filter(|_| ours.unit == Unit::BytesPerSecond),
                ..Metric::new(&ours.name, ours.unit, &ours.block, &ours.description, Origin::Sensor)
            };
            builder.derive(
                metric,
                parse(&ours.formula).expect("the formulas in metrics.toml are valid"),
            );
        }
        Arc::new(builder.build())
    }
}

impl Offer for CuptiOffer {
    type Counters = CuptiCounters;
    const START_TIMEOUT: Duration = START_LIMIT;

    fn built_in(&self) -> Arc<CounterSet> {
        self.set_of(&BUILT_IN.map(|name| Definition { name: name.into(), ..Definition::default() }))
    }

    fn full(&mut self) -> Listed {
        if let Err(gap) = RuntimeStatus::of(&self.gpu.directory).check_awake() {
            return (self.built_in(), Some(gap));
        }
        let mut listings = self.listings.lock().unwrap_or_else(PoisonError::into_inner);
        let fetch = || match self.worker.list(Target::default()) {
            Ok(definitions) => (self.set_of(&definitions), None),
            Err(gap) => (self.built_in(), Some(gap)),
        };
        listings.entry(self.gpu.identity.name.clone()).or_insert_with(fetch).clone()
    }

    fn counters(&self, catalogue: Arc<Catalogue>) -> CuptiCounters {
        let (worker, target) = (self.worker.clone(), Target::default());
        let remote = WorkerCounters { worker, target, catalogue, start_timeout: START_LIMIT };
        CuptiCounters {
            remote,
            status: RuntimeStatus::of(&self.gpu.directory),
            known_fits: HashMap::new(),
        }
    }
}

pub struct CuptiCounters {
    remote: WorkerCounters,
    status: RuntimeStatus,
    /// What CUPTI has said of each set: whether it fits one pass.
    known_fits: HashMap<Vec<MetricIndex>, bool>,
}

impl Counters for CuptiCounters {
    fn start(&mut self, set: &[MetricIndex]) -> Result<(), Gap> {
        self.status.check_awake()?;
        self.remote.start(set)
    }

    fn read(&mut self) -> Result<PassTotals, Gap> {
        self.remote.read()
    }

    fn stop(&mut self) {
        self.remote.stop();
    }

    fn release(&mut self) {
        self.remote.release();
    }

    /// Where CUPTI cannot be asked, the start says why.
    fn fits(&mut self, set: &[MetricIndex]) -> bool {
        let ask = || self.status.check_awake().is_err() || self.remote.fits(set);
        *self.known_fits.entry(set.to_vec()).or_insert_with(ask)
    }

    fn pacing(&self, _: &[MetricIndex]) -> Pacing {
        PACING
    }
}
