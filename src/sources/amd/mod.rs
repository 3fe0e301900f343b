//! AMD GPUs, as far as the kernel shows them without ROCm or root.

mod chips;
mod discovery;
mod gpu_metrics;
mod grbm;
mod kfd;
mod sensors;

use std::path::PathBuf;

pub use self::chips::is_among;
pub use self::discovery::{Gpu, find_gpus};
pub use self::kfd::{check_device_file, runtime_failure};
pub use self::sensors::sensor_metric;

use self::chips::Names;
use self::grbm::Grbm;
use self::sensors::GpuSensors;
use super::pmc::Fleet;
use super::smi::Smi;
use super::{Device, Provider, Source, fingerprint};

pub struct AmdProvider {
    root: PathBuf,
    names: Names,
    smi: Smi,
    fleet: Fleet,
}

impl AmdProvider {
    pub fn new(root: PathBuf, smi: Smi) -> Self {
        Self { root, names: Names::default(), smi, fleet: Fleet::new() }
    }

    fn device(&mut self, gpu: Gpu) -> Device {
        let links = self.smi.links_of(&self.root, &gpu);
        let has_table = gpu.directory.join("gpu_metrics").exists();
        let (root, fleet) = (self.root.clone(), self.fleet.clone());
        Device {
            identities: gpu.identities(&mut self.names),
            fingerprint: fingerprint((&gpu, has_table, links.is_some())),
            open: Box::new(move |agents, watched| {
                let grbm = Grbm::new(&root, &gpu, agents[0].id);
                let counters = fleet.sources(&gpu, watched);
                let sensors = GpuSensors::new(gpu, agents, links.is_some());
                let mut sources: Vec<Box<dyn Source>> = vec![Box::new(sensors)];
                sources.extend(links.map(|links| links.into_source(agents[0].id)));
                sources.extend(counters);
                sources.extend(grbm.map(|grbm| Box::new(grbm) as Box<dyn Source>));
                sources
            }),
        }
    }
}

impl Provider for AmdProvider {
    fn scan(&mut self) -> Vec<Device> {
        find_gpus(&self.root).into_iter().map(|gpu| self.device(gpu)).collect()
    }
}
