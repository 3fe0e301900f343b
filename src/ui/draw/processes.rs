//! Who is on each GPU, and the selected process in full.

use ratatui::layout::{Margin, Rect};
use ratatui::text::Line;

use super::canvas::{Canvas, List, row, share_out, take_bottom, take_left, take_right, take_top};
use super::spark::{gap_tone, gap_word};
use super::{bars, chart};
use crate::analysis::SeriesOwner;
use crate::model::display::{pluralize, process_labels, quantity};
use crate::model::{Gap, Process, Reading};
use crate::ui::state::{FIELDS, Field, ProcessRow, Target};
use crate::ui::theme::Tone;

const SPARK: u16 = 9;
const LEAST_FOR_COMMAND: u16 = 16;
const DETAIL_HEIGHT: u16 = 3;
const CHART_SIZE: (u16, u16) = (38, 8);
/// Columns give way in this order.
const DISPENSABLE: [&str; 9] =
    ["ENC", "DEC", "EVICTED", "COPY", "GTT", "GFX", "COMP", "JOB", "USER"];
const UNKNOWN: &str = "(a pid of another namespace)";

struct Column {
    field: Field,
    title: &'static str,
    width: u16,
}

pub fn draw(canvas: &mut Canvas, mut area: Rect) {
    let app = canvas.app;
    let (rows, cursor) = app.processes();
    bars::list_heading(
        canvas,
        &mut area,
        pluralize(rows.len(), "process", "processes"),
        &app.process_filter,
    );
    let gap = app.own_agents().into_iter().find_map(|agent| agent.processes.gap.as_ref());
    if let Some(gap) = gap {
        canvas.line(
            take_bottom(&mut area, 1),
            canvas.span(format!(" The list may be incomplete: {gap}"), gap_tone(gap.kind)),
        );
    }
    let Some(&selected) = rows.get(cursor) else {
        let text = if app.process_filter.is_set() {
            " Nothing matches."
        } else {
            " No process is seen on a GPU."
        };
        return canvas.line(area, canvas.span(text, Tone::Muted));
    };
    let below = match area.height {
        ..10 => 0,
        10..30 => DETAIL_HEIGHT + 1,
        _ => DETAIL_HEIGHT + CHART_SIZE.1 + 4,
    };
    let height = (rows.len().min(1000) as u16 + 1).min(area.height - below);
    if !app.maximised {
        table(canvas, take_top(&mut area, height), &rows, cursor);
        take_top(&mut area, 1);
    }
    detail(canvas, take_top(&mut area, DETAIL_HEIGHT), selected);
    if area.height >= 5 {
        charts(canvas, area, selected);
    }
}

fn columns(rows: &[ProcessRow], room: u16, sort: Field) -> Vec<Column> {
    let column = |&(field, title): &(Field, &'static str)| {
        let longest = || rows.iter().filter_map(|row| Some(row.text(field)?.chars().count())).max();
        let width = match field {
            Field::Command => LEAST_FOR_COMMAND,
            Field::Metric(name) => {
                rows.iter().find_map(|row| row.process.value(name))?;
                if name.ends_with(".used") { 9 } else { 5 }
            }
            _ => longest()?.min(12) as u16,
        };
        Some(Column { field, title, width: width.max(title.len() as u16 + 1) })
    };
    let mut columns: Vec<_> = FIELDS.iter().filter_map(column).collect();
    for title in DISPENSABLE {
        if columns.iter().map(|column| column.width + 1).sum::<u16>() + SPARK + 2 > room {
            columns.retain(|column| column.title != title || column.field == sort);
        }
    }
    columns
}

