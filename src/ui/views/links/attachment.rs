//! How each GPU is attached: its hive, its NUMA node, its links as a whole, and its PCIe slot.

use crate::model::{AgentFrame, Unit, portable};
use crate::ui::prelude::*;

const COLUMNS: [(&str, u16); 9] = [
    ("", 6),
    ("HIVE", 5),
    ("NUMA", 5),
    ("UP", 6),
    ("EACH", 10),
    ("OUT", 10),
    ("PCIE", 10),
    ("GT/s", 10),
    ("REPLAYS", 8),
];
pub const WIDTH: u16 = 72;

pub fn draw(canvas: &mut Canvas, area: Rect, table: &mut Table, gpus: &[&AgentFrame]) {
    let columns = COLUMNS.map(|(title, width)| Column::right(title, width));
    let mut hives = Vec::new();
    for hive in gpus.iter().filter_map(|gpu| gpu.topology.as_ref()?.hive) {
        if !hives.contains(&hive) {
            hives.push(hive);
        }
    }
    table.highlight_width = Some(WIDTH - 1);
    table.draw(canvas, area, &columns, gpus, |canvas, gpu, mut cells| {
        canvas.line(cells.take(), canvas.bold(format!(" {}", gpu.id()), Tone::Text));
        for value in values(canvas, gpu, &hives) {
            cells.draw(canvas, value.unwrap_or(canvas.span("-", Tone::Faint)));
        }
    });
}

/// One for each column after the id.
fn values(canvas: &Canvas, gpu: &AgentFrame, hives: &[u64]) -> [Option<Span<'static>>; 8] {
    let plain = |text: String| canvas.span(text, Tone::Text);
    let degraded = |text: String| canvas.span(format!("▼{text}"), Tone::Warning);
    // Shows the metric's value and limit with `show`, or else its gap.
    let metric = |name: &str, show: &dyn Fn(f64, Option<f64>) -> Span<'static>| {
        let reading = gpu.reading(name).filter(|reading| !is_unsupported(reading))?;
        Some(match &reading.value {
            Ok(value) => show(*value, reading.limit),
            Err(gap) => canvas.gap(gap.kind, 7),
        })
    };

    let topology = gpu.topology.as_deref();
    // Hives go by letters, since their ids are too long to compare.
    let hive = topology.and_then(|topology| topology.hive);
    let hive = ('A'..='Z').zip(hives).find(|&(_, &id)| Some(id) == hive);
    let ports = gpu.link_states().count();
    let ports_up = gpu.link_states().filter(|&(_, is_up)| is_up).count();
    let link_capacity = gpu.links().iter().find_map(|link| link.capacity);
    let capacity = link_capacity.or(gpu.peers().iter().find_map(|peer| peer.capacity));
    [
        hive.map(|(letter, _)| plain(letter.into())),
        topology.and_then(|topology| topology.numa_node).map(|node| plain(node.to_string())),
        (ports > 0).then(|| {
            let text = format!("{ports_up}/{ports}");
            if (1..ports).contains(&ports_up) { degraded(text) } else { plain(text) }
        }),
        capacity.map(|rate| canvas.span(quantity(rate, Unit::BytesPerSecond), Tone::Muted)),
        metric(gpu.fabric().tx, &|rate, _| plain(quantity(rate, Unit::BytesPerSecond))),
        metric(portable::PCIE_WIDTH, &|lanes, limit| match limit {
            Some(max) if lanes < max => degraded(format!("x{lanes}/{max}")),
            _ => plain(format!("x{lanes}")),
        }),
        metric(portable::PCIE_SPEED, &|speed, limit| match limit {
            Some(max) if speed < max => degraded(format!("{}/{}", speed / 1e9, max / 1e9)),
            _ => plain((speed / 1e9).to_string()),
        }),
        metric(portable::PCIE_REPLAYS, &|count, _| {
            let tone = if count > 0.0 { Tone::Warning } else { Tone::Muted };
            canvas.span(quantity(count, Unit::Count), tone)
        }),
    ]
}
