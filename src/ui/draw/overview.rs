//! A row for each agent, and charts of the selected one in the room that is left.

use ratatui::layout::Rect;

use super::bars::short_name;
use super::canvas::{Canvas, List, row, share_out, take_bottom, take_left, take_right, take_top};
use super::columns::{Column, Content, SPACING};
use super::spark::{gap_tone, gap_word};
use super::{chart, columns, heat, status};
use crate::model::display::NO_GPU;
use crate::model::{AgentFrame, GapKind, Reading, State, Unit};
use crate::ui::keymap::Action;
use crate::ui::state::{Target, is_unsupported};
use crate::ui::theme::Tone;

const STATUS_WIDTH: u16 = 15;
/// The least room in which charts are worth drawing.
const CHARTS_HEIGHT: u16 = 8;
const CHART_SIZE: (u16, u16) = (40, 11);

/// What to chart first, of what an agent has. Its other counters follow.
const HEADLINES: [&str; 18] = [
    "gpu.busy",
    "matrix.busy",
    "mem.read",
    "power.draw",
    "mem.busy",
    "temp.junction",
    "xgmi.tx",
    "clock.gfx",
    "cu.busy",
    "occupancy",
    "vram.used",
    "temp.edge",
    "nvlink.tx",
    "cpu.busy",
    "cpu.context_switches",
    "cpu.page_faults",
    "ram.used",
    "cpu.load",
];

pub fn draw(canvas: &mut Canvas, mut area: Rect, selected: &AgentFrame) {
    let app = canvas.app;
    if app.frame().is_some_and(|frame| !frame.has_gpus) {
        canvas.line(take_top(&mut area, 1), canvas.span(format!(" {NO_GPU}"), Tone::Warning));
    }
    if app.can_start_counters() && area.height > 6 {
        let (line, mut words) = (
            take_bottom(&mut area, 1),
            vec![canvas.span(" Hardware counters are off: ", Tone::Muted)],
        );
        words.extend(canvas.hint(Action::Start, "starts them, at some cost to the job"));
        canvas.line(line, words);
        canvas.target(line, Target::Action(Action::Start));
    }
    if area.height > 30 {
        take_top(&mut area, 1);
    }
    let agents = app.listed_agents();
    let wanted = agents.len().min(1000) as u16 + 1;
    let table_height = match area.height {
        _ if app.maximised => 0,
        height if wanted + CHARTS_HEIGHT <= height => wanted,
        height if height >= 36 => height - CHART_SIZE.1 - 2,
        height => wanted.min(height - 1),
    };
    table(canvas, take_top(&mut area, table_height), &agents, selected);

    if area.height > CHARTS_HEIGHT + 2 && !app.maximised {
        take_top(&mut area, 1);
    }
    let explanation = status::explanation(selected);
    if area.height > 1 || explanation.is_none() {
        status::identity_line(canvas, take_top(&mut area, 1), selected);
    }
    if let Some(line) = status::verdict_line(canvas, selected) {
        canvas.line(take_top(&mut area, 1), line);
    }
    if let Some(text) = explanation {
        canvas.line(take_top(&mut area, 1), canvas.span(format!(" {text}"), Tone::Muted));
    }
    if area.height >= 5 {
        charts(canvas, area, selected);
    }
}

fn table(canvas: &mut Canvas, mut area: Rect, agents: &[&AgentFrame], selected: &AgentFrame) {
    let id_width = if agents.iter().any(|agent| agent.id().parent().is_some()) { 10 } else { 7 };
    let status_width = match area.width {
        ..60 => 0,
        60..100 => STATUS_WIDTH,
        _ => STATUS_WIDTH + 5,
    };
    let columns = columns::fit(agents, area.width.saturating_sub(id_width + status_width + 1));

    let mut titles = take_top(&mut area, 1);
    canvas.line(take_left(&mut titles, id_width), canvas.span(" AGENT", Tone::Muted));
    for column in &columns {
        let (place, title) =
            (take_left(&mut titles, column.width()), canvas.span(&*column.title, Tone::Muted));
        match column.spec.content {
            Content::Share | Content::Value => canvas.right(place, title),
            _ => canvas.line(place, title),
        }
        take_left(&mut titles, SPACING);
    }
    if titles.width > 7 {
        canvas.line(titles, canvas.span("VERDICT", Tone::Muted));
    }

    let cursor = agents.iter().position(|agent| agent.id() == selected.id()).unwrap_or(0);
    for (nth, at) in canvas.scroll(List::Agents, area, cursor, agents.len()).enumerate() {
        let (agent, mut line) = (agents[at], row(area, nth));
        take_right(&mut line, 1);
        let whole = line;
        id_cell(canvas, take_left(&mut line, id_width), agent, agents.get(at + 1).copied());
        for column in &columns {
            cell(canvas, take_left(&mut line, column.width()), column, agent);
            take_left(&mut line, SPACING);
        }
        if let Some((words, tone)) = status::status(agent) {
            canvas.line(line, canvas.span(words, tone));
        }
        if at == cursor {
            canvas.highlight(whole);
        }
        canvas.target(whole, Target::Agent(agent.id()));
    }
}

