//! NVIDIA GPUs: sensors and GPM through NVML, and on request CUPTI's PM sampling in a worker.

pub mod cupti;
pub mod doctor;
mod figures;
mod gpm;
mod links;
mod processes;
mod sensors;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use nvml_wrapper::enum_wrappers::device::Clock;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device as Handle, Nvml};

use self::cupti::{CuptiOffer, Listings};
use self::processes::{Clients, Presence};
use self::sensors::NvmlSensors;
use super::sleep::RuntimeStatus;
use crate::model::display::printable;
use crate::model::{Gap, GapKind, Identity, PciAddress, Peer, Topology, Vendor};
use crate::os::sysfs::{names, numa_node};
use crate::sampler::counters::OnDemand;
use crate::sampler::{Device, Latest, ProcessScanner, Provider, Source};

/// One GPU. Without NVML only its address is known, and the handle says why.
#[derive(Clone)]
pub struct Gpu {
    pub identity: Identity,
    pub directory: PathBuf,
    handle: Result<Arc<Handle<'static>>, Gap>,
    memory_peak: Option<f64>,
    far_ends: Vec<Peer>,
    presence: Arc<Presence>,
}

impl Gpu {
    fn unreachable(pci: PciAddress, directory: PathBuf, why: Gap) -> Self {
        let identity = Identity {
            name: "NVIDIA GPU".into(),
            vendor: Some(Vendor::Nvidia),
            pci: Some(pci),
            ..Identity::default()
        };
        Self {
            identity,
            directory,
            handle: Err(why),
            memory_peak: None,
            far_ends: Vec::new(),
            presence: Arc::default(),
        }
    }

    pub fn check_gpm(&self) -> Result<(), Gap> {
        gpm::check_support(self.handle.as_ref().map_err(Gap::clone)?)
    }
}

pub struct NvidiaProvider {
    root: PathBuf,
    /// What NVML lists, once it has been asked.
    listed: Option<Result<Vec<Gpu>, Gap>>,
    listings: Listings,
    found: Latest<Gpu>,
}

/// Started once, and never shut down: a thread may be stuck in it.
pub fn nvml() -> Result<&'static Nvml, Gap> {
    static NVML: OnceLock<Result<Nvml, Gap>> = OnceLock::new();
    NVML.get_or_init(|| Nvml::init().map_err(gap_for)).as_ref().map_err(Gap::clone)
}

impl NvidiaProvider {
    pub fn new(root: PathBuf) -> Self {
        Self { root, listed: None, listings: Listings::default(), found: Latest::default() }
    }

    pub fn gpus(&mut self) -> Vec<Gpu> {
        let bound: Vec<PciAddress> = names(&self.root.join("sys/bus/pci/drivers/nvidia"))
            .iter()
            .flat_map(|n| n.parse())
            .collect();
        // NVML speaks of the running machine, which another tree describes only if it has the driver too.
        if self.root != Path::new("/") && bound.is_empty() {
            return Vec::new();
        }
        let directory = |pci: PciAddress| self.root.join(format!("sys/bus/pci/devices/{pci}"));
        // Starting NVML wakes every GPU, so it waits for one to wake by itself.
        let asleep =
            bound.iter().map(|&pci| RuntimeStatus::of(&directory(pci)).check_awake().err());
        let listed = match asleep.collect::<Option<Vec<_>>>().and_then(|mut gaps| gaps.pop()) {
            Some(gap) if self.listed.is_none() => Err(gap),
            _ => self.listed.get_or_insert_with(|| list(&bound, directory)).clone(),
        };
        listed.unwrap_or_else(|gap| {
            bound.iter().map(|&pci| Gpu::unreachable(pci, directory(pci), gap.clone())).collect()
        })
    }
}

