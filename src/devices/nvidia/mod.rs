//! NVIDIA GPUs: sensors and GPM through NVML, and on request CUPTI's PM sampling in a worker.

pub mod cupti;
mod discovery;
pub mod doctor;
mod failure;
mod flops;
mod gpm;
mod links;
mod means;
mod memory;
mod mig;
mod plausible;
mod processes;
mod sensors;
mod spec;
mod window;
mod xid;

use std::path::{Path, PathBuf};
use std::{io, iter};

use self::cupti::{CuptiBackend, Listings};
use self::discovery::{Gpu, device_directory, list_gpus, nvml, working};
use self::failure::Failure;
use self::mig::InstanceSensors;
use self::processes::NvmlProcessScanner;
use self::sensors::NvmlSensors;
use self::xid::XidEvents;
use super::processes::WithHostSide;
use super::sleep::RuntimeStatus;
use crate::model::{Gap, PciAddress, Peer, Topology};
use crate::os::sysfs::{list, numa_node};
use crate::sampler::counters::OnDemand;
use crate::sampler::{Device, Latest, ProcessScanner, Provider, Source, fingerprint};

const DRIVER: &str = "sys/bus/pci/drivers/nvidia";
/// The only sign of the driver in a container without sysfs.
const CONTROL_DEVICE: &str = "/dev/nvidiactl";
/// CUDA opens it, and a mere monitor does not.
const CUDA_DEVICE: &str = "dev/nvidia-uvm";

#[derive(Default)]
pub struct NvidiaProvider {
    root: PathBuf,
    gpus: Vec<Gpu>,
    /// The driver's devices when NVML was last asked.
    bound: Option<Vec<PciAddress>>,
    /// Whether NVML answered then.
    is_listed: bool,
    listings: Listings,
    latest: Latest<Gpu>,
}

impl NvidiaProvider {
    pub fn new(root: PathBuf) -> Self {
        Self { root, ..Self::default() }
    }

    pub fn gpus(&mut self) -> io::Result<Vec<Gpu>> {
        let mut bound: Vec<PciAddress> = list(&self.root.join(DRIVER), |name| name.parse().ok())?;
        bound.sort_unstable();
        // NVML knows only the running machine, so under another root it needs a sign of the driver.
        if self.root != Path::new("/") && bound.is_empty() {
            return Ok(Vec::new());
        }
        if self.is_listing_due(&bound) {
            // Starting NVML wakes every GPU, so wait until something else has woken one.
            let awake = self.check_any_awake(&bound).map_err(Failure::from);
            let listed = awake.and_then(|()| list_gpus(&self.root, &bound, &self.gpus));
            self.is_listed = listed.is_ok();
            self.gpus = listed.unwrap_or_else(|failure| self.unlisted(&bound, &failure));
            self.bound = Some(bound);
        }
        Ok(self.gpus.clone())
    }

    /// NVML is asked at first, when the driver's devices change, and for as long as it fails.
    fn is_listing_due(&self, bound: &[PciAddress]) -> bool {
        self.bound.as_deref() != Some(bound)
            || self.gpus.iter().any(|gpu| gpu.handle.is_err())
            || (!self.is_listed && Path::new(CONTROL_DEVICE).exists())
    }

    /// A GPU that has a handle keeps it.
    fn unlisted(&self, bound: &[PciAddress], failure: &Failure) -> Vec<Gpu> {
        let without_handle = |pci| Gpu::new(&self.root, pci, Err(failure.clone()));
        bound
            .iter()
            .map(|&pci| working(&self.gpus, pci).unwrap_or_else(|| without_handle(pci)))
            .collect()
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
        let instances = gpu.instances();
        let of_instances = instances.iter().map(|instance| instance.identity.clone());
        Device {
            identities: iter::once(gpu.identity.clone()).chain(of_instances).collect(),
            fingerprint: fingerprint((gap.map(|gap| gap.to_string()), gpu.is_split())),
            topology: Some(Topology { hive: None, numa_node: numa_node(&gpu.directory), peers }),
            open: Box::new(move |agents, _| {
                let id = agents[0].id;
                let counters = CuptiBackend::new(&gpu, listings);
                let mut sources: Vec<Box<dyn Source>> = vec![
                    Box::new(NvmlSensors::new(id, gpu.clone())),
                    Box::new(XidEvents::new(id, gpu.clone())),
                ];
                for (agent, instance) in agents[1..].iter().zip(instances) {
                    sources.push(Box::new(InstanceSensors::new(agent.id, gpu.clone(), instance)));
                }
                if let Some(counters) = counters {
                    sources.push(Box::new(OnDemand::new(id, counters)));
                }
                sources
            }),
        }
    }
}

impl Provider for NvidiaProvider {
    fn scan(&mut self) -> io::Result<Vec<Device>> {
        let gpus = self.gpus()?;
        self.latest.set(gpus.clone());
        Ok(gpus.iter().map(|gpu| self.device(gpu.clone(), &gpus)).collect())
    }

    fn process_scanner(&mut self) -> Option<Box<dyn ProcessScanner>> {
        let scanner = NvmlProcessScanner::new(self.root.clone(), self.latest.clone());
        Some(Box::new(WithHostSide::new(scanner, self.root.clone(), CUDA_DEVICE)))
    }
}
