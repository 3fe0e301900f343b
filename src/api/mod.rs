//! The library's public interface. Every later version must keep all of it working.

mod measurement;

use std::collections::BTreeMap;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::PathBuf;

pub use self::measurement::{AgentTotals, Finding, Measurement, Total, Totals, Verdict};
use crate::devices::Backends;
use crate::devices::cpu::TaskProvider;
use crate::feed::run::{INTERVAL, Session};
use crate::feed::{LocalSampler, Plan};
use crate::model::{self, AgentFrame, Gap, Pattern, Reading, Selection};
use crate::os::perf::Task;

/// A machine's CPU and GPUs.
#[derive(Debug, Clone)]
pub struct Machine {
    root: PathBuf,
    agents: Vec<String>,
}

/// The CPU, a GPU or one partition of a GPU.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Agent {
    /// `cpu`, `gpu0` or `gpu0.3`. GPUs are numbered in PCI order.
    pub id: String,
    /// The product's name.
    pub name: String,
    /// Such as `gfx942`.
    pub arch: Option<String>,
    /// Its number in HIP, for a process that hides no devices.
    pub hip_index: Option<u32>,
    /// All that can be collected on it.
    pub metrics: Vec<Metric>,
}

/// A counter, a metric derived from counters, or a sensor.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Metric {
    /// The name to collect it by.
    pub name: String,
    /// The hardware block or group that it belongs to.
    pub block: String,
    /// What it measures.
    pub description: String,
    /// The formula of a derived metric.
    pub expression: Option<String>,
}

/// By agent id and then by metric name: the total, or why there is none.
pub type Counts = BTreeMap<String, BTreeMap<String, Result<f64, Missing>>>;

/// Why a metric has no value. It displays as the reason, with the fix where there is one.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Missing(Gap);

impl Missing {
    /// The kind of gap as the JSON format names it, such as `denied` or `not_visible`.
    pub fn kind(&self) -> &'static str {
        self.0.kind.name()
    }
}

/// Why nothing could be listed or collected, such as an unknown name.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(model::Error);

// An `io::Error` inside would take these released traits away. Nothing in it can be changed.
impl UnwindSafe for Error {}
impl RefUnwindSafe for Error {}

impl Machine {
    /// The machine that this program runs on.
    pub fn local() -> Self {
        Self::at_root("/")
    }

    /// The machine whose `sys`, `proc` and `dev` are under `root`.
    pub fn at_root(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), agents: Vec::new() }
    }

    /// Confines it to these agents, by id, PCI address or UUID, and leaves other GPUs untouched.
    #[must_use]
    pub fn only(self, agents: &[&str]) -> Self {
        Self { agents: agents.iter().map(|&agent| agent.into()).collect(), ..self }
    }

    /// The agents and their metrics. Listing starts no counter.
    pub fn agents(&self) -> Result<Vec<Agent>, Error> {
        let mut sampler = LocalSampler::open(&mut self.plan(Vec::new()), Some(calling_thread()))
            .map_err(Error)?;
        let survey = sampler.full_survey().map_err(Error)?;
        Ok(survey.agents.iter().map(Agent::of).collect())
    }

    /// Runs `work` once, and returns its result with the totals of `metrics`, which may be globs.
    ///
    /// CPU events follow the calling thread and whatever it starts. GPU counters are device-wide,
    /// so `work` must wait for its kernels. If the counters need more than one pass they take turns
    /// and the totals are estimates; collect them apart for exact ones. Sensors give their mean,
    /// or for sizes and temperatures their peak. The counters stop even if `work` panics.
    pub fn collect<T>(
        &self,
        metrics: &[&str],
        work: impl FnOnce() -> T,
    ) -> Result<(T, Counts), Error> {
        let patterns: Vec<_> = metrics.iter().map(|metric| Pattern::new(metric)).collect();
        let mut session =
            Session::open(self.plan(patterns.clone()), calling_thread()).map_err(Error)?;
        let mut work = Some(work);
        let mut result = None;
        let frame = session.measure(false, || {
            result = work.take().map(|work| work());
            Ok(true)
        });
        let totals = |agent: &AgentFrame| {
            let wanted = readings_named(agent, &patterns);
            let totals = wanted.map(|r| (r.metric.name.clone(), r.value.clone().map_err(Missing)));
            (agent.id().to_string(), totals.collect())
        };
        let counts = frame.map_err(Error)?.agents.iter().map(totals).collect();
        let result = result.ok_or(Error(model::Error::ThreadStopped("sampler")))?;
        Ok((result, counts))
    }

    /// Starts to measure `metrics`, which may be globs, and returns once the counters run.
    ///
    /// It counts as [`collect`](Self::collect) does, until [`Measurement::stop`]. With no metric, it
    /// starts no counter, and gives only verdicts and findings.
    pub fn start(&self, metrics: &[&str]) -> Result<Measurement, Error> {
        let patterns = metrics.iter().map(|metric| Pattern::new(metric)).collect();
        Measurement::start(self.plan(patterns))
    }

    fn plan(&self, metrics: Vec<Pattern>) -> Plan {
        Plan {
            backends: Backends { root: self.root.clone(), ..Backends::default() },
            agents: self.agents.clone(),
            interval: INTERVAL,
            selection: Selection::new(false, Some(metrics.clone())),
            required: metrics,
            ..Plan::default()
        }
    }
}

fn readings_named<'a>(
    agent: &'a AgentFrame,
    patterns: &[Pattern],
) -> impl Iterator<Item = &'a Reading> {
    let is_named = |reading: &&Reading| patterns.iter().any(|it| it.matches(&reading.metric.name));
    agent.readings.iter().filter(is_named)
}

fn calling_thread() -> TaskProvider {
    TaskProvider::new(Task::this_thread(), false)
}

impl Agent {
    fn of(frame: &AgentFrame) -> Self {
        let identity = &frame.agent.identity;
        let metrics = frame.offered().map(|metric| Metric {
            name: metric.name.clone(),
            block: metric.block.clone(),
            description: metric.description.clone(),
            expression: metric.expression.clone(),
        });
        Self {
            id: frame.id().to_string(),
            name: identity.name.clone(),
            arch: identity.arch.clone(),
            hip_index: identity.hip_index,
            metrics: metrics.collect(),
        }
    }
}
