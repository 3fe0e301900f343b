//! A metric's instances side by side, so that an uneven one stands out.

use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;

use super::canvas::{Canvas, row, take_left};
use super::spark::{GAP_MARK, gap_word, level};
use crate::model::display::{pluralize, quantity};
use crate::model::{Fold, GapKind, Instance, Reading, Unit};
use crate::ui::theme::Tone;

const MAX_ROWS: usize = 4;
const WIDEST_TILE: usize = 26;

/// The height that the strip wants, border included. Zero for a metric with one instance.
pub fn height(reading: &Reading, width: u16) -> u16 {
    let (count, room) = (reading.instances.len(), usize::from(width.saturating_sub(4)).max(1));
    match count {
        0 | 1 => 0,
        _ if has_labels(reading, room) => 4,
        _ => 2 + count.div_ceil(room).min(MAX_ROWS) as u16,
    }
}

fn has_labels(reading: &Reading, room: usize) -> bool {
    let fits = |instance: &Instance| {
        label(reading, instance).chars().count() < room / reading.instances.len()
    };
    reading.instances.iter().all(fits)
}

fn label(reading: &Reading, instance: &Instance) -> String {
    instance
        .value
        .map_or_else(|kind| gap_word(kind, 7).into(), |value| quantity(value, reading.metric.unit))
}

pub fn draw(canvas: &mut Canvas, area: Rect, reading: &Reading) {
    let (instances, unit) = (&reading.instances, reading.metric.unit);
    let Some(first) = instances.first().filter(|_| !area.is_empty()) else { return };
    let values = || instances.iter().flat_map(|instance| instance.value);
    let range = Fold::Min.apply(values()).zip(Fold::Max.apply(values()));
    let dimensions: Vec<_> = first.at.indices().map(|(dimension, _)| dimension.name()).collect();
    let title = format!(
        "{} by {}",
        pluralize(instances.len(), "instance", "instances"),
        dimensions.join(" × ")
    );
    let extremes =
        range.map(|(min, max)| format!("{} to {}", quantity(min, unit), quantity(max, unit)));
    let aside = Vec::from_iter(extremes.map(|text| canvas.span(text, Tone::Muted)));
    let inside = canvas.panel(area, Tone::Faint, vec![canvas.span(title, Tone::Muted)], aside);
    let mut inside = inside.inner(Margin::new(1, 0));
    if inside.is_empty() {
        return;
    }

    let top = if unit == Unit::Percent { 100.0 } else { range.map_or(0.0, |(_, max)| max) };
    let paint = |canvas: &mut Canvas, cells: Rect, value: Result<f64, GapKind>| {
        let (symbol, style) = match value.map(|value| if top > 0.0 { value / top } else { 0.0 }) {
            Ok(share) => (level(share), Style::new().fg(canvas.app.theme.heat(share))),
            Err(_) => (GAP_MARK, canvas.style(Tone::Muted)),
        };
        cells.positions().for_each(|at| canvas.put(at.x, at.y, symbol, style));
    };
    let room = usize::from(inside.width);
    if has_labels(reading, room) {
        let width = (room / instances.len()).min(WIDEST_TILE) as u16;
        for instance in instances {
            let tile = Rect { width: width - 1, ..take_left(&mut inside, width) };
            paint(canvas, row(tile, 0), instance.value);
            let text = label(reading, instance);
            let index = instance.at.indices().last().map(|(_, index)| index.to_string());
            let index =
                index.filter(|index| index.len() + text.chars().count() + 1 < tile.width.into());
            let index =
                canvas.span(index.map(|index| index + ": ").unwrap_or_default(), Tone::Muted);
            canvas.line(row(tile, 1), vec![index, canvas.span(text, Tone::Text)]);
        }
        return;
    }
    // Where there are more instances than cells, a cell shows the highest of several.
    let per_cell = instances.len().div_ceil(room * usize::from(inside.height));
    let per_row = instances.len().div_ceil(per_cell).div_ceil(inside.height.into());
    let width = (room / per_row) as u16;
    for (nth, group) in instances.chunks(per_cell).enumerate() {
        let line = row(inside, nth / per_row);
        let cells = Rect {
            x: line.x + (nth % per_row) as u16 * width,
            width: width - u16::from(width > 2),
            ..line
        };
        let highest = Fold::Max.apply(group.iter().flat_map(|instance| instance.value));
        paint(canvas, cells, highest.map_or(group[0].value, Ok));
    }
}
