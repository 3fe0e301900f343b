//! AMD GPUs, as far as the kernel shows them without ROCm or root.

mod chips;
mod clients;
mod discovery;
pub mod doctor;
mod events;
mod gpu_metrics;
mod grbm;
pub mod hsa;
mod inventory;
mod kfd;
pub mod profile;
mod rocm;
pub mod rocprofiler;
pub mod selftest;
mod sensors;
mod topology;
pub mod xgmi;

use std::path::PathBuf;

pub use self::chips::is_among;
use self::clients::{Clients, Place, places};
pub use self::discovery::{Gpu, find_gpus};
#[cfg(any(test, feature = "internals"))]
pub use self::events::EventLines;
use self::events::Listener;
pub use self::events::{WORKER as EVENT_WORKER, load as load_event_stream};
use self::grbm::Grbm;
use self::inventory::{Entry, Inventory};
pub use self::kfd::{check_device_file, runtime_failure};
use self::rocprofiler::Fleet;
use self::sensors::GpuSensors;
use self::xgmi::Smi;
use crate::sampler::{Device, Latest, ProcessScanner, Provider, Source, fingerprint};

pub struct AmdProvider {
    root: PathBuf,
    inventory: Inventory,
    smi: Smi,
    fleet: Fleet,
    listener: Listener,
    places: Latest<Place>,
}

impl AmdProvider {
    pub fn new(root: PathBuf, smi: Smi) -> Self {
        let (listener, places) = (Listener::new(&root), Latest::default());
        Self { root, inventory: Inventory::default(), smi, fleet: Fleet::new(), listener, places }
    }

    fn device(&self, Entry { gpu, identities, topology }: Entry) -> Device {
        let links = self.smi.links_of(&self.root, &gpu);
        let has_table = gpu.directory.join("gpu_metrics").exists();
        let (root, fleet, listener) =
            (self.root.clone(), self.fleet.clone(), self.listener.clone());
        Device {
            identities,
            fingerprint: fingerprint((&gpu, has_table, links.is_some())),
            topology: Some(topology),
            open: Box::new(move |agents, watched| {
                let grbm = Grbm::new(&root, &gpu, agents[0].id);
                let counters = fleet.sources(&gpu, watched);
                let events = listener.source(&gpu, watched);
                let sensors = GpuSensors::new(gpu, agents, links.is_some());
                let mut sources: Vec<Box<dyn Source>> = vec![Box::new(sensors)];
                sources.extend(links.map(|links| links.into_source(agents[0].id)));
                sources.extend(counters);
                sources.extend(grbm.map(|grbm| Box::new(grbm) as Box<dyn Source>));
                sources.extend(events.map(|events| Box::new(events) as Box<dyn Source>));
                sources
            }),
        }
    }
}

impl Provider for AmdProvider {
    fn scan(&mut self) -> Vec<Device> {
        let entries = self.inventory.current(&self.root).to_vec();
        self.places.set(entries.iter().flat_map(|entry| places(&entry.gpu)));
        entries.into_iter().map(|entry| self.device(entry)).collect()
    }

    fn process_scanner(&mut self) -> Option<Box<dyn ProcessScanner>> {
        Some(Box::new(Clients::new(self.root.clone(), self.places.clone())))
    }
}
