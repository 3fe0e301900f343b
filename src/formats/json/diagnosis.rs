//! An agent's verdict and findings as JSON, which frames and `why` share.

use serde::Serialize;

use super::stacks::PlaceJson;
use super::{GapJson, Number};
use crate::model::display::timestamp;
use crate::model::{AgentFrame, Finding, Verdict};

#[derive(Serialize)]
pub struct VerdictJson<'a> {
    kind: &'static str,
    evidence: &'a str,
}

impl<'a> From<&'a Verdict> for VerdictJson<'a> {
    fn from(verdict: &'a Verdict) -> Self {
        Self { kind: verdict.kind.name(), evidence: &verdict.evidence }
    }
}

#[derive(Serialize)]
pub struct DiagnosisJson<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    steady: Option<SteadyJson>,
    step_seconds: Option<Number>,
    findings: Vec<FindingJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unsure: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stacks_gap: Option<GapJson<'a>>,
}

#[derive(Serialize)]
struct SteadyJson {
    from: String,
    to: String,
}

impl<'a> From<&'a AgentFrame> for DiagnosisJson<'a> {
    fn from(agent: &'a AgentFrame) -> Self {
        let diagnosis = agent.diagnosis.as_deref();
        let steady = diagnosis.and_then(|it| it.steady.as_ref());
        Self {
            steady: steady
                .map(|it| SteadyJson { from: timestamp(it.start), to: timestamp(it.end) }),
            step_seconds: diagnosis.and_then(|it| it.step_seconds).map(Number),
            findings: agent.findings().iter().map(finding).collect(),
            unsure: diagnosis.and_then(|it| it.unsure.as_deref()),
            stacks_gap: diagnosis.and_then(|it| it.stacks_gap.as_ref()).map(Into::into),
        }
    }
}

#[derive(Serialize)]
pub struct FindingJson<'a> {
    kind: &'static str,
    lost: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lost_bound: Option<&'static str>,
    pid: Option<u32>,
    evidence: &'a str,
    advice: &'a str,
    r#where: Vec<PlaceJson<'a>>,
}

pub fn finding(finding: &Finding) -> FindingJson<'_> {
    FindingJson {
        kind: finding.kind.name(),
        lost: finding.lost.map(Number),
        lost_bound: finding.lost_bound().map(Into::into),
        pid: finding.pid,
        evidence: &finding.evidence,
        advice: &finding.advice,
        r#where: finding.blame.places.iter().map(Into::into).collect(),
    }
}
