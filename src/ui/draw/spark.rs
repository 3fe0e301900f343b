//! One-line pictures: sparklines and meters.

use ratatui::layout::Rect;

use super::canvas::Canvas;
use crate::analysis::SeriesOwner;
use crate::model::{GapKind, Reading, Unit};
use crate::ui::theme::Tone;

/// Seven heights, not eight: a full block would run into the row above.
const LEVELS: [char; 7] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇'];
pub const GAP_MARK: char = '·';
/// At this span and below, a sparkline gives each frame a cell.
const FRAMES_UNZOOMED: usize = 60;

/// `share` runs from 0 to 1.
pub fn level(share: f64) -> char {
    LEVELS[(share.clamp(0.0, 1.0) * (LEVELS.len() - 1) as f64).round() as usize]
}

/// The top of a scale that holds values up to `peak`: 100%, the limit, or a round number.
pub fn ceiling(unit: Unit, limit: Option<f64>, peak: f64) -> f64 {
    match (unit, limit) {
        (Unit::Percent, _) => 100.0,
        (_, Some(limit)) => limit.max(peak),
        (Unit::Celsius, _) => peak.max(100.0),
        (Unit::Bytes, _) => {
            (peak.ceil() as u64).checked_next_power_of_two().map_or(peak, |top| top as f64)
        }
        _ if peak <= 0.0 => 1.0,
        _ => {
            let decade = 10_f64.powf(peak.log10().floor());
            let mut steps =
                [1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 8.0].into_iter().map(|s| s * decade);
            steps.find(|&step| step >= peak).unwrap_or(10.0 * decade)
        }
    }
}

/// A gap in as few letters as `width` demands.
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

pub fn gap_tone(kind: GapKind) -> Tone {
    match kind {
        GapKind::Unsupported | GapKind::NotScheduled | GapKind::Asleep => Tone::Muted,
        _ => Tone::Warning,
    }
}

impl Canvas<'_, '_> {
    /// The newest value is at the right edge.
    pub fn sparkline(&mut self, area: Rect, subject: impl Into<SeriesOwner>, reading: &Reading) {
        let history = self.app.history();
        let Some(series) =
            history.series(subject, &reading.metric.name).filter(|_| !area.is_empty())
        else {
            return;
        };
        let stride = (self.app.span / FRAMES_UNZOOMED).max(1);
        let points = series.buckets(area.width.into(), stride);
        let peak = points.iter().flatten().flatten().fold(0.0, |peak: f32, &value| peak.max(value));
        let (top, tone) =
            (ceiling(reading.metric.unit, reading.limit, peak.into()), Tone::of(&reading.metric));
        for (x, point) in (area.x..).zip(points) {
            match point.map(|point| point.map(|value| f64::from(value) / top)) {
                None => self.put(x, area.y, GAP_MARK, self.style(Tone::Faint)),
                Some(Err(_)) => self.put(x, area.y, GAP_MARK, self.style(Tone::Muted)),
                Some(Ok(share)) => {
                    let shade = self.app.theme.tint(tone, 0.5 + 0.5 * share.clamp(0.0, 1.0));
                    let style = shade.map_or(self.style(tone), |shade| self.style(tone).fg(shade));
                    self.put(x, area.y, level(share), style);
                }
            }
        }
    }

    /// A heavy line on a faint track.
    pub fn meter(&mut self, area: Rect, share: f64, tone: Tone) {
        let filled = (share.clamp(0.0, 1.0) * f64::from(area.width)).round() as u16;
        for at in area.positions() {
            let (symbol, tone) =
                if at.x - area.x < filled { ('━', tone) } else { ('─', Tone::Faint) };
            self.put(at.x, at.y, symbol, self.style(tone));
        }
    }
}
