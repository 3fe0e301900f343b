//! The stacks of the simulated jobs.

use std::time::Duration;

use super::problems::{CHECKPOINTING, HOLDING, HOST_BOUND, ON_QUOTA, STARVED, is_checkpointing};
use super::scenario::Scenario;
use crate::model::Activity::{GpuWait, Host};
use crate::model::Role::{MainThread, Worker};
use crate::model::{
    Activity, AgentId, CodeLine, Frame, GapKind, ProcessInfo, ProcessStacks, Rank, Role, Sample,
    Stack,
};
use crate::sampler::StackSampler;

/// A function, its file, and a line. Without a file, it is in the job's own script.
type Call = (&'static str, &'static str, u32);
/// A thread, what it does, whether it runs, its calls, and its share of the time.
type Part = (Role, Activity, bool, &'static [Call], f64);

const STEP: &[Call] = &[("main", "", 214), ("train_step", "", 131)];
const NEXT_BATCH: &[Call] = &[
    ("main", "", 209),
    ("_BaseDataLoaderIter.__next__", "torch/utils/data/dataloader.py", 733),
    ("Queue.get", "queue.py", 180),
];
const WORKER_LOOP: Call = ("_worker_loop", "torch/utils/data/_utils/worker.py", 349);
const DECODE: &[Call] =
    &[WORKER_LOOP, ("load_batch", "", 88), ("ImageFile.load", "PIL/ImageFile.py", 389)];
const RESIZE: &[Call] =
    &[WORKER_LOOP, ("load_batch", "", 91), ("Image.resize", "PIL/Image.py", 2316)];
const AUGMENT: &[Call] = &[WORKER_LOOP, ("load_batch", "", 94), ("augment", "", 62)];
const SCORE: &[Call] = &[("main", "", 217), ("log_metrics", "", 160), ("edit_distance", "", 47)];
const TOKENISE: &[Call] = &[("main", "", 211), ("tokenise", "", 73)];
const SAVE: &[Call] =
    &[("main", "", 222), ("save_checkpoint", "", 178), ("save", "torch/serialization.py", 967)];
const PROMPT: &[Call] = &[("main", "", 58)];

const HEALTHY: &[Part] = &[(MainThread, GpuWait, true, STEP, 1.0)];
const LOADING: &[Part] = &[
    (MainThread, GpuWait, true, STEP, 0.5),
    (MainThread, Host, false, NEXT_BATCH, 0.5),
    (Worker, Host, true, DECODE, 1.24),
    (Worker, Host, true, RESIZE, 0.5),
    (Worker, Host, true, AUGMENT, 0.26),
];
const COMPUTING: &[Part] = &[
    (MainThread, GpuWait, true, STEP, 0.66),
    (MainThread, Host, true, SCORE, 0.27),
    (MainThread, Host, true, TOKENISE, 0.07),
];

pub struct SimulatedStacks(pub Scenario);

impl StackSampler for SimulatedStacks {
    fn take(&mut self, frame: &Frame, now: Duration) -> Vec<ProcessStacks> {
        let mut stacks = Vec::new();
        for agent in &frame.agents {
            let parts = self.parts(agent.id(), (now - frame.window / 2).as_secs_f64());
            let of_process = |process: &_| stacks_of(process, parts, frame.window);
            stacks.extend(agent.processes.list.iter().map(|it| of_process(&it.info)));
        }
        stacks
    }

    fn stop(&mut self) {}
}

impl SimulatedStacks {
    fn parts(&self, agent: AgentId, time: f64) -> &'static [Part] {
        let (Scenario::Problems, AgentId::Gpu { index, .. }) = (self.0, agent) else {
            return HEALTHY;
        };
        match index as usize {
            STARVED | ON_QUOTA => LOADING,
            HOST_BOUND => COMPUTING,
            HOLDING => &[(MainThread, Host, false, PROMPT, 1.0)],
            CHECKPOINTING if is_checkpointing(time) => &[(MainThread, Host, false, SAVE, 1.0)],
            _ => HEALTHY,
        }
    }
}

fn stacks_of(process: &ProcessInfo, parts: &[Part], window: Duration) -> ProcessStacks {
    let command = process.command.as_deref().unwrap_or_default();
    let Some(script) = command.split(' ').find(|word| word.ends_with(".py")) else {
        let gap = GapKind::Unsupported.because("it does not run Python");
        return ProcessStacks { gap: Some(gap), ..ProcessStacks::empty(process.pid) };
    };
    let line = |&(function, file, line): &Call| match file {
        "" => CodeLine::new(function, script, line, false),
        _ => CodeLine::new(function, file, line, true),
    };
    let samples = parts.iter().filter_map(|&(role, activity, is_running, calls, share)| {
        let stack = Stack::of(calls.iter().map(line))?;
        Some((Sample { role, activity, is_running, stack }, share * window.as_secs_f64()))
    });
    let rank = command.split_once("--rank ").and_then(|(_, rank)| rank.parse().ok());
    let launcher = process.job.as_ref().and_then(|job| job.parse().ok()).unwrap_or(1);
    let rank = rank.map(|number| Rank { number, launcher });
    ProcessStacks { rank, samples: samples.collect(), ..ProcessStacks::empty(process.pid) }
}
