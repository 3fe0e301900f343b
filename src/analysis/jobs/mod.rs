//! Follows every job across its hosts, and adds up the GPU time that it uses and loses.

mod job;
mod recent_pace;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use self::job::{Job, Use};
use super::FindingThresholds;
use crate::model::{AgentFrame, Allocation, Frame, JobId, JobKind, JobSummary, State};

/// A frame stands for the time since its host's last one, unless that is longer ago than this.
const MAX_SCRAPE_INTERVAL: Duration = Duration::from_secs(120);
/// Past twice this many jobs that have ended, only this many are kept: those that lost the most.
const ENDED_JOBS_KEPT: usize = 2048;

/// Takes the frames of any number of hosts, each host's in order.
#[derive(Default)]
pub struct JobLedger {
    limits: FindingThresholds,
    hosts: HashMap<Arc<str>, Host>,
    jobs: BTreeMap<JobId, Job>,
    /// Since they were last thinned out. Some may have come back.
    ended_jobs: usize,
    times: Option<Range<SystemTime>>,
    pub is_simulated: bool,
}

#[derive(Default)]
struct Host {
    time: Option<SystemTime>,
    jobs: Vec<JobId>,
}

impl JobLedger {
    pub fn new(limits: FindingThresholds) -> Self {
        Self { limits, ..Self::default() }
    }

    pub fn clear(&mut self) {
        *self = Self::new(self.limits.clone());
    }

    /// From the first frame to the latest.
    pub fn times(&self) -> Option<Range<SystemTime>> {
        self.times.clone()
    }

    pub fn add(&mut self, frame: &Frame) {
        let host = self.hosts.entry(frame.host.clone()).or_default();
        let since = host.time.replace(frame.time).and_then(|it| frame.time.duration_since(it).ok());
        let elapsed = match since {
            // Prometheus has no newer scrape yet.
            Some(Duration::ZERO) => return,
            Some(since) if since <= MAX_SCRAPE_INTERVAL && !frame.window.is_zero() => since,
            _ => frame.window,
        };
        if !frame.agents.iter().any(|agent| agent.state == State::Active) {
            for id in &host.jobs {
                self.jobs.entry(id.clone()).or_default().lose_sight_of(&frame.host);
            }
            return;
        }
        let Range { start, end } = self.times.take().unwrap_or(frame.times());
        self.times = Some(start.min(frame.times().start)..end.max(frame.time));
        self.is_simulated |= frame.simulated;

        let uses = uses_by_job(frame);
        let earlier = std::mem::replace(&mut host.jobs, uses.keys().cloned().collect());
        for id in earlier.into_iter().filter(|id| !uses.contains_key(id)) {
            let job = self.jobs.entry(id).or_default();
            job.leave(&frame.host);
            self.ended_jobs += usize::from(!job.is_running());
        }
        for (id, uses) in uses {
            // Only Slurm says that GPUs of several hosts work together.
            let limits = (id.kind == JobKind::Slurm).then_some(&self.limits);
            self.jobs.entry(id).or_default().add(frame, &uses, elapsed.as_secs_f64(), limits);
        }
        if self.ended_jobs > 2 * ENDED_JOBS_KEPT {
            self.forget_small_ended_jobs();
        }
    }

    /// Those that have lost the most come first.
    pub fn summaries(&self) -> Vec<JobSummary> {
        let mut all = Vec::from_iter(self.jobs.iter().map(|(id, job)| job.summary(id)));
        all.sort_by(|a, b| b.lost_seconds.total_cmp(&a.lost_seconds));
        all
    }

    fn forget_small_ended_jobs(&mut self) {
        let ended = self.jobs.iter().filter(|(_, job)| !job.is_running());
        let mut ended = Vec::from_iter(ended.map(|(id, job)| (job.lost_seconds, id.clone())));
        ended.sort_by(|a, b| b.0.total_cmp(&a.0));
        self.ended_jobs = ended.len().min(ENDED_JOBS_KEPT);
        for (_, id) in ended.iter().skip(ENDED_JOBS_KEPT) {
            self.jobs.remove(id);
        }
    }
}

/// Jobs that have one GPU together have equal shares of it.
fn uses_by_job(frame: &Frame) -> BTreeMap<JobId, Vec<Use<'_>>> {
    let mut by_job = BTreeMap::<_, Vec<_>>::new();
    for agent in &frame.agents {
        // A process on a partition may be listed on its GPU too.
        if frame.partitions_of(agent.id()).iter().any(is_in_use) {
            continue;
        }
        let mut uses = BTreeMap::<JobId, Use>::new();
        let of = |user| Use { agent, user, share: 0.0, processes: Vec::new() };
        for Allocation { job, user } in &agent.allocations {
            uses.insert(job.clone(), of(user.clone()));
        }
        for process in &agent.processes.list {
            let own =
                uses.entry(JobId::of(&process.info)).or_insert_with(|| of(process.info.owner()));
            own.processes.push(process);
        }
        // What a scheduler has given to a job is that job's, whatever daemon is there too.
        if uses.keys().any(|id| id.kind != JobKind::User) {
            uses.retain(|id, _| id.kind != JobKind::User);
        }
        let share = frame.gpu_share(agent) / uses.len() as f64;
        for (id, own) in uses {
            by_job.entry(id).or_default().push(Use { share, ..own });
        }
    }
    by_job
}

fn is_in_use(agent: &AgentFrame) -> bool {
    !agent.processes.list.is_empty() || !agent.allocations.is_empty()
}
