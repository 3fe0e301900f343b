//! The processes that NVML lists on each GPU.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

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

    fn list(&mut self, gpu: &Gpu, now: Duration) -> Result<Vec<Process>, Failure> {
        // A GPU that has processes is never asleep or paused, and asking NVML would wake it.
        let is_asleep = RuntimeStatus::of(&gpu.directory).check_awake().is_err();
        if is_asleep || gpu.activity.is_paused.load(Ordering::Relaxed) {
            return Ok(Vec::new());
        }
        let handle = gpu.handle.clone()?;
        let memory = memory_by_pid(&handle)?;
        gpu.activity.has_processes.store(!memory.is_empty(), Ordering::Relaxed);
        if memory.is_empty() {
            return Ok(Vec::new());
        }
        let busy = busy_percent_by_pid(&handle).map_err(Gap::from);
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
            let processes = match self.list(gpu, now) {
                Ok(list) => Processes { list, gap: None },
                Err(failure) => Processes { list: Vec::new(), gap: Some(failure.into()) },
            };
            found.extend(gpu.identity.pci.map(|pci| ((pci, None), processes)));
        }
        self.infos.evict_unused();
        Ok(found)
    }

    fn reset(&mut self) {
        *self = Self::new(self.root.clone(), self.gpus.clone());
    }
}

/// A process that both computes and draws is in both of NVML's lists, with the same memory.
fn memory_by_pid(gpu: &Device) -> Result<BTreeMap<u32, Result<f64, Gap>>, NvmlError> {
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
