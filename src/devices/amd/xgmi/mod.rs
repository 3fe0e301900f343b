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

use self::events::{EVENTS, LinkEvent};
use self::kernel::{KernelCounters, Pmus};
pub use self::library::load;
use super::Gpu;
use crate::devices::sleep::RuntimeStatus;
use crate::model::AgentId;
use crate::sampler::Source;
use crate::sampler::counters::{CounterSet, Guarded, Meter};
use crate::sampler::worker::{CounterWorker, Launch, Target, Worker, WorkerCounters};

pub const SERVICE: &str = "smi";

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
    pub worker: CounterWorker,
}

/// The event groups of one GPU, not yet started.
pub struct Links {
    events: Vec<&'static LinkEvent>,
    access: Access,
    status: RuntimeStatus,
}

enum Access {
    Kernel(Pmus),
    Library(CounterWorker, Target),
}

impl Smi {
    pub fn new(route: SmiRoute) -> Self {
        let worker = Worker::new(Launch {
            title: "the SMI library",
            arguments: vec![SERVICE.into()],
            // Otherwise it takes a lock that every SMI program on the machine shares.
            environment: vec![
                ("RSMI_MUTEX_THREAD_ONLY", Some("1".into())),
                ("AMDSMI_MUTEX_CROSS_PROCESS", None),
            ],
            // Longer than the 5 s for which the library waits on its own lock.
            start_timeout: Duration::from_secs(8),
            call_timeout: Duration::from_secs(2),
        });
        Self { route, worker }
    }

    /// `None` for a chip without event groups, on which no library is ever loaded.
    pub fn links_of(&self, root: &Path, gpu: &Gpu) -> Option<Links> {
        let pmus = Pmus::of(root, gpu);
        let mut events = pmus.events();
        let access = match self.route {
            SmiRoute::Kernel => Access::Kernel(pmus),
            SmiRoute::Auto if !events.is_empty() => Access::Kernel(pmus),
            _ => Access::Library(self.worker.clone(), Target::whole(gpu.pci)),
        };
        if events.is_empty() {
            let arch = gpu.arch()?;
            events.extend(EVENTS.iter().filter(|event| event.exists_on(&arch)));
        }
        let status = RuntimeStatus::of(&gpu.directory);
        (!events.is_empty()).then_some(Links { events, access, status })
    }
}

impl Links {
    pub fn into_source(self, agent: AgentId) -> Box<dyn Source> {
        let (set, counters) = self.into_counters();
        Box::new(Meter::new(agent, set, counters))
    }

    /// The events are the first metrics of the set.
    fn into_counters(mut self) -> (Arc<CounterSet>, Guarded) {
        let set = Arc::new(events::counter_set(&self.events));
        let check_awake = move || self.status.check_awake();
        let counters = match self.access {
            Access::Kernel(pmus) => {
                Guarded::new(KernelCounters::new(pmus, self.events), check_awake)
            }
            Access::Library(worker, target) => {
                let counters = WorkerCounters::new(worker, target, set.catalogue.clone());
                Guarded::new(counters, check_awake)
            }
        };
        (set, counters)
    }
}
