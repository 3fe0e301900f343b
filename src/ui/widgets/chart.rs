//! A metric's history as a line over a tinted area, on a scale that starts at zero.

use super::reading::{GAP_MARK, scale_top};
use crate::analysis::{Point, SeriesOwner, SeriesView};
use crate::model::{Event, Reading, Severity};
use crate::ui::prelude::*;

/// The bit of each braille dot, by column and then by row from the top.
const DOTS: [[u32; 4]; 2] = [[0x01, 0x02, 0x04, 0x40], [0x08, 0x10, 0x20, 0x80]];
const BLANK_BRAILLE: u32 = 0x2800;
/// A series further below its limit would be a flat line, so it is scaled to its peak instead.
const MIN_SHARE_OF_LIMIT: f64 = 0.04;
/// A narrower chart states its scale in the title, where that costs no columns.
const MIN_WIDTH_FOR_AXIS: u16 = 70;
/// A clock time, and a cell on either side.
const TIME_WIDTH: u16 = 10;
const TICK_SPACING: u16 = 24;

pub fn event_mark(event: &Event) -> char {
    match event.severity {
        Severity::Info => '•',
        Severity::Warning => '▲',
        Severity::Error => '!',
    }
}

#[derive(Clone, Copy)]
pub struct Chart<'a> {
    pub owner: SeriesOwner,
    pub reading: &'a Reading,
    /// The same metric of the other GPUs is drawn behind it.
    pub has_peers: bool,
}

impl<'a> Chart<'a> {
    pub fn new(owner: impl Into<SeriesOwner>, reading: &'a Reading) -> Self {
        Self { owner: owner.into(), reading, has_peers: false }
    }
}

/// Side by side. A click on an agent's chart opens that metric.
pub fn draw_row(canvas: &mut Canvas, mut area: Rect, charts: &[Chart]) {
    for (width, &chart) in even_parts(area.width, charts.len()).zip(charts) {
        let cell = take_left(&mut area, width);
        draw(canvas, cell, chart);
        if let SeriesOwner(agent, None) = chart.owner {
            canvas.targets.push((cell, Target::Chart(agent, chart.reading.metric.name.clone())));
        }
    }
}

pub fn draw(canvas: &mut Canvas, area: Rect, Chart { owner, reading, has_peers }: Chart) {
    let shared = canvas.shared;
    let metric = &reading.metric;
    let tone = Tone::of_metric(metric);
    let series = shared.history().series(owner, &metric.name);
    let series = series.map(|series| series.ending_at(shared.chart_end()));
    let summary = series.and_then(|series| series.summary(shared.span));
    let peak = summary.as_ref().map_or(0.0, |summary| summary.max);
    let limit = reading.limit.filter(|limit| peak > limit * MIN_SHARE_OF_LIMIT);
    let top = scale_top(metric.unit, limit, peak);
    let top_label = quantity(top, metric.unit);

    let has_axis = area.width >= MIN_WIDTH_FOR_AXIS;
    let value = canvas.value(reading, u16::MAX);
    let name = match owner.0 {
        _ if has_peers => format!("{}, all GPUs", metric.name),
        agent if Some(agent) != shared.agent_id() => format!("{agent} {}", metric.name),
        _ => metric.name.clone(),
    };
    let value = match has_peers {
        true => canvas.bold(format!("{} {value}", owner.0), tone),
        false => value,
    };
    let mut title = vec![canvas.bold(name.as_str(), tone)];
    let title_width = name.len() + value.width() + top_label.chars().count() + 12;
    if !has_axis && summary.is_some() && title_width <= area.width.into() {
        title.push(canvas.span(format!(" 0–{top_label}"), Tone::Muted));
    }
    let mut plot = canvas.frame(area, Tone::Faint, title, vec![value]);
    let Some((series, summary)) = series.zip(summary).filter(|_| !plot.is_empty()) else {
        let reason = reading.value.as_ref().err().map(ToString::to_string).unwrap_or_default();
        return canvas.paragraph(inset(plot), vec![canvas.span(reason, Tone::Muted).into()]);
    };
    if has_axis {
        let mut axis = take_left(&mut plot, top_label.chars().count() as u16 + 2);
        take_right(&mut axis, 1);
        canvas.text_right(line_at(axis, usize::from(axis.height) - 1), "0", Tone::Muted);
        canvas.text_right(line_at(axis, 0), top_label, Tone::Muted);
    }

    let [mean, max] = [summary.mean, summary.max].map(|value| quantity(value, metric.unit));
    let statistics = [format!(" mean {mean}  max {max} "), format!(" max {max} ")];
    let statistics = if has_peers { &[][..] } else { &statistics };
    draw_time_axis(canvas, Rect { y: area.bottom() - 1, height: 1, ..plot }, statistics);

    let points =
        |series| resample(series, shared.chart_span(), DOTS.len() * usize::from(plot.width));
    for peer in shared.agents().into_iter().filter(|it| has_peers && it.id() != owner.0) {
        let series = shared.history().series(peer.id(), &metric.name);
        if let Some(series) = series.filter(|_| peer.id().kind() == owner.0.kind()) {
            let points = points(series.ending_at(shared.chart_end()));
            draw_line(canvas, plot, &points, top, Tone::Muted, false);
        }
    }
    draw_line(canvas, plot, &points(series), top, tone, true);
    draw_cursor(canvas, plot);
    draw_events(canvas, plot, owner);
}

