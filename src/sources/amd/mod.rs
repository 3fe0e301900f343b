//! AMD GPUs, as far as the kernel shows them without ROCm or root.

mod chips;
mod discovery;
mod gpu_metrics;
mod kfd;
mod sensors;
mod sleep;

use std::path::PathBuf;

pub use self::discovery::Gpu;
pub use self::sensors::sensor_metric;
pub use self::sleep::RuntimeStatus;

use self::chips::Names;
use self::sensors::GpuSensors;
use super::smi::Smi;
use super::{Device, Provider, Source, fingerprint};

pub struct AmdProvider {
    root: PathBuf,
    names: Names,
    smi: Smi,
}

impl AmdProvider {
    pub fn new(root: PathBuf, smi: Smi) -> Self {
        Self { root, names: Names::default(), smi }
    }

    fn device(&mut self, gpu: Gpu) -> Device {
        let links = self.smi.links_of(&self.root, &gpu);
        let has_table = gpu.directory.join("gpu_metrics").exists();
        Device {
            identities: gpu.identities(&mut self.names),
            fingerprint: fingerprint((&gpu, has_table, links.is_some())),
            open: Box::new(move |agents| {
                let sensors = GpuSensors::new(gpu, agents, links.is_some());
                let mut sources: Vec<Box<dyn Source>> = vec![Box::new(sensors)];
                sources.extend(links.map(|links| links.into_source(agents[0].id)));
                sources
            }),
        }
    }
}

impl Provider for AmdProvider {
    fn scan(&mut self) -> Vec<Device> {
        discovery::find_gpus(&self.root).into_iter().map(|gpu| self.device(gpu)).collect()
    }
}
