//! AMD GPUs: what the kernel shows without ROCm or root, and on request counters through ROCm.

pub mod bundle;
mod chips;
mod clients;
mod discovery;
pub mod doctor;
pub mod events;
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

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

pub use self::chips::arch_matches;
use self::clients::{AmdProcessScanner, DriverIds, KFD_DEVICE};
pub use self::discovery::{Gpu, find_gpus};
#[cfg(any(test, feature = "internals"))]
pub use self::events::EventLines;
use self::events::{DriverEvents, EventWorker};
use self::grbm::GrbmSource;
use self::inventory::{Entry, Inventory};
pub use self::kfd::{check_device_file, runtime_failure};
use self::rocprofiler::SharedWorker;
use self::sensors::GpuSensors;
use self::xgmi::Smi;
use super::processes::WithHostSide;
use crate::sampler::{Device, Latest, ProcessScanner, Provider, Source, fingerprint};

pub struct AmdProvider {
    root: PathBuf,
    inventory: Inventory,
    smi: Smi,
    counter_worker: Arc<SharedWorker>,
    event_worker: EventWorker,
    driver_ids: Latest<DriverIds>,
}

impl AmdProvider {
    pub fn new(root: PathBuf, smi: Smi) -> Self {
        Self {
            inventory: Inventory::default(),
            smi,
            counter_worker: SharedWorker::new(),
            event_worker: events::worker(&root),
            driver_ids: Latest::default(),
            root,
        }
    }

    fn device(&self, Entry { gpu, identities, topology, .. }: Entry) -> Device {
        let links = self.smi.links_of(&self.root, &gpu);
        let has_gpu_metrics = gpu.directory.join("gpu_metrics").exists();
        let root = self.root.clone();
        let counter_worker = self.counter_worker.clone();
        let event_worker = self.event_worker.clone();
        Device {
            identities,
            fingerprint: fingerprint((&gpu, has_gpu_metrics, links.is_some())),
            topology: Some(topology),
            open: Box::new(move |agents, watched| {
                if gpu.fault.is_some() {
                    return vec![Box::new(GpuSensors::new(gpu, agents, false))];
                }
                let grbm = GrbmSource::new(&root, &gpu, agents[0].id);
                let counters = counter_worker.sources(&gpu, watched);
                let events = DriverEvents::new(event_worker, &gpu, watched);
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
    fn scan(&mut self) -> io::Result<Vec<Device>> {
        let entries = self.inventory.current(&self.root)?.to_vec();
        self.driver_ids.set(entries.iter().flat_map(|entry| entry.driver_ids.clone()));
        Ok(entries.into_iter().map(|entry| self.device(entry)).collect())
    }

    fn process_scanner(&mut self) -> Option<Box<dyn ProcessScanner>> {
        let scanner = AmdProcessScanner::new(self.root.clone(), self.driver_ids.clone());
        Some(Box::new(WithHostSide::new(scanner, self.root.clone(), KFD_DEVICE)))
    }
}