/// The times of both edges, the first of `statistics` that fits, and more times where there is room.
fn draw_time_axis(canvas: &mut Canvas, border: Rect, statistics: &[String]) {
    let shared = canvas.shared;
    let label_at = |x: u16| {
        let columns_back = usize::from(border.right() - 1 - x);
        let frames_back = columns_back * shared.chart_span() / usize::from(border.width - 1).max(1);
        shared.time_at(shared.chart_end() + frames_back).map(|time| shared.clock_time(time))
    };
    let mut rest = border;
    let first = take_left(&mut rest, TIME_WIDTH);
    canvas.text(first, format!(" {} ", label_at(border.x).unwrap_or_default()), Tone::Muted);
    let last = format!(" {} ", label_at(border.right() - 1).unwrap_or_default());
    if rest.width > TIME_WIDTH {
        canvas.text(take_right(&mut rest, TIME_WIDTH), last, Tone::Muted);
        take_right(&mut rest, 1);
    }
    if let Some(text) = statistics.iter().find(|text| text.chars().count() < rest.width.into()) {
        canvas.text(take_right(&mut rest, text.chars().count() as u16), text.as_str(), Tone::Muted);
    }
    while rest.width >= TICK_SPACING + 2 {
        take_left(&mut rest, TICK_SPACING - TIME_WIDTH);
        let tick = take_left(&mut rest, TIME_WIDTH);
        canvas.text(tick, format!("┴{} ", label_at(tick.x).unwrap_or_default()), Tone::Muted);
    }
}

/// `span` frames as `count` points: means where frames are many, interpolated where they are few.
fn resample(series: SeriesView, span: usize, count: usize) -> Vec<Option<Point>> {
    let stride = span.div_ceil(count.max(1));
    let buckets = series.buckets(span.div_ceil(stride) + 1, stride);
    let bucket = |position: f32| buckets.get(position as usize).copied().flatten();
    let point = |index: usize| {
        let position = index as f32 * (buckets.len() - 1) as f32 / (count - 1).max(1) as f32;
        match (bucket(position.floor()), bucket(position.ceil())) {
            (Some(Ok(before)), Some(Ok(after))) => {
                Some(Ok(before + (after - before) * position.fract()))
            }
            (_, after) => after,
        }
    };
    (0..count).map(point).collect()
}

