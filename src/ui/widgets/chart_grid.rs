//! Several charts of one agent.

use crate::model::portable::*;
use crate::model::{AgentFrame, Reading};
use crate::ui::prelude::*;

pub const MIN_CHART_SIZE: Size = Size::new(40, 11);

/// What to chart first, of what an agent has. Its other counters follow.
#[rustfmt::skip]
const KEY_METRICS: [&str; 18] = [
    GPU_BUSY, MATRIX_BUSY, MEM_READ, POWER_DRAW, MEM_BUSY, TEMP_JUNCTION, XGMI_TX, CLOCK_GFX,
    CU_BUSY, OCCUPANCY, VRAM_USED, TEMP_EDGE, NVLINK_TX,
    "cpu.busy", "cpu.context_switches", "cpu.page_faults", "ram.used", "cpu.load",
];

/// The chosen metric, and then the agent's most important ones.
pub fn draw_key_metrics(canvas: &mut Canvas, area: Rect, agent: &AgentFrame) {
    let chosen = canvas.shared.chosen_metric.as_ref().and_then(|name| agent.reading(name));
    let key_readings = KEY_METRICS.iter().filter_map(|name| agent.reading(name));
    let counters = agent.readings.iter().filter(|reading| !reading.metric.is_sensor());
    let mut readings = Vec::from_iter(chosen);
    for reading in key_readings.chain(counters) {
        if !is_unsupported(reading) && !readings.iter().any(|&other| std::ptr::eq(other, reading)) {
            readings.push(reading);
        }
    }
    draw(canvas, area, agent, &readings);
}

/// As many of `readings` as fit, and the instances of the first if there is room.
pub fn draw(canvas: &mut Canvas, mut area: Rect, agent: &AgentFrame, readings: &[&Reading]) {
    let Some(first) = readings.first() else { return };
    if area.height >= MIN_CHART_SIZE.height + 4 {
        let height = heat::height(first, area.width);
        heat::draw(canvas, take_bottom(&mut area, height), first);
    }
    let columns = usize::from(area.width / MIN_CHART_SIZE.width).clamp(1, 4);
    let rows = usize::from(area.height / MIN_CHART_SIZE.height).clamp(1, 3);
    let rows = rows.min(readings.len().div_ceil(columns));
    let readings = &readings[..readings.len().min(columns * rows)];
    let bands = readings.chunks(readings.len().div_ceil(rows));
    for (height, readings) in even_parts(area.height, rows).zip(bands) {
        chart::draw_row(canvas, take_top(&mut area, height), agent.id().into(), readings);
    }
}