fn id_cell(canvas: &mut Canvas, area: Rect, agent: &AgentFrame, next: Option<&AgentFrame>) {
    let id = agent.id();
    let tone = if agent.state == State::Active { Tone::Text } else { Tone::Muted };
    let has_partitions =
        || canvas.app.frame().is_some_and(|f| f.agents.iter().any(|a| a.id().parent() == Some(id)));
    let spans = match id.parent() {
        None if canvas.app.folded.contains(&id) && has_partitions() => {
            vec![canvas.bold(format!(" {id}"), tone), canvas.span("+", Tone::Muted)]
        }
        None => vec![canvas.bold(format!(" {id}"), tone)],
        parent => {
            let branch =
                if next.is_some_and(|next| next.id().parent() == parent) { " ├" } else { " └" };
            vec![canvas.span(branch, Tone::Faint), canvas.span(id.to_string(), tone)]
        }
    };
    canvas.line(area, spans);
}

fn cell(canvas: &mut Canvas, mut area: Rect, column: &Column, agent: &AgentFrame) {
    let identity = &agent.agent.identity;
    match column.spec.content {
        Content::Name if identity.partition.is_none() => {
            canvas.line(area, canvas.span(short_name(&identity.name), Tone::Muted));
        }
        Content::Address => {
            let pci =
                identity.pci.filter(|_| identity.partition.is_none()).map(|pci| pci.to_string());
            let pci = pci.as_deref().map(|pci| pci.trim_start_matches("0000:")).unwrap_or_default();
            canvas.line(area, canvas.span(pci, Tone::Muted));
            if let Some(index) = identity.hip_index.filter(|_| pci.len() < 9) {
                canvas.right(area, canvas.span(index.to_string(), Tone::Muted));
            }
        }
        _ => {
            let Some(reading) = column.spec.reading(agent) else { return };
            let place = take_left(&mut area, column.text_width);
            let text = match &reading.value {
                Ok(value) => canvas.span(column.text(reading, *value), value_tone(reading)),
                Err(gap) if gap.kind == GapKind::Unsupported => canvas.span("n/a", Tone::Muted),
                Err(gap) => canvas.span(gap_word(gap.kind, place.width), gap_tone(gap.kind)),
            };
            canvas.right(place, text);
            take_left(&mut area, 1);
            canvas.sparkline(area, agent.id(), reading);
        }
    }
}

/// Busy is good, so only heat near its limit gets a warning colour.
fn value_tone(reading: &Reading) -> Tone {
    let headroom = reading.limit.zip(reading.measured()).map(|(limit, value)| limit - value);
    match headroom.filter(|_| reading.metric.unit == Unit::Celsius) {
        Some(..=0.0) => Tone::Danger,
        Some(..=8.0) => Tone::Warning,
        _ => Tone::Text,
    }
}

pub fn charts(canvas: &mut Canvas, area: Rect, agent: &AgentFrame) {
    let focused = canvas.app.metric.as_deref().into_iter();
    let named = focused.chain(HEADLINES).filter_map(|name| agent.reading(name));
    let mut readings: Vec<&Reading> = Vec::new();
    for reading in named.chain(agent.readings.iter().filter(|reading| !reading.metric.is_sensor()))
    {
        let is_focused = Some(&reading.metric.name) == canvas.app.metric.as_ref();
        if (is_focused || !is_unsupported(reading))
            && !readings.iter().any(|r| std::ptr::eq(*r, reading))
        {
            readings.push(reading);
        }
    }
    chart_grid(canvas, area, agent, readings);
}

/// As many of `readings` as fit, and the first by instance if there is room.
pub fn chart_grid(
    canvas: &mut Canvas,
    mut area: Rect,
    agent: &AgentFrame,
    mut readings: Vec<&Reading>,
) {
    let Some(first) = readings.first() else { return };
    if area.height >= CHART_SIZE.1 + 4 {
        let height = heat::height(first, area.width);
        heat::draw(canvas, take_bottom(&mut area, height), first);
    }

    let across = usize::from(area.width / CHART_SIZE.0).clamp(1, 4);
    let down =
        usize::from(area.height / CHART_SIZE.1).clamp(1, 3).min(readings.len().div_ceil(across));
    readings.truncate(across * down);
    let bands = share_out(area, area.height, down, take_top);
    for (band, readings) in bands.zip(readings.chunks(readings.len().div_ceil(down))) {
        let places = share_out(band, band.width, readings.len(), take_left);
        for (place, reading) in places.zip(readings) {
            chart::draw(canvas, place, agent.id(), reading);
            canvas.target(place, Target::Metric(reading.metric.name.clone()));
        }
    }
}
