//! NVIDIA GPUs: sensors and GPM through NVML, and on request CUPTI's PM sampling in a worker.

pub mod cupti;
mod discovery;
pub mod doctor;
mod failure;
mod flops;
mod gpm;
mod links;
mod means;
mod plausible;
mod processes;
mod sensors;
mod spec;
mod window;

use std::path::{Path, PathBuf};

use self::cupti::{CuptiBackend, Listings};
use self::discovery::{Gpu, device_directory, list_gpus, nvml};
use self::failure::Failure;
use self::processes::NvmlProcessScanner;
use self::sensors::NvmlSensors;
use super::sleep::RuntimeStatus;
use crate::model::{Gap, PciAddress, Peer, Topology};
use crate::os::sysfs::{names, numa_node};
use crate::sampler::counters::OnDemand;
use crate::sampler::{Device, Latest, ProcessScanner, Provider, Source, fingerprint};

#[derive(Default)]
pub struct NvidiaProvider {
    root: PathBuf,
    /// NVML is asked only once.
    listed: Option<Result<Vec<Gpu>, Failure>>,
    listings: Listings,
    latest: Latest<Gpu>,
}

impl NvidiaProvider {
    pub fn new(root: PathBuf) -> Self {
        Self { root, ..Self::default() }
    }

    pub fn gpus(&mut self) -> Vec<Gpu> {
        let entries = names(&self.root.join("sys/bus/pci/drivers/nvidia"));
        let bound: Vec<PciAddress> = entries.iter().flat_map(|name| name.parse()).collect();
        // NVML knows only the running machine, so under another root it needs a sign of the driver.
        if self.root != Path::new("/") && bound.is_empty() {
            return Vec::new();
        }
        // Starting NVML wakes every GPU, so wait until something else has woken one.
        let listed = if self.listed.is_none()
            && let Err(gap) = self.check_any_awake(&bound)
        {
            Err(gap.into())
        } else {
            self.listed.get_or_insert_with(|| list_gpus(&self.root, &bound)).clone()
        };
        listed.unwrap_or_else(|failure| {
            bound.iter().map(|&pci| Gpu::new(&self.root, pci, Err(failure.clone()))).collect()
        })
    }

    /// Passes if there are none, as in a container that has GPUs and no sysfs.
    fn check_any_awake(&self, gpus: &[PciAddress]) -> Result<(), Gap> {
        let check = |&pci| RuntimeStatus::of(&device_directory(&self.root, pci)).check_awake();
        gpus.iter().map(check).reduce(Result::or).unwrap_or(Ok(()))
    }

    fn device(&self, gpu: Gpu, all: &[Gpu]) -> Device {
        let is_gpu = |peer: &&Peer| all.iter().any(|gpu| gpu.identity.pci == Some(peer.pci));
        let peers = gpu.link_peers.iter().filter(is_gpu).cloned().collect();
        let gap = gpu.handle.clone().err().map(Gap::from);
        let listings = self.listings.clone();
        Device {
            identities: vec![gpu.identity.clone()],
            fingerprint: fingerprint(gap.map(|gap| gap.kind.name())),
            topology: Some(Topology { hive: None, numa_node: numa_node(&gpu.directory), peers }),
            open: Box::new(move |agents, _| {
                let id = agents[0].id;
                let counters = CuptiBackend::new(&gpu, listings);
                let mut sources: Vec<Box<dyn Source>> = vec![Box::new(NvmlSensors::new(id, gpu))];
                if let Some(counters) = counters {
                    sources.push(Box::new(OnDemand::new(id, counters)));
                }
                sources
            }),
        }
    }
}

impl Provider for NvidiaProvider {
    fn scan(&mut self) -> Vec<Device> {
        let gpus = self.gpus();
        self.latest.set(gpus.clone());
        gpus.iter().map(|gpu| self.device(gpu.clone(), &gpus)).collect()
    }

    fn process_scanner(&mut self) -> Option<Box<dyn ProcessScanner>> {
        Some(Box::new(NvmlProcessScanner::new(self.root.clone(), self.latest.clone())))
    }
}
