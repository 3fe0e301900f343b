//! A reading in little room: its value or its gap, its sparkline, and what it means.

use crate::analysis::SeriesOwner;
use crate::model::{Gap, GapKind, Metric, Reading, Unit};
use crate::ui::prelude::*;
use crate::ui::shared::DEFAULT_SPAN;

/// Seven heights, not eight: a full block would touch the row above.
const BARS: [char; 7] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇'];
pub const GAP_MARK: char = '·';

/// `share` runs from 0 to 1.
pub fn bar(share: f64) -> char {
    BARS[(share.clamp(0.0, 1.0) * (BARS.len() - 1) as f64).round() as usize]
}

/// The top of a scale that holds values up to `peak`: 100%, the limit, or a round number.
pub fn scale_top(unit: Unit, limit: Option<f64>, peak: f64) -> f64 {
    match (unit, limit) {
        // CPU time has 100% for each core, and overshoots a little by rounding.
        (Unit::Percent, _) => 100.0 * (peak / 100.0 - 0.05).ceil().max(1.0),
        (_, Some(limit)) => limit.max(peak),
        (Unit::Celsius, _) => peak.max(100.0),
        (Unit::Bytes, _) => {
            (peak.ceil() as u64).checked_next_power_of_two().map_or(peak, |top| top as f64)
        }
        _ if peak <= 0.0 => 1.0,
        _ => {
            let decade = 10_f64.powf(peak.log10().floor());
            let steps = [1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 8.0].map(|step| step * decade);
            steps.into_iter().find(|&step| step >= peak).unwrap_or(10.0 * decade)
        }
    }
}

pub fn estimate_mark(metric: &Metric) -> &'static str {
    if metric.assumes.is_some() { "≈" } else { "" }
}

pub fn is_unsupported(reading: &Reading) -> bool {
    reading.value.as_ref().is_err_and(|gap| gap.kind == GapKind::Unsupported)
}

/// The longest word for a gap that fits `width`.
pub fn gap_word(kind: GapKind, width: u16) -> &'static str {
    let words: &[&str] = match kind {
        GapKind::Unsupported => &["unsupported", "n/a"],
        GapKind::Denied => &["denied", "deny"],
        GapKind::Asleep => &["asleep", "zz"],
        GapKind::Stale => &["stale", "?"],
        GapKind::NotVisible => &["not visible", "unseen", "?"],
        GapKind::NotScheduled => &["not scheduled", "waiting", "·"],
        GapKind::Saturated => &["saturated", "full"],
        GapKind::Reset => &["reset", "?"],
        GapKind::Error => &["error", "err"],
    };
    words.iter().find(|word| word.chars().count() <= width.into()).copied().unwrap_or("-")
}

/// `name: gap`, unless there is a value or the reading only awaits its second sample.
pub fn describe_gap(reading: &Reading) -> Option<String> {
    let gap = reading.value.as_ref().err().filter(|gap| **gap != Gap::no_window())?;
    Some(format!("{}: {gap}", reading.metric.name))
}

impl Canvas<'_> {
    pub fn gap(&self, kind: GapKind, width: u16) -> Span<'static> {
        self.span(gap_word(kind, width), Tone::of_gap(kind))
    }

    /// The value in bold, or else a word for the gap that fits `width`.
    pub fn value(&self, reading: &Reading, width: u16) -> Span<'static> {
        match &reading.value {
            Ok(value) => {
                let text = quantity(*value, reading.metric.unit);
                self.bold(format!("{}{text}", estimate_mark(&reading.metric)), Tone::Text)
            }
            Err(gap) => self.gap(gap.kind, width),
        }
    }

    /// Why the metric has no value, what it assumes, what it means (in `tone`), and its formula.
    pub fn explain<'m>(&self, metric: &'m Metric, gap: Option<&Gap>, tone: Tone) -> Vec<Line<'m>> {
        let gap = gap.map(|gap| self.span(gap.to_string(), Tone::of_gap(gap.kind)));
        let assumption = metric
            .assumes
            .as_ref()
            .map(|what| self.span(format!("An estimate: assumes that {what}"), Tone::Warning));
        let description = self.span(metric.description.as_str(), tone);
        let formula = metric.expression.as_ref().map(|formula| format!("= {formula}"));
        let formula = formula.map(|formula| self.span(formula, Tone::Muted));
        [gap, assumption, Some(description), formula]
            .into_iter()
            .flatten()
            .map(Line::from)
            .collect()
    }

    /// The newest value is at the right edge.
    pub fn sparkline(&mut self, area: Rect, owner: impl Into<SeriesOwner>, reading: &Reading) {
        let series = self.shared.history().series(owner, &reading.metric.name);
        let Some(series) = series.filter(|_| !area.is_empty()) else { return };
        let frames_per_cell = (self.shared.span / DEFAULT_SPAN).max(1);
        let points = series.buckets(area.width.into(), frames_per_cell);
        let peak = points.iter().flatten().flatten().copied().fold(0.0, f32::max);
        let top = scale_top(reading.metric.unit, reading.limit, peak.into());
        let tone = Tone::of_metric(&reading.metric);
        for (x, point) in (area.x..).zip(points) {
            match point {
                None => self.put(x, area.y, GAP_MARK, self.style(Tone::Faint)),
                Some(Err(_)) => self.put(x, area.y, GAP_MARK, self.style(Tone::Muted)),
                Some(Ok(value)) => {
                    let share = f64::from(value) / top;
                    let shade = self.theme().tint(tone, 0.5 + 0.5 * share.clamp(0.0, 1.0));
                    let style = shade.map_or(self.style(tone), |shade| self.style(tone).fg(shade));
                    self.put(x, area.y, bar(share), style);
                }
            }
        }
    }
}