/// A cell is two dots wide and four high. A depth counts dots from the top of the plot.
fn draw_line(
    canvas: &mut Canvas,
    plot: Rect,
    points: &[Option<Point>],
    top: f64,
    tone: Tone,
    is_main: bool,
) {
    let height = usize::from(plot.height);
    let depth_of = |value: f32| {
        let share = (f64::from(value) / top).clamp(0.0, 1.0);
        ((1.0 - share) * (4 * height - 1) as f64).round() as usize
    };
    let tint = |row: usize| canvas.theme().tint(tone, 0.2 - 0.15 * row as f64 / height as f64);
    let tints: Vec<_> = (0..height).filter(|_| is_main).map(tint).collect();
    let dimmed = canvas.theme().tint(tone, 0.6).filter(|_| !is_main);
    let style = dimmed.map_or(canvas.style(tone), |colour| canvas.style(tone).fg(colour));

    let mut previous_depth = None;
    let mut column = vec![0; height];
    for (x, pair) in (plot.x..).zip(points.chunks(2)) {
        column.fill(0);
        let mut mean_depth = None;
        for (dots, point) in DOTS.iter().zip(pair) {
            let depth = point.and_then(Result::ok).map(depth_of);
            let previous = std::mem::replace(&mut previous_depth, depth);
            let Some(depth) = depth else { continue };
            // A vertical stroke joins the point to the one before.
            let stroke = match previous {
                Some(previous) if previous < depth => previous + 1..depth + 1,
                Some(previous) if previous > depth => depth..previous,
                _ => depth..depth + 1,
            };
            for dot in stroke {
                column[dot / 4] |= dots[dot % 4];
            }
            mean_depth = Some((mean_depth.unwrap_or(depth) + depth) / 2);
        }
        for (row, &bits) in column.iter().enumerate() {
            let is_tinted = is_main && mean_depth.is_some_and(|depth| depth <= 4 * row + 1);
            if bits == 0 && !is_tinted {
                continue;
            }
            let Some(cell) = canvas.buffer.cell_mut((x, plot.y + row as u16)) else { continue };
            if is_tinted {
                cell.bg = tints[row].unwrap_or(cell.bg);
            }
            if bits != 0 {
                // Lines of peers that share a cell both keep their dots.
                let before = cell.symbol().chars().next().filter(|_| !is_main).map_or(0, u32::from);
                let bits =
                    bits | before.checked_sub(BLANK_BRAILLE).filter(|&it| it < 0x100).unwrap_or(0);
                cell.set_char(char::from_u32(BLANK_BRAILLE + bits).unwrap_or(' ')).set_style(style);
            }
        }
        if is_main && mean_depth.is_none() && pair.iter().any(Option::is_some) {
            canvas.put(x, plot.bottom() - 1, GAP_MARK, canvas.style(Tone::Muted));
        }
    }
}

/// The column of the frame of this age, if the chart covers it.
fn column_of(canvas: &Canvas, plot: Rect, age: usize) -> Option<u16> {
    let span = canvas.shared.chart_span();
    let frames_back = age.checked_sub(canvas.shared.chart_end()).filter(|&back| back <= span)?;
    Some(plot.right() - 1 - (frames_back * usize::from(plot.width - 1) / span) as u16)
}

/// During a pause, a vertical line marks the frame on screen.
fn draw_cursor(canvas: &mut Canvas, plot: Rect) {
    let column = column_of(canvas, plot, canvas.shared.history().cursor());
    let Some(x) = column.filter(|_| canvas.shared.hosts.is_paused()) else { return };
    for y in plot.top()..plot.bottom() {
        if canvas.buffer.cell((x, y)).is_some_and(|cell| cell.symbol() == " ") {
            canvas.put(x, y, '│', canvas.style(Tone::Accent));
        }
    }
}

/// Marks the events of the agent, its GPU and its partitions along the top.
fn draw_events(canvas: &mut Canvas, plot: Rect, SeriesOwner(agent, pid): SeriesOwner) {
    let shared = canvas.shared;
    let store = shared.history().store();
    let max_age = store.frames_held().saturating_sub(1);
    let oldest = store.time_at((shared.chart_end() + shared.chart_span() + 1).min(max_age));
    let Some((oldest, newest)) = oldest.zip(store.time_at(0)) else { return };
    let is_related = |event: &&Event| {
        let is_same_gpu = event.agent.is_some_and(|other| {
            other == agent || other.parent() == Some(agent) || agent.parent() == Some(other)
        });
        is_same_gpu && (pid.is_none() || event.pid.is_none() || pid == event.pid)
    };
    let events = shared.history().timeline.after(oldest);
    let events = events.take_while(|event| event.time <= newest + shared.interval);
    let mut events: Vec<_> = events.filter(is_related).collect();
    // Where several share a column, the most severe is drawn last and stays.
    events.sort_by_key(|event| event.severity);
    for event in events {
        if let Some(x) = store.age_at(event.time).and_then(|age| column_of(canvas, plot, age)) {
            canvas.put(x, plot.y, event_mark(event), canvas.style(Tone::of_event(event)).bold());
        }
    }
}
