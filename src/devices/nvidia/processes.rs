//! The processes that NVML lists.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use nvml_wrapper::Device;
use nvml_wrapper::enums::device::UsedGpuMemory;
use nvml_wrapper::error::NvmlError;

use super::{Gpu, gap_for};
use crate::devices::processes::{Described, Procfs};
use crate::devices::sleep::RuntimeStatus;
use crate::model::{Gap, GapKind, Process, Processes, Usage, usage};
use crate::sampler::{GpuKey, Latest, ProcessScanner};

const CONTROL: &str = "dev/nvidiactl";
/// NVML samples each process about this often.
const SAMPLE_AGE: Duration = Duration::from_secs(1);

/// What a GPU's sensors and the census tell each other, so that an idle GPU can fall asleep.
#[derive(Default)]
pub struct Presence {
    pub is_resting: AtomicBool,
    pub has_clients: AtomicBool,
}

pub struct Clients {
    root: PathBuf,
    gpus: Latest<Gpu>,
    procfs: Option<Procfs>,
    described: Described,
}

impl Clients {
    pub fn new(root: PathBuf, gpus: Latest<Gpu>) -> Self {
        Self { root, gpus, procfs: None, described: Described::default() }
    }

    fn list(&mut self, gpu: &Gpu, now: Duration) -> Result<Vec<Process>, Gap> {
        let is_asleep = RuntimeStatus::of(&gpu.directory).check_awake().is_err();
        // Neither happens while it has a client.
        if is_asleep || gpu.presence.is_resting.load(Ordering::Relaxed) {
            return Ok(Vec::new());
        }
        let handle = gpu.handle.clone()?;
        let memory = memory_by_pid(&handle)?;
        gpu.presence.has_clients.store(!memory.is_empty(), Ordering::Relaxed);
        let shares = if memory.is_empty() { Ok(HashMap::new()) } else { shares_by_pid(&handle) };
        let procfs = self.procfs.get_or_insert_with(|| Procfs::under(&self.root));
        let process = |(pid, bytes)| {
            let share = shares.as_ref().map(|of| of.get(&pid).copied().unwrap_or(0.0));
            Process {
                info: self.described.get(pid, now, || procfs.client(pid, CONTROL)),
                readings: vec![
                    usage(Usage::Vram, bytes),
                    usage(Usage::Compute, share.map_err(Gap::clone)),
                ],
            }
        };
        Ok(memory.into_iter().map(process).collect())
    }
}

impl ProcessScanner for Clients {
    fn scan(&mut self, now: Duration) -> Vec<(GpuKey, Processes)> {
        let gpus = self.gpus.get();
        let seats = gpus.iter().filter_map(|gpu| {
            let processes = match self.list(gpu, now) {
                Ok(list) => Processes { list, gap: None },
                Err(gap) => Processes { list: Vec::new(), gap: Some(gap) },
            };
            Some(((gpu.identity.pci?, None), processes))
        });
        let seats = seats.collect();
        self.described.sweep();
        seats
    }
}

/// A process that both computes and draws is in both lists, with the same memory.
fn memory_by_pid(gpu: &Device) -> Result<BTreeMap<u32, Result<f64, Gap>>, Gap> {
    let computing = gpu.running_compute_processes().map_err(gap_for)?;
    let all = gpu.running_graphics_processes().unwrap_or_default().into_iter().chain(computing);
    let memory = all.map(|info| match info.used_gpu_memory {
        UsedGpuMemory::Used(bytes) => (info.pid, Ok(bytes as f64)),
        UsedGpuMemory::Unavailable => (info.pid, Err(GapKind::Unsupported.into())),
    });
    Ok(memory.collect())
}

/// Each process's share of the time. One that ran nothing has no sample.
fn shares_by_pid(gpu: &Device) -> Result<HashMap<u32, f64>, Gap> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let mut samples =
        match gpu.process_utilization_stats(now.saturating_sub(SAMPLE_AGE).as_micros() as u64) {
            Err(NvmlError::NotFound) => Vec::new(),
            other => other.map_err(gap_for)?,
        };
    samples.sort_by_key(|sample| sample.timestamp);
    Ok(samples.into_iter().map(|sample| (sample.pid, f64::from(sample.sm_util.min(100)))).collect())
}
