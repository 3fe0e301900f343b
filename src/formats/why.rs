//! The result of `why`.

use std::time::Duration;

use serde::Serialize;

use super::json::{self, DiagnosisJson, SCHEMA, VerdictJson};
use super::text::wrapped;
use super::{Format, csv, folded, text};
use crate::model::display::{NO_GPU, capitalised, short_duration, step_time};
use crate::model::{AgentFrame, FindingKind, Frame, State};

/// `frame` stands for the whole watch.
pub fn render(frame: &Frame, format: Format) -> Vec<u8> {
    match format {
        Format::Json => json::line(&WhyJson {
            schema: SCHEMA,
            host: &frame.host,
            simulated: frame.simulated,
            agents: frame.agents.iter().map(agent_json).collect(),
        }),
        Format::Csv => csv::frame(frame, true),
        Format::Folded => folded::findings(frame),
        _ => text::joined(&lines(frame)).into_bytes(),
    }
}

#[derive(Serialize)]
struct WhyJson<'a> {
    schema: u32,
    host: &'a str,
    simulated: bool,
    agents: Vec<AgentJson<'a>>,
}

#[derive(Serialize)]
struct AgentJson<'a> {
    id: String,
    name: &'a str,
    state: &'static str,
    verdict: Option<VerdictJson<'a>>,
    #[serde(flatten)]
    diagnosis: DiagnosisJson<'a>,
}

fn agent_json(agent: &AgentFrame) -> AgentJson<'_> {
    AgentJson {
        id: agent.id().to_string(),
        name: &agent.agent.identity.name,
        state: agent.state.name(),
        verdict: agent.verdict.as_ref().map(Into::into),
        diagnosis: agent.into(),
    }
}

fn lines(frame: &Frame) -> Vec<String> {
    let mut lines = vec![format!("{}, watched for {}", frame.host, short_duration(frame.window))];
    lines.extend(frame.simulated.then(|| text::SIMULATED.into()));
    lines.extend((!frame.has_gpus).then(|| NO_GPU.into()));
    for agent in &frame.agents {
        lines.extend([String::new(), heading(agent)]);
        let diagnosis = agent.diagnosis.as_deref().cloned().unwrap_or_default();
        for finding in &diagnosis.findings {
            let pid = finding.pid.map(|pid| format!(", pid {pid}")).unwrap_or_default();
            lines.push(format!(
                "  {} ({}{pid})",
                capitalised(&finding.headline()),
                finding.kind.name()
            ));
            lines.extend(wrapped("    ", &format!("{}.", capitalised(&finding.evidence))));
            for (index, place) in finding.blame.places.iter().enumerate() {
                let label = if index == 0 { "Where:" } else { "  and:" };
                lines.extend(wrapped("    ", &format!("{label} {place}")));
            }
            lines.extend(wrapped("    ", &format!("Fix: {}", finding.advice)));
        }
        if let Some(gap) = &diagnosis.stacks_gap {
            lines.extend(wrapped("  ", &format!("No stacks: {}.", gap.reason())));
        }
        match &diagnosis.unsure {
            Some(doubt) => lines.extend(wrapped("  ", &format!("Not sure: {doubt}."))),
            None if !diagnosis.findings.is_empty() => {}
            None if agent.state != State::Active => {
                lines.push(format!("  It is {}.", agent.state.name()))
            }
            None if diagnosis.steady.is_some() => {
                lines.push("  Nothing is wrong that these figures can show.".into())
            }
            None if agent.verdict.is_some() => lines.push("  It did no steady work.".into()),
            None => lines.push("  Not sure: how busy it is cannot be read; see `doctor`.".into()),
        }
        if let Some(verdict) = agent.verdict.as_ref().filter(|_| diagnosis.steady.is_some()) {
            let is_hung = FindingKind::Hung.is_in(&diagnosis.findings);
            let label = if is_hung { "Verdict before the hang" } else { "Verdict" };
            let text = format!("{label}: {}: {}.", verdict.kind.words(), verdict.evidence);
            lines.extend(wrapped("  ", &text));
        }
    }
    lines
}

fn heading(agent: &AgentFrame) -> String {
    let diagnosis = agent.diagnosis.as_deref();
    let steady = diagnosis
        .filter(|it| it.steady.is_some())
        .and_then(|it| Duration::try_from_secs_f64(it.steady_seconds).ok());
    let step = diagnosis.and_then(|it| it.step_seconds);
    let parts = [
        Some(agent.id().to_string()),
        Some(agent.agent.identity.name.clone()),
        steady.map(|length| format!("steady for {}", short_duration(length))),
        step.map(|seconds| format!("a step takes {}", step_time(seconds))),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join("  ")
}
