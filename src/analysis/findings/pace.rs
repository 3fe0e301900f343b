//! Finds a straggler among GPUs of several hosts, from a few numbers for each.

use super::advice::Advice;
use super::observation::Observation;
use super::rules::straggler;
use super::span::Span;
use super::{FindingThresholds, rounded_share};
use crate::model::{AgentFrame, Diagnosis, Finding, FindingKind, Frame, Process};

/// The means of one GPU over the time that is judged.
#[derive(Clone)]
pub struct Pace(Observation);

impl Pace {
    pub(super) fn of(span: Span) -> Option<Self> {
        Self::mean_of(span.0.iter())
    }

    /// In one frame, which stands for `seconds`.
    pub fn in_frame(
        frame: &Frame,
        agent: &AgentFrame,
        job: Option<&Process>,
        seconds: f64,
    ) -> Option<Self> {
        let mut observation = Observation::of(frame, agent, job, None)?;
        observation.seconds = seconds;
        Some(Self(observation))
    }

    pub fn mean<'a>(paces: impl Iterator<Item = &'a Self>) -> Option<Self> {
        Self::mean_of(paces.map(|pace| &pace.0))
    }

    fn mean_of<'a>(mut observations: impl Iterator<Item = &'a Observation>) -> Option<Self> {
        let mut mean = observations.next()?.clone();
        observations.for_each(|observation| mean.absorb(observation));
        Some(Self(mean))
    }

    pub fn seconds(&self) -> f64 {
        self.0.seconds
    }
}

/// The index of the straggler among the GPUs of one job, and its finding.
pub fn find_straggler(paces: &[&Pace], limits: &FindingThresholds) -> Option<(usize, Finding)> {
    let (at, lost, evidence) = straggler::find(&spans(paces), limits.behind)?;
    Some((at, finding(lost, paces[at].0.pid, evidence)))
}

/// The same, where each pace is the mean of a host's GPUs.
pub fn find_slow_host(paces: &[&Pace], limits: &FindingThresholds) -> Option<(usize, Finding)> {
    let (at, lost, evidence) = straggler::find_host(&spans(paces), limits.behind)?;
    Some((at, finding(lost, None, evidence)))
}

fn spans<'a>(paces: &[&'a Pace]) -> Vec<Span<'a>> {
    paces.iter().map(|pace| Span(std::slice::from_ref(&pace.0))).collect()
}

fn finding(lost: f64, pid: Option<u32>, evidence: String) -> Finding {
    Finding {
        kind: FindingKind::Straggler,
        lost: Some(rounded_share(lost)),
        pid,
        evidence,
        advice: Advice::FixStraggler.text(None).into(),
        blame: Default::default(),
    }
}

/// Gives the straggler its `finding`, and makes any other GPU one that waits for it.
pub fn apply_straggler(agent: &mut AgentFrame, finding: &Finding, is_straggler: bool) {
    let mut diagnosis: Diagnosis = agent.diagnosis.as_deref().cloned().unwrap_or_default();
    let findings = &mut diagnosis.findings;
    if !is_straggler {
        findings.retain(|it| !straggler::is_symptom(it.kind));
        diagnosis.waiting_for_straggler = finding.lost;
    } else if !FindingKind::Straggler.is_in(findings) {
        findings.push(finding.clone());
        findings.sort_by(Finding::compare);
    }
    agent.diagnosis = Some(diagnosis.into());
}
