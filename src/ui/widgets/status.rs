//! An agent in a line of text: who it is, how it is doing, and its verdict.

use crate::model::display::{agent_labels, capitalised, outlier};
use crate::model::{AgentFrame, AgentId, Finding, State, Verdict, portable};
use crate::ui::prelude::*;

/// Throttling for less of the time than this is not mentioned.
const MIN_THROTTLE_PERCENT: f64 = 5.0;

/// The most serious thing to say about an agent, in a few words.
pub struct Status {
    pub words: String,
    pub tone: Tone,
    /// The words are a verdict, and the agent is also an outlier.
    is_odd: bool,
    /// The words say only that it is an outlier.
    pub is_only_odd: bool,
}

impl Status {
    /// `None` when there is nothing to say.
    pub fn of(agent: &AgentFrame) -> Option<Self> {
        let errors = |name| agent.value(name).filter(|&count| count >= 1.0);
        let (words, tone) = if agent.state == State::Asleep {
            ("asleep".into(), Tone::Muted)
        } else if agent.state != State::Active {
            (format!("! {}", agent.state.name()), Tone::Danger)
        } else if let Some(count) = errors(portable::ECC_UNCORRECTED) {
            (format!("! {count} bad ECC"), Tone::Danger)
        } else if let Some(finding) = agent.findings().first() {
            (finding.kind.name().replace('_', " "), Tone::of_finding(finding.kind))
        } else if let Some(verdict) = &agent.verdict {
            let is_odd = agent.outlier.is_some();
            let tone = if is_odd { Tone::Warning } else { Tone::of_verdict(verdict.kind) };
            return Some(Self { words: verdict.kind.words(), tone, is_odd, is_only_odd: false });
        } else if agent.outlier.is_some() {
            let words = "◂ odd one out".into();
            return Some(Self { words, tone: Tone::Warning, is_odd: false, is_only_odd: true });
        } else if agent.thermal_throttle_percent() >= Some(MIN_THROTTLE_PERCENT) {
            ("▲ too hot".into(), Tone::Warning)
        } else if let Some(count) = errors(portable::ECC_CORRECTED) {
            (format!("{count} ECC fixed"), Tone::Muted)
        } else if agent.power_throttle_percent() >= Some(MIN_THROTTLE_PERCENT) {
            ("power capped".into(), Tone::Muted)
        } else if !agent.notes.is_empty() {
            ("▲ see note".into(), Tone::Warning)
        } else {
            return None;
        };
        Some(Self { words, tone, is_odd: false, is_only_odd: false })
    }

    pub fn text(&self) -> String {
        if self.is_odd { format!("{} ◂ odd", self.words) } else { self.words.clone() }
    }
}

/// The verdict with its evidence, and how the agent differs from its peers.
pub fn verdict_line(canvas: &Canvas, agent: &AgentFrame) -> Option<Line<'static>> {
    let mut spans = Vec::new();
    if let Some(Verdict { kind, evidence }) = &agent.verdict {
        spans.push(canvas.bold(format!(" {}", kind.words()), Tone::of_verdict(*kind)));
        spans.push(canvas.span(format!(": {evidence} "), Tone::Text));
    }
    if let Some(difference) = &agent.outlier {
        spans.push(canvas.span(format!(" ◂ {}", outlier(difference)), Tone::Warning));
    }
    (!spans.is_empty()).then(|| spans.into())
}

/// The headline with the evidence, the line at fault, and the advice. `owner` goes before them.
pub fn finding_lines(
    canvas: &Canvas,
    finding: &Finding,
    owner: Option<AgentId>,
) -> Vec<Line<'static>> {
    let headline = match owner {
        Some(owner) => format!("{owner} {}", finding.headline()),
        None => capitalised(&finding.headline()),
    };
    let headline = canvas.bold(headline, Tone::of_finding(finding.kind));
    let evidence = canvas.span(format!(": {}.", finding.evidence), Tone::Text);
    let place =
        finding.blame.places.first().map(|it| canvas.bold(it.sentence(), Tone::Text).into());
    let advice = canvas.span(finding.advice.clone(), Tone::Accent).into();
    [vec![headline, evidence].into()].into_iter().chain(place).chain([advice]).collect()
}

/// The agent's id and name, and as many of its labels as fit.
pub fn draw_identity(canvas: &mut Canvas, area: Rect, agent: &AgentFrame) {
    let identity = &agent.agent.identity;
    let mut spans = vec![canvas.bold(format!(" {}  ", agent.id()), Tone::Accent)];
    if let Some(status) =
        Status::of(agent).filter(|_| agent.verdict.is_none() && agent.findings().is_empty())
    {
        spans.push(canvas.span(status.text() + "  ", status.tone));
    }
    spans.push(canvas.span(identity.name.as_str(), Tone::Text));
    let mut width: usize = spans.iter().map(Span::width).sum();
    for label in agent_labels(identity).chain(identity.uuid.clone()) {
        width += label.len() + 2;
        if width > area.width.into() {
            break;
        }
        spans.push(canvas.span(format!("  {label}"), Tone::Muted));
    }
    canvas.line(area, spans);
}

/// The product's name without its brand: `MI300X`.
pub fn short_name(agent: &AgentFrame) -> &str {
    let mut name = agent.agent.identity.name.as_str();
    for brand in ["AMD ", "Instinct ", "NVIDIA "] {
        name = name.strip_prefix(brand).unwrap_or(name);
    }
    name
}
