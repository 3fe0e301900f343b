//! The overview's short list of processes. The Procs view has the whole one.

use super::MIN_CHART_HEIGHT;
use crate::model::{AgentId, Process, Unit, Usage};
use crate::ui::prelude::*;
use crate::ui::views::processes::UNKNOWN_COMMAND;

/// Charts keep this much, unless that would leave no row for a process.
const CHART_HEIGHT: u16 = 7;
const MIN_WIDTH_FOR_ALL: u16 = 100;
/// A worker that uses this share of what the busiest does is about as busy.
const ALIKE: f64 = 0.8;
const TONES: [Tone; 8] = {
    use Tone::{Muted, Text};
    [Text, Muted, Muted, Text, Text, Text, Text, Text]
};

/// Takes its rows off the bottom of `area`. If not all fit, those of `selected` are among them.
pub fn draw(canvas: &mut Canvas, area: &mut Rect, selected: AgentId) {
    let shared = canvas.shared;
    let mut rows = Vec::new();
    for agent in shared.agents() {
        let mut own = Vec::from_iter(agent.processes.list.iter().filter(|it| shared.is_shown(it)));
        own.sort_by_key(|it| std::cmp::Reverse(it.value(Usage::Vram).unwrap_or(0.0) as u64));
        rows.extend(own.into_iter().map(|process| (agent.id(), process)));
    }
    let room = match area.height {
        height if height < MIN_CHART_HEIGHT => height,
        height if height < MIN_CHART_HEIGHT + 2 => 0,
        height => height.saturating_sub(CHART_HEIGHT).max(2),
    };
    let count = rows.len().min(usize::from(room.saturating_sub(1)));
    if count == 0 {
        return;
    }
    let mut area = take_bottom(area, table_height(count));
    canvas.on_click(area, Action::Show(ViewId::Processes));
    let first = rows.iter().position(|(agent, _)| *agent >= selected).unwrap_or(0);
    let visible = &rows[first.min(rows.len() - count)..][..count];

    let if_wide = |width| if area.width >= MIN_WIDTH_FOR_ALL { width } else { 0 };
    let columns = [
        Column::left(" AGENT", 8),
        Column::right("PID", 7),
        Column::left("USER", 8).indented(2),
        Column::right("VRAM", 9),
        Column::right("CPU", 6),
        Column::left("WORKERS", 11).indented(2),
        Column::right("RSS", if_wide(9)),
        Column::left("COMMAND", u16::MAX).indented(if_wide(2)),
    ];
    let heading = take_top(&mut area, 1);
    draw_titles(canvas, heading, &columns);
    if count < rows.len() {
        canvas.text_right(inset(heading), format!("{count} of {}", rows.len()), Tone::Muted);
    }
    for (&(agent, process), row) in visible.iter().zip(area.rows()) {
        let mut cells = Cells::of(&columns, row);
        for (text, tone) in texts(agent, process).into_iter().zip(TONES) {
            cells.draw(canvas, canvas.span(text, tone));
        }
    }
}

fn draw_titles(canvas: &mut Canvas, area: Rect, columns: &[Column]) {
    let mut cells = Cells::of(columns, area);
    for column in columns {
        cells.draw(canvas, canvas.span(column.title.clone(), Tone::Muted));
    }
}

fn texts(agent: AgentId, process: &Process) -> [String; 8] {
    let info = &process.info;
    let amount = |usage: Usage| match process.reading(usage.name()) {
        Some(reading) => match &reading.value {
            Ok(value) => quantity(*value, reading.metric.unit),
            Err(gap) => gap_word(gap.kind, 5).into(),
        },
        None => String::new(),
    };
    [
        format!(" {agent}"),
        info.pid.to_string(),
        info.owner().unwrap_or_default(),
        amount(Usage::Vram),
        amount(Usage::Cpu),
        workers(process).unwrap_or_default(),
        amount(Usage::Ram),
        info.command.clone().or(info.name.clone()).unwrap_or(UNKNOWN_COMMAND.into()),
    ]
}

/// `2 × 100%` where they are about equally busy, and otherwise their sum: `5: 130%`.
fn workers(process: &Process) -> Option<String> {
    let count = process.value(Usage::Workers)?;
    let percent = |value| quantity(value, Unit::Percent);
    Some(match process.value(Usage::WorkersCpu).zip(process.value(Usage::BusiestWorker)) {
        Some((all, busiest)) if count > 0.0 && all / count >= ALIKE * busiest => {
            format!("{count} × {}", percent(all / count))
        }
        Some((all, _)) if count > 0.0 => format!("{count}: {}", percent(all)),
        _ => count.to_string(),
    })
}
