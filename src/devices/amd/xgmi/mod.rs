//! The SMI event groups, XGMI and XGMI_DATA_OUT, which Vega 20 and MI100 have.

mod events;
mod ffi;
mod kernel;
mod library;
pub mod selftest;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use strum::{EnumMessage, EnumString, IntoStaticStr, VariantArray};

use self::events::EVENTS;
pub use self::events::{BYTES_PER_BEAT, Event};
use self::kernel::{KernelCounters, Pmus};
pub use self::library::load as load_library;
use super::Gpu;
use crate::devices::sleep::RuntimeStatus;
use crate::model::{AgentId, Gap, MetricIndex};
use crate::sampler::Source;
use crate::sampler::counters::{CounterSet, Counters, Meter, PassTotals};
use crate::sampler::worker::{Launch, Target, Worker, WorkerCounters};

/// The worker's argument for this vendor.
pub const WORKER: &str = "smi";

/// Longer than the 5 s for which the library waits on its own lock.
const START_LIMIT: Duration = Duration::from_secs(8);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[derive(EnumMessage, EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum SmiRoute {
    /// The kernel where its PMUs are visible, else the library
    #[default]
    Auto,
    /// The kernel's PMUs; needs CAP_PERFMON
    Kernel,
    /// libamd_smi or librocm_smi64; needs root
    Library,
}

pub struct Smi {
    route: SmiRoute,
    pub worker: Worker,
}

/// The event groups of one GPU, not yet started.
pub struct Links {
    pub events: Vec<&'static Event>,
    way: Way,
    status: RuntimeStatus,
}

enum Way {
    Kernel(Pmus),
    Library(Worker, Target),
}

impl Smi {
    pub fn new(route: SmiRoute) -> Self {
        let worker = Worker::new(Launch {
            title: "the SMI library",
            arguments: vec![WORKER.into()],
            // Otherwise it takes a lock that every SMI program on the machine shares.
            environment: vec![
                ("RSMI_MUTEX_THREAD_ONLY", Some("1".into())),
                ("AMDSMI_MUTEX_CROSS_PROCESS", None),
            ],
            start_limit: START_LIMIT,
            call_limit: Duration::from_secs(2),
        });
        Self { route, worker }
    }

    /// `None` for a chip without event groups, on which no library is ever loaded.
    pub fn links_of(&self, root: &Path, gpu: &Gpu) -> Option<Links> {
        let arch = gpu.arch().unwrap_or_default();
        let pmus = Pmus::of(root, gpu);
        let offered = pmus.offered();
        let use_kernel = match self.route {
            SmiRoute::Auto => !offered.is_empty(),
            route => route == SmiRoute::Kernel,
        };
        let events = if offered.is_empty() {
            EVENTS.iter().filter(|event| event.exists_on(&arch)).collect()
        } else {
            offered
        };
        let way = if use_kernel {
            Way::Kernel(pmus)
        } else {
            Way::Library(self.worker.clone(), Target { pci: gpu.pci, partition: 0 })
        };
        let status = RuntimeStatus::of(&gpu.directory);
        (!events.is_empty()).then_some(Links { events, way, status })
    }
}

impl Links {
    pub fn into_source(self, agent: AgentId) -> Box<dyn Source> {
        let (set, counters) = self.into_counters();
        Box::new(Meter::new(agent, set, counters))
    }

    /// The events are the first metrics of the set.
    pub fn into_counters(self) -> (Arc<CounterSet>, impl Counters) {
        let set = Arc::new(events::counter_set(&self.events));
        let counters: Box<dyn Counters> = match self.way {
            Way::Kernel(pmus) => Box::new(KernelCounters::new(pmus, self.events)),
            Way::Library(worker, target) => {
                let catalogue = set.catalogue.clone();
                Box::new(WorkerCounters { worker, target, catalogue, start_timeout: START_LIMIT })
            }
        };
        (set, WhileAwake { counters, status: self.status })
    }
}

/// Keeps counters, and the library that would wake it, away from a sleeping GPU.
struct WhileAwake {
    counters: Box<dyn Counters>,
    status: RuntimeStatus,
}

impl Counters for WhileAwake {
    fn start(&mut self, set: &[MetricIndex]) -> Result<(), Gap> {
        self.status.check_awake()?;
        self.counters.start(set)
    }

    fn read(&mut self) -> Result<PassTotals, Gap> {
        self.status.check_awake()?;
        self.counters.read()
    }

    fn stop(&mut self) {
        self.counters.stop();
    }

    fn release(&mut self) {
        self.counters.release();
    }

    fn free_slots(&mut self) -> Option<usize> {
        self.status.check_awake().ok()?;
        self.counters.free_slots()
    }

    fn start_timeout(&self) -> Duration {
        self.counters.start_timeout()
    }
}
