//! A job across all of its hosts, and what it has used and lost.

use std::fmt;
use std::sync::Arc;

use strum::{EnumString, IntoStaticStr};

use super::{AgentId, Finding, FindingKind, ProcessInfo};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct JobId {
    pub kind: JobKind,
    pub name: Arc<str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum JobKind {
    Slurm,
    Pod,
    /// All that one user runs outside jobs and pods.
    User,
}

impl JobKind {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl JobId {
    pub fn of(process: &ProcessInfo) -> Self {
        let (kind, name) = match (&process.job, process.pod_title()) {
            (Some(job), _) => (JobKind::Slurm, job.clone()),
            (None, Some(pod)) => (JobKind::Pod, pod),
            (None, None) => (JobKind::User, process.owner().unwrap_or_else(|| "unknown".into())),
        };
        Self { kind, name: name.into() }
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            JobKind::Slurm => write!(f, "job {}", self.name),
            JobKind::Pod => f.write_str(&self.name),
            JobKind::User => write!(f, "user {}", self.name),
        }
    }
}

/// That a job has a GPU.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Allocation {
    pub job: JobId,
    pub user: Option<String>,
}

#[derive(Debug, Clone)]
pub struct JobSummary {
    pub id: JobId,
    pub user: Option<String>,
    pub is_running: bool,
    /// Those that it has now, or had last, in the order of their hosts.
    pub gpus: Vec<JobGpu>,
    /// For as long as it was watched and its GPUs could be read.
    pub gpu_seconds: f64,
    pub lost_seconds: f64,
    pub finding: Option<JobFinding>,
}

/// One GPU or partition of a job, as it is now.
#[derive(Debug, Clone)]
pub struct JobGpu {
    pub host: Arc<str>,
    pub agent: AgentId,
    /// Less than 1 for a partition, or where other jobs have it too.
    pub share: f64,
    /// In percent. `None` if it cannot be read, or the job has left it.
    pub busy: Option<f64>,
    pub finding: Option<FindingKind>,
}

#[derive(Debug, Clone)]
pub struct JobFinding {
    pub finding: Finding,
    pub host: Arc<str>,
    /// `None` where a whole host holds up the job.
    pub agent: Option<AgentId>,
    /// It held earlier, and holds no longer.
    pub has_ended: bool,
}

impl JobFinding {
    /// `node7 gpu3`
    pub fn place(&self) -> String {
        self.agent.map_or_else(|| self.host.to_string(), |agent| format!("{} {agent}", self.host))
    }

    /// `waiting for input`, or `earlier: waiting for input`.
    pub fn words(&self) -> String {
        let prefix = if self.has_ended { "earlier: " } else { "" };
        format!("{prefix}{}", self.finding.kind.words())
    }
}

impl JobSummary {
    pub fn hosts(&self) -> impl Iterator<Item = &[JobGpu]> {
        self.gpus.chunk_by(|one, other| one.host == other.host)
    }

    /// The host's name, or how many there are.
    pub fn hosts_text(&self) -> String {
        match self.hosts().count() {
            1 => self.gpus[0].host.to_string(),
            count => format!("{count} hosts"),
        }
    }

    /// In whole GPUs.
    pub fn size(&self) -> f64 {
        self.gpus.iter().map(|gpu| gpu.share).sum()
    }

    /// `8`, or `0.43`.
    pub fn size_text(&self) -> String {
        ((self.size() * 100.0).round() / 100.0).to_string()
    }

    /// The mean over the GPUs that can be read.
    pub fn busy(&self) -> Option<f64> {
        let read = || self.gpus.iter().filter_map(|gpu| Some((gpu.busy?, gpu.share)));
        let size: f64 = read().map(|(_, share)| share).sum();
        (size > 0.0).then(|| read().map(|(busy, share)| busy * share).sum::<f64>() / size)
    }

    /// The GPU-hours that it has used, and those of them that it has lost. `None` if none were measured.
    pub fn hours(&self) -> Option<(f64, f64)> {
        (self.gpu_seconds > 0.0).then(|| (self.gpu_seconds / 3600.0, self.lost_seconds / 3600.0))
    }

    pub fn lost_share(&self) -> Option<f64> {
        self.hours().map(|(used, lost)| lost / used)
    }
}