fn table(canvas: &mut Canvas, mut area: Rect, rows: &[ProcessRow], cursor: usize) {
    let sort = &canvas.app.process_table;
    let columns = columns(rows, area.width.saturating_sub(2), sort.sort);
    canvas.geometry.process_fields = columns.iter().map(|column| column.field).collect();
    let spare = area.width.saturating_sub(columns.iter().map(|column| column.width + 1).sum());
    let spark = (spare / 4).clamp(SPARK, 40);
    // The place of each column in one line, and that of the sparkline, which comes before the command.
    let split = |line: Rect| {
        let (mut line, mut trend) = (line.inner(Margin::new(1, 0)), Rect::ZERO);
        let place = |column: &Column| match column.field {
            Field::Command => {
                trend = take_left(&mut line, spark + 2).inner(Margin::new(1, 0));
                line
            }
            _ => {
                let mut cell = take_left(&mut line, column.width + 1);
                take_right(&mut cell, 1);
                cell
            }
        };
        (Vec::from_iter(columns.iter().map(place)), trend)
    };
    let aligned = |field, line: Line<'static>| match field {
        Field::Pid | Field::Metric(_) => line.right_aligned(),
        _ => line,
    };

    let (places, trend) = split(take_top(&mut area, 1));
    canvas.line(trend, canvas.span("HISTORY", Tone::Muted));
    for (column, place) in columns.iter().zip(places) {
        let title =
            canvas.heading(column.title, (column.field == sort.sort).then(|| sort.is_ascending()));
        canvas.line(place, aligned(column.field, title.into()));
        canvas.target(place, Target::Field(column.field));
    }
    for (nth, at) in canvas.scroll(List::Processes, area, cursor, rows.len()).enumerate() {
        let (mut line, own) = (row(area, nth), rows[at]);
        let (places, trend) = split(line);
        for (column, place) in columns.iter().zip(places) {
            canvas.line(place, aligned(column.field, cell(canvas, own, column.field, place.width)));
        }
        if let Some(reading) = trend_of(own.process, sort.sort) {
            canvas.sparkline(trend, subject(own), reading);
        }
        take_right(&mut line, 1);
        if at == cursor {
            canvas.highlight(line);
        }
        canvas.target(line, Target::Process(own.key()));
    }
}

fn cell(canvas: &Canvas, row: ProcessRow, field: Field, width: u16) -> Line<'static> {
    let span = match field {
        Field::Metric(name) => match row.process.reading(name) {
            Some(Reading { value: Ok(value), metric, .. }) => {
                canvas.span(quantity(*value, metric.unit), Tone::Text)
            }
            Some(Reading { value: Err(gap), .. }) => {
                canvas.span(gap_word(gap.kind, width), Tone::Muted)
            }
            None => "".into(),
        },
        Field::Agent => canvas.bold(row.agent.to_string(), Tone::Text),
        Field::Command => row
            .text(field)
            .map_or(canvas.span(UNKNOWN, Tone::Muted), |text| canvas.span(text, Tone::Text)),
        _ => canvas.span(row.text(field).unwrap_or_default(), Tone::Muted),
    };
    span.into()
}

fn subject(row: ProcessRow) -> SeriesOwner {
    SeriesOwner(row.agent, Some(row.process.info.pid))
}

/// The figure that the table is sorted by, or else the best sign of the process's work.
fn trend_of(process: &Process, sort: Field) -> Option<&Reading> {
    match sort {
        Field::Metric(name) => process.reading(name),
        _ => {
            let signs = ["cu.occupancy", "engine.gfx", "engine.compute", "vram.used"];
            signs
                .into_iter()
                .filter_map(|name| process.reading(name))
                .find(|reading| reading.value.is_ok())
        }
    }
}

fn detail(canvas: &mut Canvas, area: Rect, own: ProcessRow) {
    let task = &own.process.info;
    let mut who = vec![canvas.bold(format!(" {} on {}", task.title(), own.agent), Tone::Accent)];
    who.extend(process_labels(task).map(|fact| canvas.span(format!("  {fact}"), Tone::Muted)));
    canvas.line(row(area, 0), who);
    canvas.line(
        row(area, 1),
        canvas.span(format!(" {}", own.text(Field::Command).unwrap_or(UNKNOWN.into())), Tone::Text),
    );
    let mut gaps =
        own.process.readings.iter().filter_map(|r| Some((&r.metric.name, r.value.as_ref().err()?)));
    if let Some((name, gap)) = gaps.rfind(|(_, gap)| **gap != Gap::no_window()) {
        canvas.line(row(area, 2), canvas.span(format!(" {name}: {gap}"), Tone::Muted));
    }
}

fn charts(canvas: &mut Canvas, mut area: Rect, own: ProcessRow) {
    let first = trend_of(own.process, canvas.app.process_table.sort);
    let is_further = |reading: &&Reading| reading.value.is_ok() && Some(*reading) != first;
    let readings: Vec<_> =
        first.into_iter().chain(own.process.readings.iter().filter(is_further)).collect();
    let across = usize::from(area.width / CHART_SIZE.0).clamp(1, 3);
    let bands = readings.chunks(across).take(usize::from(area.height / CHART_SIZE.1).max(1));
    let height = area.height / bands.len().max(1) as u16;
    for readings in bands {
        let band = take_top(&mut area, height);
        share_out(band, band.width, readings.len(), take_left)
            .zip(readings)
            .for_each(|(place, reading)| chart::draw(canvas, place, subject(own), reading));
    }
}
