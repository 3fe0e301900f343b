//! The scenario in which each GPU's job has a problem of its own, and every job's side of the host.

use super::load::Load;
use super::scenario::{Scenario, Workload};
use crate::model::{Reading, Usage, usage};

pub const STARVED: usize = 0;
pub const HOST_BOUND: usize = 1;
const LEAKING: usize = 2;
pub const HOLDING: usize = 3;
pub const CHECKPOINTING: usize = 4;
pub const ON_QUOTA: usize = 5;
// The last two GPUs share a job that is bound by its links.

const SCRIPTS: [&str; 8] = [
    "train_vision.py",
    "finetune.py",
    "train_rl.py",
    "explore.py",
    "pretrain.py",
    "train_audio.py",
    "train_moe.py --rank 0",
    "train_moe.py --rank 1",
];
const LEAK_PERIOD: f64 = 600.0;
const CHECKPOINT_PERIOD: f64 = 7.0;
const CHECKPOINT_SECONDS: f64 = 2.0;
const GIB: f64 = (1_u64 << 30) as f64;

/// The command of the job on `gpu`, and that job's number.
pub fn job_on(gpu: usize) -> (String, u32) {
    (format!("python3 {}", SCRIPTS[gpu]), 6100 + gpu.min(6) as u32)
}

/// `work` is what a healthy job would do.
pub fn load(gpu: usize, work: Load, time: f64) -> Load {
    let work = Load { links: 0.0, ..work };
    let idle = Load { vram: work.vram, ..Load::IDLE };
    match gpu {
        STARVED => work.mixed_with(idle, 0.49),
        HOST_BOUND => work.mixed_with(idle, 0.33),
        LEAKING => Load { vram: 0.2 + 0.78 * (time % LEAK_PERIOD) / LEAK_PERIOD, ..work },
        HOLDING => idle,
        CHECKPOINTING if is_checkpointing(time) => idle,
        CHECKPOINTING => work,
        ON_QUOTA => work.mixed_with(idle, 0.6),
        _ => Load { vram: work.vram, ..Load::ALL_REDUCE.mixed_with(work, 0.1) },
    }
}

pub fn is_checkpointing(time: f64) -> bool {
    (3.0..3.0 + CHECKPOINT_SECONDS).contains(&(time % CHECKPOINT_PERIOD))
}

impl Workload {
    /// A thread spins while it waits for the GPU, so it is as busy as that unless it has other work.
    pub(super) fn host_readings(self, load: Load, is_server: bool, time: f64) -> Vec<Reading> {
        let problem = (self.scenario == Scenario::Problems).then_some(self.gpu);
        let spinning = (100.0 * load.busy).round();
        let (thread, workers, each_worker) = match problem {
            Some(STARVED) => (spinning, 2.0, 100.0),
            Some(HOST_BOUND) => (100.0, 0.0, 0.0),
            Some(HOLDING) => (0.0, 0.0, 0.0),
            Some(ON_QUOTA) => (spinning, 8.0, 20.0),
            _ if is_server => (spinning, 0.0, 0.0),
            _ => (spinning, 4.0, 31.0),
        };
        let is_writing = problem == Some(CHECKPOINTING) && is_checkpointing(time - 0.05);
        let mut values = vec![
            (Usage::Cpu, thread),
            (Usage::MainThread, thread),
            (Usage::BusiestThread, thread),
            (Usage::CpuWait, 0.0),
            (Usage::AllowedCores, 16.0),
            (Usage::Ram, 9.0 * GIB),
            (Usage::DiskRead, 0.0),
            (Usage::DiskWrite, if is_writing { 1.4e9 } else { 0.0 }),
            (Usage::Serves, is_server.into()),
            (Usage::Workers, workers),
            (Usage::WorkersCpu, workers * each_worker),
        ];
        values.extend((workers > 0.0).then_some((Usage::BusiestWorker, each_worker)));
        if problem == Some(ON_QUOTA) {
            values.extend([(Usage::Quota, 2.0), (Usage::Throttled, 96.0)]);
        }
        values.into_iter().map(|(kind, value)| usage(kind, Ok(value))).collect()
    }
}