impl Provider for NvidiaProvider {
    fn scan(&mut self) -> Vec<Device> {
        let gpus = self.gpus();
        self.found.set(gpus.clone());
        let addresses: Vec<_> = gpus.iter().filter_map(|gpu| gpu.identity.pci).collect();
        let device = |gpu: Gpu| {
            let listings = self.listings.clone();
            let peers =
                gpu.far_ends.iter().filter(|end| addresses.contains(&end.pci)).cloned().collect();
            Device {
                identities: vec![gpu.identity.clone()],
                fingerprint: crate::sampler::fingerprint(
                    gpu.handle.as_ref().err().map(|gap| gap.kind.name()),
                ),
                topology: Some(Topology {
                    hive: None,
                    numa_node: numa_node(&gpu.directory),
                    peers,
                }),
                open: Box::new(move |agents, _| {
                    let (id, offer) = (agents[0].id, CuptiOffer::new(&gpu, listings));
                    let mut sources: Vec<Box<dyn Source>> =
                        vec![Box::new(NvmlSensors::new(id, gpu))];
                    sources.extend(
                        offer.map(|offer| Box::new(OnDemand::new(id, offer)) as Box<dyn Source>),
                    );
                    sources
                }),
            }
        };
        gpus.into_iter().map(device).collect()
    }

    fn process_scanner(&mut self) -> Option<Box<dyn ProcessScanner>> {
        Some(Box::new(Clients::new(self.root.clone(), self.found.clone())))
    }
}

fn list(bound: &[PciAddress], directory: impl Fn(PciAddress) -> PathBuf) -> Result<Vec<Gpu>, Gap> {
    let (nvml, mut failure) = (nvml()?, None);
    let gpu = |index| {
        let found = nvml.device_by_index(index).and_then(|handle| Ok((handle.pci_info()?, handle)));
        let (info, handle) = found.map_err(|error| failure = Some(gap_for(error))).ok()?;
        let pci = info.bus_id.parse().ok()?;
        let identity = Identity {
            vendor: Some(Vendor::Nvidia),
            name: handle.name().map_or("NVIDIA GPU".into(), |name| printable(&name).into()),
            arch: handle
                .cuda_compute_capability()
                .ok()
                .map(|cc| format!("sm_{}{}", cc.major, cc.minor)),
            pci: Some(pci),
            uuid: handle.uuid().ok().map(|uuid| printable(&uuid).into()),
            ..Identity::default()
        };
        // Data moves on both edges of the clock.
        let bus = handle.memory_bus_width().ok().zip(handle.max_clock_info(Clock::Memory).ok());
        let memory_peak =
            bus.map(|(bits, megahertz)| f64::from(bits) / 8.0 * f64::from(megahertz) * 2e6);
        let (far_ends, handle) = (links::far_ends(&handle), Ok(Arc::new(handle)));
        Some((
            pci,
            Gpu {
                identity,
                directory: directory(pci),
                handle,
                memory_peak,
                far_ends,
                presence: Arc::default(),
            },
        ))
    };
    let mut gpus: BTreeMap<_, _> =
        (0..nvml.device_count().map_err(gap_for)?).filter_map(gpu).collect();
    // A GPU that does not answer keeps its place. Without a failure, the rest are hidden on purpose.
    if let Some(gap) = failure {
        for &pci in bound {
            gpus.entry(pci).or_insert_with(|| Gpu::unreachable(pci, directory(pci), gap.clone()));
        }
    }
    Ok(gpus.into_values().collect())
}

fn gap_for(error: NvmlError) -> Gap {
    match error {
        NvmlError::NotSupported | NvmlError::FailedToLoadSymbol(_) | NvmlError::FunctionNotFound => GapKind::Unsupported.into(),
        NvmlError::LibloadingError(_) => GapKind::Unsupported
            .because("libnvidia-ml.so.1 was not found; install the driver's utilities, or run the container with `--gpus all`"),
        NvmlError::DriverNotLoaded => GapKind::Unsupported.because("NVIDIA's driver is not loaded; run `sudo modprobe nvidia`"),
        NvmlError::NoPermission => GapKind::Denied.because("NVML refuses this user; check the permissions of /dev/nvidia*"),
        NvmlError::GpuLost => lost(),
        other => GapKind::Error.because(format!("NVML failed: {other}")),
    }
}

fn lost() -> Gap {
    GapKind::Error.because("the GPU has fallen off the bus")
}
