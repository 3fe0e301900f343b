//! The past of one agent, and which of its processes is the job to judge.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use super::observation::{Observation, share_of_gpu};
use super::stack_log::StackLog;
use super::steady::MIN_WORK;
use super::step::StepFinder;
use crate::model::{AgentFrame, AgentId, Frame, Process, ProcessInfo, Usage, Vendor};

/// Sensors resolve no less, so shorter frames are joined.
const MIN_OBSERVATION_SECONDS: f64 = 0.095;
/// Past this, observations are joined in pairs, so that a run of any length fits.
const MAX_OBSERVATIONS: usize = 8192;
/// A process's share of the GPU is noisy, and is smoothed over about this long.
const SHARE_SECONDS: f64 = 10.0;

pub struct Track {
    pub observations: Vec<Observation>,
    pub steps: StepFinder,
    pub stacks: StackLog,
    pub agent: AgentId,
    pub vendor: Option<Vendor>,
    /// The last process to be judged, and the busiest of another job's beside it.
    pub job: Option<Arc<ProcessInfo>>,
    pub rival: Option<Arc<ProcessInfo>>,
    /// For how long the GPU has worked since `job` came, and for how long it has not, of late.
    pub worked_seconds: f64,
    pub idle_seconds: f64,
    observation_seconds: f64,
    shares: HashMap<u32, f64>,
}

impl Track {
    pub fn new(agent: &AgentFrame) -> Self {
        Self {
            observations: Vec::new(),
            steps: StepFinder::default(),
            stacks: StackLog::default(),
            agent: agent.id(),
            vendor: agent.agent.identity.vendor,
            job: None,
            rival: None,
            worked_seconds: 0.0,
            idle_seconds: 0.0,
            observation_seconds: MIN_OBSERVATION_SECONDS,
            shares: HashMap::new(),
        }
    }

    /// With a `focus`, only those processes can be the job. Older frames than `memory` are dropped.
    pub fn push(
        &mut self,
        frame: &Frame,
        agent: &AgentFrame,
        focus: Option<&BTreeSet<u32>>,
        memory: Duration,
    ) {
        let is_in_focus =
            |process: &&Process| focus.is_none_or(|it| it.contains(&process.info.pid));
        self.update_shares(agent, frame.window);
        let job = self.choose_job(agent.processes.list.iter().filter(is_in_focus));
        let others = job.and_then(|job| {
            let is_other = |process: &&Process| {
                let is_ours = focus.is_some() && is_in_focus(process);
                !is_ours && !have_one_allocation(&job.info, &process.info)
            };
            self.others_share(agent.processes.list.iter().filter(is_other))
        });
        let Some(observation) = Observation::of(frame, agent, job, others) else { return };
        if observation.busy() >= MIN_WORK {
            self.worked_seconds += observation.seconds;
            self.idle_seconds = 0.0;
        } else {
            self.idle_seconds += observation.seconds;
        }
        self.steps.push(frame, agent, memory);
        match job.map(|job| frame.stacks_of(job.info.pid)) {
            Some(Some(stacks)) => self.stacks.push(stacks, &observation, memory),
            Some(None) => self.stacks = StackLog::default(),
            None => {}
        }
        self.add(observation, memory.as_secs_f64());
    }

    fn add(&mut self, observation: Observation, memory: f64) {
        match self.observations.last_mut().filter(|last| last.seconds < self.observation_seconds) {
            Some(last) => last.absorb(&observation),
            None => self.observations.push(observation),
        }
        let mut age = 0.0;
        let is_too_old = |observation: &Observation| {
            age += observation.seconds;
            age - observation.seconds >= memory
        };
        // Looking takes a pass over them all, so it is done only now and then.
        if self.observations.len().is_multiple_of(16)
            && let Some(last) = self.observations.iter().rposition(is_too_old)
        {
            self.observations.drain(..=last);
        }
        if self.observations.len() >= MAX_OBSERVATIONS {
            let joined = self.observations.chunks(2).map(|pair| {
                let mut first = pair[0].clone();
                pair[1..].iter().for_each(|second| first.absorb(second));
                first
            });
            self.observations = joined.collect();
            self.observation_seconds =
                self.observations[0].seconds.max(2.0 * self.observation_seconds) * 0.99;
        }
    }

    fn update_shares(&mut self, agent: &AgentFrame, window: Duration) {
        let weight = (window.as_secs_f64() / SHARE_SECONDS).min(1.0);
        let smoothed = agent.processes.list.iter().map(|process| {
            let before = self.shares.get(&process.info.pid).copied().unwrap_or(0.0);
            (process.info.pid, before + weight * (share_of_gpu(process).unwrap_or(0.0) - before))
        });
        self.shares = smoothed.collect();
    }

    /// The job stays the same until another process clearly does the GPU's work.
    fn choose_job<'p>(
        &mut self,
        processes: impl Iterator<Item = &'p Process>,
    ) -> Option<&'p Process> {
        let is_present_job =
            |process: &Process| self.job.as_ref().is_some_and(|it| it.pid == process.info.pid);
        let rank = |process: &Process| {
            let share = self.shares.get(&process.info.pid).copied().unwrap_or(0.0);
            let share = if is_present_job(process) { 10.0 * share + 1.0 } else { share };
            (share.floor(), process.value(Usage::Vram).unwrap_or(0.0))
        };
        let job = processes
            .max_by(|a, b| rank(a).partial_cmp(&rank(b)).unwrap_or(std::cmp::Ordering::Equal))?;
        if !is_present_job(job) {
            self.worked_seconds = 0.0;
            self.idle_seconds = 0.0;
        }
        self.job = Some(job.info.clone());
        Some(job)
    }

    fn others_share<'p>(&mut self, others: impl Iterator<Item = &'p Process>) -> Option<f64> {
        let shares: Vec<_> = others.filter_map(|it| Some((share_of_gpu(it)?, &it.info))).collect();
        if let Some((_, busiest)) =
            shares.iter().filter(|it| it.0 > 0.0).max_by(|a, b| a.0.total_cmp(&b.0))
        {
            self.rival = Some(Arc::clone(busiest));
        }
        Some(shares.iter().map(|(share, _)| share).sum())
    }
}

/// Whether they are one process, or of one Slurm job or pod.
pub fn have_one_allocation(one: &ProcessInfo, other: &ProcessInfo) -> bool {
    one.pid == other.pid
        || (one.job.is_some() && one.job == other.job)
        || (one.pod.is_some() && one.pod == other.pod)
}
