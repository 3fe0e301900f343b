//! The processes of each story, and what the driver says of them.

use std::ops::Range;
use std::sync::Arc;

use super::XCCS;
use super::load::{Load, VRAM};
use super::scenario::{STRAGGLER, Scenario, Workload};
use crate::model::{AgentId, Event, EventKind, GapKind, Process, ProcessInfo, Usage, usage};

/// In the story of faults, this GPU's job is killed by a bad address every so many seconds.
const CRASHING: usize = 2;
const CRASH_PERIOD: f64 = 30.0;
/// This one's job has more memory than fits.
const THRASHING: usize = 4;
/// In the story of inference, a batch job visits this GPU.
pub const VISITED: usize = 7;

impl Workload {
    /// `xccs` are those of a whole GPU or of one partition, and `load` is theirs.
    pub fn processes(self, xccs: Range<usize>, load: Load, time: f64) -> Vec<Process> {
        let Some(task) = self.task(xccs.start, time).filter(|_| load.vram > 0.0) else {
            return Vec::new();
        };
        let bypassed =
            || Err(GapKind::NotVisible.because("HIP's work has no engine time; see cu.occupancy"));
        let is_thrashing = (self.scenario, self.gpu) == (Scenario::Faults, THRASHING);
        let vram = VRAM * load.vram * xccs.len() as f64 / XCCS as f64;
        let readings = vec![
            usage(Usage::Vram, Ok((vram / 2e6).floor() * 2e6)),
            usage(Usage::Gtt, Ok((3e8 * load.vram).round())),
            usage(Usage::Graphics, bypassed()),
            usage(Usage::Compute, bypassed()),
            usage(
                Usage::Copy,
                Ok((30.0 * load.links + if is_thrashing { 40.0 * load.busy } else { 0.0 }).round()),
            ),
            usage(Usage::Occupancy, Ok((100.0 * load.waves).round())),
            usage(Usage::Evicted, Ok(if is_thrashing { (time / 9.0).floor() * 0.25 } else { 0.0 })),
        ];
        vec![Process { info: Arc::new(task), readings }]
    }

    fn task(self, xcc: usize, time: f64) -> Option<ProcessInfo> {
        let (gpu, seat) = (self.gpu as u32, (self.gpu * XCCS + xcc) as u32);
        let task = |pid, uid, user: &str, command: String| ProcessInfo {
            name: command.split(' ').next().map(Into::into),
            command: Some(command),
            uid: Some(uid),
            user: Some(user.into()),
            ..ProcessInfo::unknown(pid)
        };
        let id = |salt| (self.random(seat.into(), salt) * 2.8e14) as u64;
        let in_pod = |task| ProcessInfo {
            container: Some(format!("{:012x}", id(11))),
            pod: Some(format!("{:08x}-7c1e-4b52-9d03-{:012x}", id(12) as u32, id(13))),
            ..task
        };
        let in_job = |job: u32, task| ProcessInfo { job: Some(job.to_string()), ..task };
        let training = |rank| format!("python3 train.py --config 70b.yaml --rank {rank}");
        Some(match (self.scenario, self.gpu) {
            (Scenario::Training, _) => {
                in_job(4182, task(41_000 + gpu, 1001, "train", training(gpu)))
            }
            (Scenario::Inference, VISITED) => {
                let visit = self.visit(time)?;
                in_job(
                    5200 + visit,
                    task(52_000 + visit, 1003, "batch", "python3 embed.py --shard next".into()),
                )
            }
            (Scenario::Inference, _) | (Scenario::Faults, THRASHING | 6) => in_pod(task(
                23_100 + 37 * gpu,
                1002,
                "serve",
                format!("python3 serve.py --port {}", 8000 + gpu),
            )),
            (Scenario::Partitions, _) => {
                let (uid, user) =
                    [(1001, "train"), (1002, "serve"), (1003, "batch")][seat as usize % 3];
                in_pod(task(
                    30_000 + 11 * seat,
                    uid,
                    user,
                    format!("python3 worker.py --slot {seat}"),
                ))
            }
            (Scenario::Faults, CRASHING) => {
                let attempt = (time / CRASH_PERIOD) as u32;
                in_job(
                    4300 + attempt,
                    task(47_000 + attempt, 1003, "batch", "./solver --mesh wing.msh".into()),
                )
            }
            (Scenario::Faults, _) => in_job(4182, task(41_000 + gpu, 1001, "train", training(gpu))),
        })
    }

    /// Which visit of the batch job is under way, if any is.
    pub fn visit(self, time: f64) -> Option<u32> {
        (time % 40.0 >= 8.0 && time % 40.0 < 22.0).then_some((time / 40.0) as u32)
    }

    /// What the driver tells of one agent in `span`.
    pub fn driver_events(self, agent: AgentId, span: Range<f64>) -> Vec<Event> {
        let passes = |period: f64, phase: f64| {
            ((span.start - phase) / period).floor() < ((span.end - phase) / period).floor()
        };
        let pid = self.task(0, span.start).map_or(0, |task| task.pid);
        let of_job = |kind, count, what: &str| Event {
            pid: Some(pid),
            count,
            ..Event::new(agent, kind, format!("pid {pid}: {what}"))
        };
        let reset = (span.end / CRASH_PERIOD) as u32 + 1;
        let mut events = Vec::new();
        let mut every = |period, phase, event: &dyn Fn() -> Event| {
            events.extend(passes(period, phase).then(event))
        };
        match (self.scenario, self.gpu) {
            (Scenario::Faults, CRASHING) => {
                every(CRASH_PERIOD, 29.0, &|| {
                    of_job(EventKind::VmFault, 1, "touched unmapped GPU memory")
                });
                every(CRASH_PERIOD, 2.0, &|| {
                    Event::new(
                        agent,
                        EventKind::ResetBegin,
                        format!("reset {reset} began: job hang"),
                    )
                });
                every(CRASH_PERIOD, 11.0, &|| {
                    Event::new(agent, EventKind::ResetEnd, format!("reset {reset} ended"))
                });
            }
            (Scenario::Faults, THRASHING) => {
                every(9.0, 0.0, &|| {
                    of_job(EventKind::QueueEviction, 1, "queues evicted for a buffer move")
                });
                let count = 900 + (600.0 * self.random(5, span.end as i64)) as u64;
                every(1.0, 0.0, &|| {
                    of_job(EventKind::Migration, count, "moved 2.00 MiB to the GPU for a GPU fault")
                });
            }
            (Scenario::Faults, 3) | (Scenario::Training, STRAGGLER) => {
                let message = || "the firmware throttled: flags 0x1000000000, temperature".into();
                every(70.0, 3.0, &|| Event::new(agent, EventKind::ThermalThrottle, message()));
            }
            _ => {}
        }
        events
    }
}
