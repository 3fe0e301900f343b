//! Measuring between `start` and `stop`, and its result.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use super::{Error, Missing, calling_thread, readings_named};
use crate::feed::{Plan, run};
use crate::model::{self, AgentFrame, Pattern, Reading};

/// Counters that are running, from [`Machine::start`](super::Machine::start). Dropping it stops them.
#[must_use = "dropping it stops the counters"]
pub struct Measurement {
    run: run::Measurement,
    patterns: Vec<Pattern>,
}

/// What was measured between `start` and `stop`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Totals {
    /// The time between the two.
    pub duration: Duration,
    /// By id, such as `cpu` or `gpu0`.
    pub agents: BTreeMap<String, AgentTotals>,
}

/// What was measured on one agent.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct AgentTotals {
    /// By name: those of the named metrics that this agent has.
    pub metrics: BTreeMap<String, Total>,
    /// What limited the GPU, if that is known.
    pub verdict: Option<Verdict>,
    /// Why its job was slow, worst first. They need 3 s of steady work.
    pub findings: Vec<Finding>,
    /// What could not be settled, and what would settle it.
    pub unsure: Option<String>,
}

/// A counter's total, a level's mean, or the peak of a size or a temperature.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Total {
    /// The figure, or why there is none.
    pub value: Result<f64, Missing>,
    /// As the JSON format names it, such as `bytes`, `joules` or `percent`.
    pub unit: &'static str,
    /// The share of the time for which it was counted, from 0 to 1. Below 1, the value is an
    /// estimate. A sensor has it only if sampling stalled.
    pub coverage: Option<f64>,
    /// What the value assumes, where a formula makes it an estimate.
    pub assumes: Option<String>,
}

/// What limited a GPU.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verdict {
    /// As the JSON format names it, such as `memory_bound`.
    pub kind: &'static str,
    /// The figures that show it.
    pub evidence: String,
}

/// Why a job was slow. It displays as its evidence and its advice.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Finding {
    /// As the JSON format names it, such as `input_starved`.
    pub kind: &'static str,
    /// The share of the time that it cost, from 0 to 1, if that can be measured.
    pub lost: Option<f64>,
    /// `lower` or `upper`, where `lost` is only a bound on the true time lost.
    pub lost_bound: Option<&'static str>,
    /// The process that it is about, which may be another program on the same GPU.
    pub pid: Option<u32>,
    /// The figures that show it.
    pub evidence: String,
    /// What to change.
    pub advice: String,
}

impl Measurement {
    pub(super) fn start(plan: Plan) -> Result<Self, Error> {
        let patterns = plan.required.clone();
        Ok(Self {
            run: run::Measurement::start(plan, calling_thread(), |_| ()).map_err(Error)?,
            patterns,
        })
    }

    /// Stops the counters. Wait for your kernels first, or their work is left out.
    pub fn stop(self) -> Result<Totals, Error> {
        let frame = self.run.stop().map_err(Error)?;
        let totals =
            |agent: &AgentFrame| (agent.id().to_string(), AgentTotals::of(agent, &self.patterns));
        Ok(Totals { duration: frame.window, agents: frame.agents.iter().map(totals).collect() })
    }
}

impl fmt::Debug for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Measurement").finish_non_exhaustive()
    }
}

impl AgentTotals {
    fn of(agent: &AgentFrame, patterns: &[Pattern]) -> Self {
        let total = |reading: &Reading| (reading.metric.name.clone(), Total::of(reading));
        let verdict =
            |it: &model::Verdict| Verdict { kind: it.kind.name(), evidence: it.evidence.clone() };
        Self {
            metrics: readings_named(agent, patterns).map(total).collect(),
            verdict: agent.verdict.as_ref().map(verdict),
            findings: agent.findings().iter().map(Finding::of).collect(),
            unsure: agent.diagnosis.as_ref().and_then(|it| it.unsure.clone()),
        }
    }
}

impl Total {
    fn of(reading: &Reading) -> Self {
        Self {
            value: reading.value.clone().map_err(Missing),
            unit: reading.metric.unit.name(),
            coverage: reading.coverage,
            assumes: reading.metric.assumes.clone(),
        }
    }
}

impl Finding {
    fn of(finding: &model::Finding) -> Self {
        Self {
            kind: finding.kind.name(),
            lost: finding.lost,
            lost_bound: finding.lost_bound().map(Into::into),
            pid: finding.pid,
            evidence: finding.evidence.clone(),
            advice: finding.advice.clone(),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. {}", self.evidence, self.advice)
    }
}
