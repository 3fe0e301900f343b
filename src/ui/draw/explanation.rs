use ratatui::text::Line;

use super::canvas::Canvas;
use super::spark::gap_tone;
use crate::model::{Gap, Metric};
use crate::ui::theme::Tone;

/// Why the metric has no value, what it means (in `tone`), and its formula.
pub fn explanation<'a>(
    canvas: &Canvas,
    metric: &'a Metric,
    gap: Option<&Gap>,
    tone: Tone,
) -> Vec<Line<'a>> {
    let spans = [
        gap.map(|gap| canvas.span(gap.to_string(), gap_tone(gap.kind))),
        Some(canvas.span(metric.description.as_str(), tone)),
        metric.expression.as_ref().map(|formula| canvas.span(format!("= {formula}"), Tone::Muted)),
    ];
    spans.into_iter().flatten().map(Line::from).collect()
}
