//! The simulated process on each GPU or partition.

use std::ops::Range;
use std::sync::Arc;

use super::load::{Load, VRAM_BYTES};
use super::scenario::{BATCH, CRASH_PERIOD, CRASHING, Scenario, THRASHING, VANISHING, Workload};
use super::{XCCS, problems};
use crate::devices::processes::no_engine_time;
use crate::model::{PodName, Process, ProcessInfo, Usage, usage};

type User = (u32, &'static str);
const TRAINER: User = (1001, "train");
const SERVER: User = (1002, "serve");
const BATCH_USER: User = (1003, "batch");

impl Workload {
    /// `xccs` are those of a whole GPU or of one partition, and `load` is theirs.
    pub fn process(self, xccs: &Range<usize>, load: Load, time: f64) -> Option<Process> {
        let info = self.process_info(xccs.start, time).filter(|_| load.vram > 0.0)?;
        let vram = VRAM_BYTES * load.vram * xccs.len() as f64 / XCCS as f64;
        let mut copying = 30.0 * load.links;
        let mut evicted = 0.0;
        if self.has_fault(THRASHING) {
            copying += 40.0 * load.busy;
            evicted = (time / 9.0).floor() * 0.25;
        }
        let mut readings = vec![
            usage(Usage::Vram, Ok((vram / 2e6).floor() * 2e6)),
            usage(Usage::Gtt, Ok((3e8 * load.vram).round())),
            usage(Usage::Graphics, Err(no_engine_time())),
            usage(Usage::Compute, Err(no_engine_time())),
            usage(Usage::Copy, Ok(copying.round())),
            usage(Usage::Occupancy, Ok((100.0 * load.waves).round())),
            usage(Usage::Evicted, Ok(evicted)),
        ];
        readings.extend(self.host_readings(load, info.pod.is_some(), time));
        Some(Process { info: Arc::new(info), readings })
    }

    pub fn process_info(self, xcc: usize, time: f64) -> Option<ProcessInfo> {
        let gpu = self.gpu as u32;
        let slot = (self.gpu * XCCS + xcc) as u32;
        let in_job = |job: u32, info| ProcessInfo { job: Some(job.to_string()), ..info };
        let id = |index| (self.random(slot.into(), index) * 2.8e14) as u64;
        let in_pod = |info| ProcessInfo {
            pod_name: Some(PodName {
                namespace: "serving".into(),
                name: format!("model-{:05x}", id(14) % 0x10_0000),
            }),
            container: Some(format!("{:012x}", id(11))),
            pod: Some(format!("{:08x}-7c1e-4b52-9d03-{:012x}", id(12) as u32, id(13))),
            ..info
        };
        Some(match (self.scenario, self.gpu) {
            (Scenario::Inference, BATCH) => {
                let run = Self::batch_job(time)?;
                in_job(5200 + run, info(52_000 + run, BATCH_USER, "python3 embed.py --shard next"))
            }
            (Scenario::Inference, _) | (Scenario::Faults, THRASHING | VANISHING) => {
                let command = format!("python3 serve.py --port {}", 8000 + gpu);
                in_pod(info(23_100 + 37 * gpu, SERVER, &command))
            }
            (Scenario::Problems, _) => {
                let (command, job) = problems::job_on(self.gpu);
                in_job(job, info(61_000 + 53 * gpu, TRAINER, &command))
            }
            (Scenario::Partitions, _) => {
                let user = [TRAINER, SERVER, BATCH_USER][slot as usize % 3];
                in_pod(info(30_000 + 11 * slot, user, &format!("python3 worker.py --slot {slot}")))
            }
            (Scenario::Faults, CRASHING) => {
                let run = (time / CRASH_PERIOD) as u32;
                in_job(4300 + run, info(47_000 + run, BATCH_USER, "./solver --mesh wing.msh"))
            }
            (Scenario::Training | Scenario::Faults, _) => {
                let command = format!("python3 train.py --config 70b.yaml --rank {gpu}");
                in_job(4182, info(41_000 + gpu, TRAINER, &command))
            }
        })
    }
}

fn info(pid: u32, (uid, user): User, command: &str) -> ProcessInfo {
    ProcessInfo {
        name: command.split(' ').next().map(Into::into),
        command: Some(command.into()),
        uid: Some(uid),
        user: Some(user.into()),
        ..ProcessInfo::unknown(pid)
    }
}
