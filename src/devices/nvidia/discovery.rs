//! Starts NVML and lists its GPUs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use nvml_wrapper::enum_wrappers::device::Clock;
use nvml_wrapper::{Device, Nvml};
use parking_lot::Mutex;

use super::failure::Failure;
use super::flops::Capacity;
use super::memory::Memory;
use super::processes::Activity;
use super::{gpm, links, mig};
use crate::model::display::printable;
use crate::model::{Gap, Identity, PciAddress, Peer, Vendor};

/// Never shut down, since a thread may be stuck in a call.
static NVML: OnceLock<Nvml> = OnceLock::new();

/// Starts NVML, unless that has succeeded before.
pub fn nvml() -> Result<&'static Nvml, Failure> {
    if let Some(nvml) = NVML.get() {
        return Ok(nvml);
    }
    let nvml = Nvml::init()?;
    tracing::info!(driver = nvml.sys_driver_version().ok(), "started NVML");
    Ok(NVML.get_or_init(|| nvml))
}

#[derive(Clone)]
pub struct Gpu {
    pub identity: Identity,
    /// The PCI device's directory in sysfs.
    pub directory: PathBuf,
    pub handle: Result<Arc<Device<'static>>, Failure>,
    /// In bytes per second.
    pub memory_peak: Option<f64>,
    pub flops: Result<Capacity, Failure>,
    pub link_peers: Vec<Peer>,
    pub memory: Memory,
    pub activity: Arc<Activity>,
    /// `None` unless MIG is on. The sensors keep it up to date, so that no scan waits for NVML.
    instances: Arc<Mutex<Option<Vec<mig::Instance>>>>,
}

impl Gpu {
    /// Without a handle, only its address is known.
    pub fn new(root: &Path, pci: PciAddress, handle: Result<Device<'static>, Failure>) -> Self {
        let device = handle.as_ref().ok();
        let name = device.and_then(|device| device.name().ok());
        let uuid = device.and_then(|device| device.uuid().ok());
        let capability = device.and_then(|device| device.cuda_compute_capability().ok());
        let arch = capability.map(|version| format!("sm_{}{}", version.major, version.minor));
        let flops = handle.as_ref().map_err(Failure::clone);
        let flops = flops.and_then(|device| Capacity::of(device, arch.as_deref()));
        let memory = device.map_or(Memory::Discrete, |it| Memory::of(root, it, arch.as_deref()));
        let gpu = Self {
            identity: Identity {
                name: printable(name.as_deref().unwrap_or("NVIDIA GPU")).into(),
                vendor: Some(Vendor::Nvidia),
                arch,
                pci: Some(pci),
                uuid: uuid.map(|uuid| printable(&uuid).into()),
                integrated: matches!(memory, Memory::System(_)),
                ..Identity::default()
            },
            directory: device_directory(root, pci),
            memory_peak: device.and_then(memory_peak),
            flops,
            link_peers: device.map(links::peers).unwrap_or_default(),
            handle: handle.map(Arc::new),
            memory,
            activity: Arc::default(),
            instances: Arc::default(),
        };
        gpu.list_instances();
        gpu
    }

    /// A listing that fails leaves the one before.
    pub fn list_instances(&self) {
        if let Ok(handle) = &self.handle
            && let Ok(instances) = mig::instances(handle, &self.identity)
        {
            *self.instances.lock() = instances;
        }
    }

    pub fn instances(&self) -> Vec<mig::Instance> {
        self.instances.lock().clone().unwrap_or_default()
    }

    pub fn is_split(&self) -> bool {
        self.instances.lock().is_some()
    }

    pub fn check_gpm(&self) -> Result<(), Gap> {
        gpm::check_support(&*self.handle.clone()?)
    }
}

/// Data moves on both edges of the clock.
fn memory_peak(device: &Device) -> Option<f64> {
    let bytes = f64::from(device.memory_bus_width().ok()?) / 8.0;
    Some(bytes * f64::from(device.max_clock_info(Clock::Memory).ok()?) * 2e6)
}

pub fn device_directory(root: &Path, pci: PciAddress) -> PathBuf {
    root.join(format!("sys/bus/pci/devices/{pci}"))
}

pub fn working(gpus: &[Gpu], pci: PciAddress) -> Option<Gpu> {
    gpus.iter().find(|gpu| gpu.identity.pci == Some(pci) && gpu.handle.is_ok()).cloned()
}

/// In order of address. `bound` are the devices that sysfs shows as bound to the driver.
/// Those that are `known` and work are kept, since their sources share state with them.
pub fn list_gpus(root: &Path, bound: &[PciAddress], known: &[Gpu]) -> Result<Vec<Gpu>, Failure> {
    let nvml = nvml()?;
    let mut gpus = BTreeMap::new();
    let mut failure = None;
    for index in 0..nvml.device_count()? {
        match nvml.device_by_index(index).and_then(|handle| Ok((handle.pci_info()?, handle))) {
            Ok((info, handle)) => {
                let Ok(pci) = info.bus_id.parse() else { continue };
                gpus.insert(
                    pci,
                    working(known, pci).unwrap_or_else(|| Gpu::new(root, pci, Ok(handle))),
                );
            }
            Err(error) => failure = Some(Failure::from(error)),
        }
    }
    // A GPU that fails is still listed. If none failed, the missing ones are hidden on purpose.
    if let Some(failure) = failure {
        for &pci in bound {
            let failed = || Gpu::new(root, pci, Err(failure.clone()));
            gpus.entry(pci).or_insert_with(|| working(known, pci).unwrap_or_else(failed));
        }
    }
    Ok(gpus.into_values().collect())
}
