//! One job's GPUs, its totals, and the straggler among them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::recent_pace::RecentPace;
use crate::analysis::FindingThresholds;
use crate::analysis::findings::{Pace, find_slow_host, find_straggler, is_symptom};
use crate::analysis::waste::wasted_share;
use crate::model::{
    AgentFrame, AgentId, Finding, FindingKind, Frame, JobFinding, JobGpu, JobId, JobSummary,
    Process, portable,
};

/// The job's GPUs are compared about this often, however many hosts send frames.
const COMPARISON_SECONDS: f64 = 0.95;
/// A finding that has ended is still named if it held for this share of the job's GPU time.
const MIN_SHARE_OF_PAST: f64 = 0.05;

/// A job's use of one agent, in one frame.
pub struct Use<'a> {
    pub agent: &'a AgentFrame,
    pub user: Option<String>,
    pub share: f64,
    pub processes: Vec<&'a Process>,
}

#[derive(Default)]
pub struct Job {
    user: Option<String>,
    running: BTreeMap<Arc<str>, Vec<Gpu>>,
    /// The hosts that it has left since it last came to one.
    left: BTreeMap<Arc<str>, Vec<Gpu>>,
    gpu_seconds: f64,
    pub lost_seconds: f64,
    /// For how many GPU-seconds each kind has held, and its latest case.
    past: BTreeMap<FindingKind, (f64, JobFinding)>,
    straggler: Option<JobFinding>,
    seconds_since_comparison: f64,
}

struct Gpu {
    agent: AgentId,
    share: f64,
    busy: Option<f64>,
    /// As its own host sees them, worst first.
    findings: Vec<Finding>,
    pace: RecentPace,
}

impl Job {
    pub fn is_running(&self) -> bool {
        !self.running.is_empty()
    }

    /// With `limits`, its GPUs are compared across hosts.
    pub fn add(
        &mut self,
        frame: &Frame,
        uses: &[Use],
        seconds: f64,
        limits: Option<&FindingThresholds>,
    ) {
        let mut earlier = self.running.remove(&frame.host).unwrap_or_default();
        if earlier.is_empty() {
            self.left.clear();
        }
        let mut gpus = Vec::with_capacity(uses.len());
        for own in uses {
            let mut gpu = Gpu::of(own);
            let process = own.processes.first().copied();
            if limits.is_some()
                && seconds > 0.0
                && let Some(pace) = Pace::in_frame(frame, own.agent, process, seconds)
            {
                let before = earlier.iter_mut().find(|it| it.agent == gpu.agent);
                gpu.pace = before.map(|it| std::mem::take(&mut it.pace)).unwrap_or_default();
                gpu.pace.push(pace);
            }
            self.charge(&frame.host, &gpu, seconds);
            self.user = self.user.take().or_else(|| own.user.clone());
            gpus.push(gpu);
        }
        self.running.insert(frame.host.clone(), gpus);
        self.seconds_since_comparison += seconds / self.running.len() as f64;
        if self.seconds_since_comparison >= COMPARISON_SECONDS {
            self.seconds_since_comparison = 0.0;
            self.straggler = limits.and_then(|limits| self.find_straggler(limits));
        }
    }

    /// The host cannot be read, and the job may well go on there.
    pub fn lose_sight_of(&mut self, host: &str) {
        self.running.get_mut(host).into_iter().flatten().for_each(Gpu::forget_state);
        self.straggler = None;
    }

    pub fn leave(&mut self, host: &str) {
        self.lose_sight_of(host);
        self.left.extend(self.running.remove_entry(host));
    }

    fn charge(&mut self, host: &Arc<str>, gpu: &Gpu, seconds: f64) {
        let Some(busy) = gpu.busy else { return };
        let gpu_seconds = seconds * gpu.share;
        let findings = Vec::from_iter(self.findings_of(host, gpu).cloned());
        let straggler = self.straggler.as_ref().filter(|it| !is_about(it, host, gpu));
        let waiting = straggler.and_then(|it| it.finding.lost).unwrap_or(0.0);
        self.gpu_seconds += gpu_seconds;
        // A GPU that hangs may spin at 100%.
        let is_hung = FindingKind::Hung.is_in(&findings);
        let wasted = if is_hung { 1.0 } else { wasted_share(busy, &findings, waiting, 1.0) };
        self.lost_seconds += gpu_seconds * wasted;
        let own = findings.first().map(|finding| located(finding, host, Some(gpu.agent)));
        if let Some(latest) = self.straggler.clone().or(own) {
            let before = self.past.get(&latest.finding.kind).map_or(0.0, |(seconds, _)| *seconds);
            self.past.insert(latest.finding.kind, (before + gpu_seconds, latest));
        }
    }

