//! How each GPU is attached: its hive, its links as a whole, its slot and its NUMA node.

use ratatui::layout::Rect;
use ratatui::text::Span;

use super::canvas::{Canvas, List, row, take_left, take_right, take_top};
use super::spark::{gap_tone, gap_word};
use crate::model::display::quantity;
use crate::model::{AgentFrame, Reading, Unit};
use crate::ui::state::{Target, is_unsupported};
use crate::ui::theme::Tone;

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

pub fn table(canvas: &mut Canvas, mut area: Rect, gpus: &[&AgentFrame], cursor: usize) {
    let mut titles = take_top(&mut area, 1);
    for (title, width) in COLUMNS {
        canvas.right(take_left(&mut titles, width), canvas.span(title, Tone::Muted));
    }
    let mut hives = Vec::new();
    for hive in gpus.iter().filter_map(|gpu| gpu.topology.as_ref()?.hive) {
        hives.extend((!hives.contains(&hive)).then_some(hive));
    }
    for (nth, at) in canvas.scroll(List::Attachments, area, cursor, gpus.len()).enumerate() {
        let mut line = row(area, nth);
        take_right(&mut line, 1);
        let (whole, gpu) = (Rect { width: line.width.min(WIDTH - 1), ..line }, gpus[at]);
        canvas.line(
            take_left(&mut line, COLUMNS[0].1),
            canvas.bold(format!(" {}", gpu.id()), Tone::Text),
        );
        for (cell, (_, width)) in cells(canvas, gpu, &hives).into_iter().zip(&COLUMNS[1..]) {
            canvas
                .right(take_left(&mut line, *width), cell.unwrap_or(canvas.span("-", Tone::Faint)));
        }
        if at == cursor {
            canvas.highlight(whole);
        }
        canvas.target(whole, Target::Agent(gpu.id()));
    }
}

/// Hives go by letters, since their ids are too long to compare.
fn cells(
    canvas: &Canvas,
    gpu: &AgentFrame,
    hives: &[u64],
) -> [Option<Span<'static>>; COLUMNS.len() - 1] {
    let (topology, links) = (gpu.topology.as_deref(), gpu.links());
    let plain = |text: String| canvas.span(text, Tone::Text);
    let marked = |text: String, is_short: bool| match is_short {
        true => canvas.span(format!("▼{text}"), Tone::Warning),
        false => plain(text),
    };
    let shown = |name: &str, show: &dyn Fn(f64, &Reading) -> Span<'static>| {
        let reading = gpu.reading(name).filter(|reading| !is_unsupported(reading))?;
        Some(reading.value.as_ref().map_or_else(
            |gap| canvas.span(gap_word(gap.kind, 7), gap_tone(gap.kind)),
            |&value| show(value, reading),
        ))
    };
    let of_top = |prefix: &'static str, scale: f64| {
        move |value: f64, reading: &Reading| match reading.limit.filter(|&top| value < top) {
            Some(top) => marked(format!("{prefix}{}/{}", value / scale, top / scale), true),
            None => plain(format!("{prefix}{}", value / scale)),
        }
    };
    let (known, up) =
        (gpu.link_states().count(), gpu.link_states().filter(|&(_, is_up)| is_up).count());
    let capacity = links
        .iter()
        .find_map(|link| link.capacity)
        .or(gpu.peers().iter().find_map(|peer| peer.capacity));
    [
        hives
            .iter()
            .zip('A'..='Z')
            .find(|(hive, _)| topology.is_some_and(|own| own.hive == Some(**hive)))
            .map(|(_, letter)| plain(letter.into())),
        topology.and_then(|topology| topology.numa_node).map(|node| plain(node.to_string())),
        (known > 0).then(|| marked(format!("{up}/{known}"), 0 < up && up < known)),
        capacity.map(|rate| canvas.span(quantity(rate, Unit::BytesPerSecond), Tone::Muted)),
        shown(gpu.fabric().tx, &|rate, _| plain(quantity(rate, Unit::BytesPerSecond))),
        shown("pcie.width", &of_top("x", 1.0)),
        shown("pcie.speed", &of_top("", 1e9)),
        shown("pcie.replays", &|count, _| {
            canvas.span(
                quantity(count, Unit::Count),
                if count > 0.0 { Tone::Warning } else { Tone::Muted },
            )
        }),
    ]
}
