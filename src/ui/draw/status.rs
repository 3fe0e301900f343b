//! What is most worth saying about an agent.

use ratatui::layout::Rect;
use ratatui::text::Line;

use super::canvas::Canvas;
use crate::model::display::{agent_labels, outlier};
use crate::model::{AgentFrame, Gap, State, Verdict, VerdictKind};
use crate::ui::state::is_unsupported;
use crate::ui::theme::Tone;

/// Percent of the time. Less throttling than this is not worth a word.
const NOTABLE_THROTTLING: f64 = 5.0;

/// A few words, the gravest first. `None` when all is well.
pub fn status(agent: &AgentFrame) -> Option<(String, Tone)> {
    let at_least = |name, least: f64| agent.value(name).filter(|&value| value >= least);
    Some(match agent.state {
        State::Asleep => ("asleep".into(), Tone::Muted),
        State::Unresponsive | State::Gone => (format!("! {}", agent.state.name()), Tone::Danger),
        State::Active => {
            if let Some(errors) = at_least("ecc.uncorrected", 1.0) {
                (format!("! {errors} bad ECC"), Tone::Danger)
            } else if let Some(verdict) = &agent.verdict {
                let words = verdict.kind.words();
                if agent.outlier.is_some() {
                    (words + " ◂ odd", Tone::Warning)
                } else {
                    (words, tone_of(verdict.kind))
                }
            } else if agent.outlier.is_some() {
                ("◂ odd one out".into(), Tone::Warning)
            } else if agent.thermal_throttle_percent() >= Some(NOTABLE_THROTTLING) {
                ("▲ too hot".into(), Tone::Warning)
            } else if let Some(errors) = at_least("ecc.corrected", 1.0) {
                (format!("{errors} ECC fixed"), Tone::Muted)
            } else if agent.power_throttle_percent() >= Some(NOTABLE_THROTTLING) {
                ("power capped".into(), Tone::Muted)
            } else {
                agent.notes.first()?;
                ("▲ see note".into(), Tone::Warning)
            }
        }
    })
}

pub fn tone_of(kind: VerdictKind) -> Tone {
    match kind {
        VerdictKind::Idle => Tone::Muted,
        VerdictKind::ComputeBound => Tone::Compute,
        VerdictKind::MemoryBound => Tone::Memory,
        VerdictKind::LinkBound => Tone::Link,
        VerdictKind::Mixed => Tone::Text,
        VerdictKind::Underused | VerdictKind::Throttled => Tone::Warning,
    }
}

/// The verdict with its evidence, and how the agent is odd.
pub fn verdict_line(canvas: &Canvas, agent: &AgentFrame) -> Option<Line<'static>> {
    let verdict = agent.verdict.iter().flat_map(|Verdict { kind, evidence }| {
        [
            canvas.bold(format!(" {}", kind.words()), tone_of(*kind)),
            canvas.span(format!(": {evidence} "), Tone::Text),
        ]
    });
    let odd =
        agent.outlier.iter().map(|odd| canvas.span(format!(" ◂ {}", outlier(odd)), Tone::Warning));
    Some(Line::from_iter(verdict.chain(odd))).filter(|line| line.width() > 0)
}

/// Who the agent is.
pub fn identity_line(canvas: &mut Canvas, area: Rect, agent: &AgentFrame) {
    let identity = &agent.agent.identity;
    let mut spans = vec![canvas.bold(format!(" {}  ", agent.id()), Tone::Accent)];
    spans.extend(
        status(agent)
            .filter(|_| agent.verdict.is_none())
            .map(|(words, tone)| canvas.span(words + "  ", tone)),
    );
    spans.push(canvas.span(identity.name.clone(), Tone::Text));
    let mut room = usize::from(area.width).saturating_sub(Line::from(spans.clone()).width());
    for fact in agent_labels(identity).chain(identity.uuid.clone()) {
        let Some(left) = room.checked_sub(fact.len() + 2) else { break };
        room = left;
        spans.push(canvas.span(format!("  {fact}"), Tone::Muted));
    }
    canvas.line(area, spans);
}

/// A note on the agent, or else why some of its values are missing.
pub fn explanation(agent: &AgentFrame) -> Option<String> {
    let missing = agent.readings.iter().filter(|reading| !is_unsupported(reading));
    let mut gaps = missing.filter_map(|reading| Some((reading, reading.value.as_ref().err()?)));
    let gap = gaps.find(|(_, gap)| **gap != Gap::no_window());
    let note = agent.notes.first().map(ToString::to_string);
    note.or_else(|| gap.map(|(reading, gap)| format!("{}: {gap}", reading.metric.name)))
}
