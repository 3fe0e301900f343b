//! Finds a straggler among GPUs of several hosts, from a few numbers for each.

use super::FindingThresholds;
use super::advice::Advice;
use super::observation::Observation;
use super::rules::straggler;
use super::span::Span;
use crate::model::{AgentFrame, Diagnosis, Finding, FindingKind};

/// The means of one GPU over the time that is judged.
#[derive(Clone)]
pub struct Pace(Observation);

impl Pace {
    pub(super) fn of(span: Span) -> Option<Self> {
        let (first, rest) = span.0.split_first()?;
        let mut mean = first.clone();
        rest.iter().for_each(|observation| mean.absorb(observation));
        Some(Self(mean))
    }
}

/// The index of the straggler among the GPUs of one job, and its finding.
pub fn find_straggler(paces: &[&Pace], limits: &FindingThresholds) -> Option<(usize, Finding)> {
    let spans = Vec::from_iter(paces.iter().map(|pace| Span(std::slice::from_ref(&pace.0))));
    let (at, lost, evidence) = straggler::find(&spans, limits.behind)?;
    let finding = Finding {
        kind: FindingKind::Straggler,
        lost: Some((lost.clamp(0.0, 1.0) * 1e3).round() / 1e3),
        pid: paces[at].0.pid,
        evidence,
        advice: Advice::FixStraggler.text(None).into(),
        blame: Default::default(),
    };
    Some((at, finding))
}

/// Gives the straggler its `finding`, and makes any other GPU one that waits for it.
pub fn apply_straggler(agent: &mut AgentFrame, finding: &Finding, is_straggler: bool) {
    let mut diagnosis: Diagnosis = agent.diagnosis.as_deref().cloned().unwrap_or_default();
    let findings = &mut diagnosis.findings;
    if !is_straggler {
        findings.retain(|it| !straggler::is_symptom(it.kind));
        diagnosis.waiting_for_straggler = finding.lost;
    } else if findings.iter().all(|it| it.kind != FindingKind::Straggler) {
        findings.push(finding.clone());
        findings.sort_by(Finding::compare);
    }
    agent.diagnosis = Some(diagnosis.into());
}