    /// Worst first, and as they look beside the job's other hosts.
    fn findings_of<'a>(&'a self, host: &str, gpu: &'a Gpu) -> impl Iterator<Item = &'a Finding> {
        let straggling = self.straggler.as_ref().filter(|it| is_about(it, host, gpu));
        let is_waiting = self.straggler.is_some() && straggling.is_none();
        let own = gpu.findings.iter().filter(move |it| !(is_waiting && is_symptom(it.kind)));
        let mut all = Vec::from_iter(own.chain(straggling.map(|it| &it.finding)));
        all.sort_by(|a, b| a.compare(b));
        all.into_iter()
    }

    fn gpus(&self) -> impl Iterator<Item = (&Arc<str>, &Gpu)> {
        let hosts = if self.is_running() { &self.running } else { &self.left };
        hosts.iter().flat_map(|(host, gpus)| gpus.iter().map(move |gpu| (host, gpu)))
    }

    fn find_straggler(&self, limits: &FindingThresholds) -> Option<JobFinding> {
        let reported = self.gpus().find_map(|(host, gpu)| {
            let finding = gpu.findings.iter().find(|it| it.kind == FindingKind::Straggler)?;
            Some(located(finding, host, Some(gpu.agent)))
        });
        let [older, newer] = [0, 1].map(|period| self.straggler_in(period, limits));
        let place = |it: &JobFinding| (it.host.clone(), it.agent);
        newer.filter(|newer| older.as_ref().map(place) == Some(place(newer))).or(reported)
    }

    /// `None` also while any GPU's pace is unknown, since that one might be the straggler.
    fn straggler_in(&self, period: usize, limits: &FindingThresholds) -> Option<JobFinding> {
        let paces = self.gpus().map(|(_, gpu)| gpu.pace.periods[period].as_deref());
        let paces: Vec<_> = paces.collect::<Option<_>>()?;
        if let Some((at, finding)) = find_straggler(&paces, limits) {
            let (host, gpu) = self.gpus().nth(at)?;
            return Some(located(&finding, host, Some(gpu.agent)));
        }
        let mean = |gpus: &Vec<Gpu>| {
            Pace::mean(gpus.iter().filter_map(|it| it.pace.periods[period].as_deref()))
        };
        let means: Vec<_> = self.running.values().map(mean).collect::<Option<_>>()?;
        let (at, finding) = find_slow_host(&Vec::from_iter(&means), limits)?;
        Some(located(&finding, self.running.keys().nth(at)?, None))
    }

    pub fn summary(&self, id: &JobId) -> JobSummary {
        let describe = |(host, gpu): (&Arc<str>, &Gpu)| JobGpu {
            host: host.clone(),
            agent: gpu.agent,
            share: gpu.share,
            busy: gpu.busy,
            finding: self.findings_of(host, gpu).next().map(|finding| finding.kind),
        };
        JobSummary {
            id: id.clone(),
            user: self.user.clone(),
            is_running: self.is_running(),
            gpus: self.gpus().map(describe).collect(),
            gpu_seconds: self.gpu_seconds,
            lost_seconds: self.lost_seconds,
            finding: self.worst_finding().or_else(|| self.longest_past_finding()),
        }
    }

    fn worst_finding(&self) -> Option<JobFinding> {
        let each = self
            .gpus()
            .filter_map(|(host, gpu)| Some((self.findings_of(host, gpu).next()?, host, gpu)));
        let (finding, host, gpu) = each.min_by(|a, b| a.0.compare(b.0))?;
        let straggler = self.straggler.clone().filter(|_| finding.kind == FindingKind::Straggler);
        straggler.or_else(|| Some(located(finding, host, Some(gpu.agent))))
    }

    fn longest_past_finding(&self) -> Option<JobFinding> {
        let (seconds, latest) = self.past.values().max_by(|a, b| a.0.total_cmp(&b.0))?;
        (*seconds >= MIN_SHARE_OF_PAST * self.gpu_seconds)
            .then(|| JobFinding { has_ended: true, ..latest.clone() })
    }
}

impl Gpu {
    fn of(own: &Use) -> Self {
        // A finding that names another job's process is that job's.
        let is_own = |finding: &&Finding| {
            let is_named = |process: &Process| Some(process.info.pid) == finding.pid;
            own.processes.iter().any(|it| is_named(it))
                || !own.agent.processes.list.iter().any(is_named)
        };
        Self {
            agent: own.agent.id(),
            share: own.share,
            busy: own.agent.value(portable::GPU_BUSY).filter(|busy| busy.is_finite()),
            findings: own.agent.findings().iter().filter(is_own).cloned().collect(),
            pace: RecentPace::default(),
        }
    }

    fn forget_state(&mut self) {
        self.busy = None;
        self.findings = Vec::new();
        self.pace = RecentPace::default();
    }
}

fn located(finding: &Finding, host: &Arc<str>, agent: Option<AgentId>) -> JobFinding {
    JobFinding { finding: finding.clone(), host: host.clone(), agent, has_ended: false }
}

fn is_about(finding: &JobFinding, host: &str, gpu: &Gpu) -> bool {
    *finding.host == *host && finding.agent.is_none_or(|agent| agent == gpu.agent)
}
