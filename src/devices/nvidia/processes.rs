//! The processes that NVML lists on each GPU.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};
use std::{io, iter};

use nvml_wrapper::Device;
use nvml_wrapper::enums::device::UsedGpuMemory;
use nvml_wrapper::error::NvmlError;

use super::{Failure, Gpu};
use crate::devices::processes::{ProcessInfoCache, Procfs};
use crate::devices::sleep::RuntimeStatus;
use crate::model::{Gap, GapKind, Process, Processes, Usage, usage};
use crate::sampler::{GpuKey, Latest, ProcessScanner};

const CONTROL_DEVICE: &str = "dev/nvidiactl";
/// NVML samples each process about this often.
const SAMPLE_PERIOD: Duration = Duration::from_secs(1);

/// Shared by a GPU's sensors and the process scanner, so that both let an idle GPU fall asleep.
#[derive(Default)]
pub struct Activity {
    pub is_paused: AtomicBool,
    pub has_processes: AtomicBool,
}

pub struct NvmlProcessScanner {
    root: PathBuf,
    gpus: Latest<Gpu>,
    procfs: Option<Procfs>,
    infos: ProcessInfoCache,
}

impl NvmlProcessScanner {
    pub fn new(root: PathBuf, gpus: Latest<Gpu>) -> Self {
        Self { root, gpus, procfs: None, infos: ProcessInfoCache::default() }
    }

    /// The processes on the GPU, or on each of its MIG instances.
    fn scan_gpu(&mut self, gpu: &Gpu, now: Duration) -> Vec<(Option<u8>, Processes)> {
        let whole = gpu.handle.clone().map(|it| if gpu.is_split() { Vec::new() } else { vec![it] });
        let instances = gpu.instances().into_iter().map(|it| (Some(it.id), Ok(it.devices)));
        // A GPU that has processes is never asleep or paused, and asking NVML would wake it.
        let is_resting = RuntimeStatus::of(&gpu.directory).check_awake().is_err()
            || gpu.activity.is_paused.load(Ordering::Relaxed);
        let mut found = Vec::new();
        for (partition, devices) in iter::once((None, whole)).chain(instances) {
            let devices = if is_resting { Ok(Vec::new()) } else { devices };
            let mut processes = Processes::default();
            let listed = devices.and_then(|devices| {
                for device in devices {
                    processes.list.extend(self.list(&device, now)?);
                }
                Ok(())
            });
            processes.gap = listed.err().map(Gap::from);
            found.push((partition, processes));
        }
        let has_processes = found.iter().any(|(_, processes)| !processes.list.is_empty());
        gpu.activity.has_processes.store(has_processes, Ordering::Relaxed);
        found
    }

    fn list(&mut self, device: &Device, now: Duration) -> Result<Vec<Process>, Failure> {
        let memory = memory_by_pid(device)?;
        if memory.is_empty() {
            return Ok(Vec::new());
        }
        let busy = busy_percent_by_pid(device).map_err(Gap::from);
        let procfs = self.procfs.get_or_insert_with(|| Procfs::under(&self.root));
        let processes = memory.into_iter().map(|(pid, bytes)| {
            let info = self.infos.get(pid, now, || procfs.describe_client(pid, CONTROL_DEVICE));
            let busy = busy.as_ref().map(|by_pid| by_pid.get(&pid).copied().unwrap_or(0.0));
            let busy = usage(Usage::Compute, busy.map_err(Gap::clone));
            Process { info, readings: vec![usage(Usage::Vram, bytes), busy] }
        });
        Ok(processes.collect())
    }
}

impl ProcessScanner for NvmlProcessScanner {
    fn scan(&mut self, now: Duration) -> io::Result<Vec<(GpuKey, Processes)>> {
        let mut found = Vec::new();
        for gpu in self.gpus.get().iter() {
            let Some(pci) = gpu.identity.pci else { continue };
            let of_gpu = self.scan_gpu(gpu, now).into_iter();
            found.extend(of_gpu.map(|(partition, processes)| ((pci, partition), processes)));
        }
        self.infos.evict_unused();
        Ok(found)
    }

    fn reset(&mut self) {
        *self = Self::new(self.root.clone(), self.gpus.clone());
    }
}

/// A process that both computes and draws is in both of NVML's lists, with the same memory.
pub fn memory_by_pid(gpu: &Device) -> Result<BTreeMap<u32, Result<f64, Gap>>, NvmlError> {
    let compute = gpu.running_compute_processes()?;
    let graphics = gpu.running_graphics_processes().unwrap_or_default();
    let memory = graphics.into_iter().chain(compute).map(|info| match info.used_gpu_memory {
        UsedGpuMemory::Used(bytes) => (info.pid, Ok(bytes as f64)),
        UsedGpuMemory::Unavailable => (info.pid, Err(GapKind::Unsupported.into())),
    });
    Ok(memory.collect())
}

/// From each process's latest sample. One that ran nothing has no sample.
fn busy_percent_by_pid(gpu: &Device) -> Result<HashMap<u32, f64>, Failure> {
    let since = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(SAMPLE_PERIOD);
    let mut samples = match gpu.process_utilization_stats(since.as_micros() as u64) {
        Err(NvmlError::NotFound) => Vec::new(),
        samples => samples?,
    };
    samples.sort_by_key(|sample| sample.timestamp);
    Ok(samples.into_iter().map(|sample| (sample.pid, f64::from(sample.sm_util.min(100)))).collect())
}
