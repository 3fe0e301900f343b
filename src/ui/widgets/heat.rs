//! A metric's instances side by side, so that an uneven one stands out.

use super::reading::{GAP_MARK, bar};
use crate::model::{Fold, GapKind, Instance, Reading, Unit};
use crate::ui::prelude::*;

const MAX_ROWS: usize = 4;
const MAX_TILE_WIDTH: usize = 26;

/// The height that the strip wants, border included. Zero for a metric with one instance.
pub fn height(reading: &Reading, width: u16) -> u16 {
    let inner_width = usize::from(width.saturating_sub(4)).max(1);
    match reading.instances.len() {
        0 | 1 => 0,
        _ if labels_fit(reading, inner_width) => 4,
        count => 2 + count.div_ceil(inner_width).min(MAX_ROWS) as u16,
    }
}

pub fn draw(canvas: &mut Canvas, area: Rect, reading: &Reading) {
    let unit = reading.metric.unit;
    let Some(first) = reading.instances.first().filter(|_| !area.is_empty()) else { return };
    let count = pluralize(reading.instances.len(), "instance", "instances");
    let dimensions: Vec<_> = first.at.indices().map(|(dimension, _)| dimension.name()).collect();
    let title = canvas.span(format!("{count} by {}", dimensions.join(" × ")), Tone::Muted);
    let values = || reading.instances.iter().flat_map(|instance| instance.value);
    let max = Fold::Max.apply(values());
    let range = Fold::Min.apply(values()).zip(max).map(|(min, max)| {
        canvas.span(format!("{} to {}", quantity(min, unit), quantity(max, unit)), Tone::Muted)
    });
    let inside = inset(canvas.frame(area, Tone::Faint, vec![title], Vec::from_iter(range)));
    if inside.is_empty() {
        return;
    }
    let top = if unit == Unit::Percent { 100.0 } else { max.unwrap_or(0.0) };
    if labels_fit(reading, inside.width.into()) {
        draw_labelled(canvas, inside, reading, top);
    } else {
        draw_dense(canvas, inside, &reading.instances, top);
    }
}

fn labels_fit(reading: &Reading, width: usize) -> bool {
    let tile_width = width / reading.instances.len();
    reading.instances.iter().all(|instance| label(reading, instance).chars().count() < tile_width)
}

fn label(reading: &Reading, instance: &Instance) -> String {
    match instance.value {
        Ok(value) => quantity(value, reading.metric.unit),
        Err(kind) => gap_word(kind, 7).into(),
    }
}

fn draw_labelled(canvas: &mut Canvas, mut area: Rect, reading: &Reading, top: f64) {
    let width = (usize::from(area.width) / reading.instances.len()).min(MAX_TILE_WIDTH) as u16;
    for instance in &reading.instances {
        let tile = Rect { width: width - 1, ..take_left(&mut area, width) };
        fill(canvas, line_at(tile, 0), instance.value, top);
        let value = canvas.span(label(reading, instance), Tone::Text);
        let index = instance.at.indices().last().map(|(_, index)| format!("{index}: "));
        let index = index.filter(|index| index.len() + value.width() <= tile.width.into());
        let index = canvas.span(index.unwrap_or_default(), Tone::Muted);
        canvas.line(line_at(tile, 1), vec![index, value]);
    }
}

/// Where there are more instances than cells, a cell shows the highest of several.
fn draw_dense(canvas: &mut Canvas, area: Rect, instances: &[Instance], top: f64) {
    let per_tile = instances.len().div_ceil(area.area() as usize);
    let tiles_per_row = instances.len().div_ceil(per_tile).div_ceil(area.height.into());
    let width = area.width / tiles_per_row as u16;
    let spacing = u16::from(width > 2);
    for (index, group) in instances.chunks(per_tile).enumerate() {
        let line = line_at(area, index / tiles_per_row);
        let x = line.x + (index % tiles_per_row) as u16 * width;
        let highest = Fold::Max.apply(group.iter().flat_map(|instance| instance.value));
        let value = highest.map_or(group[0].value, Ok);
        fill(canvas, Rect { x, width: width - spacing, ..line }, value, top);
    }
}

fn fill(canvas: &mut Canvas, tile: Rect, value: Result<f64, GapKind>, top: f64) {
    let (symbol, style) = match value.map(|value| if top > 0.0 { value / top } else { 0.0 }) {
        Ok(share) => (bar(share), Style::new().fg(canvas.theme().heat(share))),
        Err(_) => (GAP_MARK, canvas.style(Tone::Muted)),
    };
    for at in tile.positions() {
        canvas.put(at.x, at.y, symbol, style);
    }
}
