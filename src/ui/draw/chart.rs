//! A metric's history as a line over a tinted area, with anchored axes.

use ratatui::layout::{Margin, Rect};
use ratatui::text::Line;

use super::canvas::{Canvas, row, take_left, take_right};
use super::events::mark;
use super::spark::{GAP_MARK, ceiling, gap_tone, gap_word};
use crate::analysis::{Point, SeriesOwner, SeriesView};
use crate::model::display::{quantity, short_duration};
use crate::model::{Event, Reading};
use crate::ui::theme::Tone;

/// The bit of each braille dot, by column and then by row from the top.
const DOTS: [[u8; 4]; 2] = [[0x01, 0x02, 0x04, 0x40], [0x08, 0x10, 0x20, 0x80]];
/// Below this share of its limit, a series would be a flat line, so it gets a scale of its own.
const FAR_BELOW_LIMIT: f64 = 0.04;

const WIDE: u16 = 70;

pub fn draw(canvas: &mut Canvas, area: Rect, subject: impl Into<SeriesOwner>, reading: &Reading) {
    let subject = subject.into();
    let (app, metric) = (canvas.app, &reading.metric);
    let tone = Tone::of(metric);
    let now = match &reading.value {
        Ok(value) => canvas.bold(quantity(*value, metric.unit), Tone::Text),
        Err(gap) => canvas.span(gap_word(gap.kind, u16::MAX), gap_tone(gap.kind)),
    };
    let series =
        app.history().series(subject, &metric.name).map(|series| series.ending_at(app.chart_end()));
    let past = series.and_then(|series| Some((series, series.summary(app.span)?)));
    let peak = past.as_ref().map_or(0.0, |(_, summary)| summary.max);
    let top =
        ceiling(metric.unit, reading.limit.filter(|limit| peak > limit * FAR_BELOW_LIMIT), peak);
    let label = quantity(top, metric.unit);

    // A narrow chart states its scale in the title, where that costs no columns.
    let has_axis = area.width >= WIDE;
    let mut title = vec![canvas.bold(metric.name.as_str(), tone)];
    let used = metric.name.len() + now.width() + label.chars().count() + 12;
    if !has_axis && past.is_some() && used <= area.width.into() {
        title.push(canvas.span(format!(" 0–{label}"), Tone::Muted));
    }
    let mut plot = canvas.panel(area, Tone::Faint, title, vec![now]);
    let Some((series, summary)) = past.filter(|_| !plot.is_empty()) else {
        let reason = reading.value.as_ref().err().map(ToString::to_string).unwrap_or_default();
        let reason = canvas.span(reason, Tone::Muted);
        return canvas.paragraph(plot.inner(Margin::new(1, 0)), vec![reason.into()]);
    };
    if has_axis {
        let mut axis = take_left(&mut plot, label.chars().count() as u16 + 2);
        take_right(&mut axis, 1);
        canvas.right(row(axis, usize::from(axis.height) - 1), canvas.span("0", Tone::Muted));
        canvas.right(row(axis, 0), canvas.span(label, Tone::Muted));
    }

    let edge = Rect { y: area.bottom() - 1, height: 1, ..plot };
    let age = short_duration(
        app.history().store().duration(app.chart_end() + app.chart_span(), app.interval),
    );
    let [mean, max] = [summary.mean, summary.max].map(|value| quantity(value, metric.unit));
    let figures = format!(" mean {mean}  max {max} ");
    if figures.len() + age.len() + 3 < edge.width.into() {
        canvas.right(edge, canvas.span(figures, Tone::Muted));
    }
    canvas.line(edge, Line::from(canvas.span(format!(" -{age} "), Tone::Muted)));

    let points = resample(canvas, series, 2 * usize::from(plot.width));
    plot_line(canvas, plot, &points, top, tone);
    annotate(canvas, plot, subject);
}

/// Marks the subject's events along the top, and the cursor as a line.
fn annotate(canvas: &mut Canvas, plot: Rect, SeriesOwner(agent, pid): SeriesOwner) {
    let (app, history) = (canvas.app, canvas.app.history());
    let (end, span) = (app.chart_end(), app.chart_span());
    let column = |age: usize| {
        let back = age.checked_sub(end).filter(|&back| back <= span)?;
        Some(plot.right() - 1 - (back * usize::from(plot.width - 1) / span) as u16)
    };
    if let Some(x) = column(history.cursor()).filter(|_| app.frozen.is_some()) {
        for y in plot.top()..plot.bottom() {
            if canvas.buffer.cell((x, y)).is_some_and(|cell| cell.symbol() == " ") {
                canvas.put(x, y, '│', canvas.style(Tone::Accent));
            }
        }
    }
    let is_its_own = |event: &&Event| {
        let is_of_agent = event.agent.is_some_and(|own| {
            own == agent || own.parent() == Some(agent) || agent.parent() == Some(own)
        });
        is_of_agent && (pid.is_none() || event.pid.is_none() || pid == event.pid)
    };
    let oldest = history
        .store()
        .time_at((end + span + 1).min(history.store().frames_held().saturating_sub(1)));
    let recent = oldest.into_iter().flat_map(|time| history.timeline.after(time));
    let mut marks: Vec<_> = recent
        .take_while(|event| {
            history.store().time_at(0).is_some_and(|last| event.time <= last + app.interval)
        })
        .filter(is_its_own)
        .filter_map(|event| Some((column(history.store().age_at(event.time)?)?, event)))
        .collect();
    // The gravest is drawn last, and so is the one that shows.
    marks.sort_by_key(|(_, event)| event.kind.severity());
    for (x, event) in marks {
        canvas.put(
            x,
            plot.y,
            mark(event.kind.severity()),
            canvas.style(Tone::of_event(event)).bold(),
        );
    }
}

/// The span as `count` points: means where frames are many, a slope between them where few.
fn resample(canvas: &Canvas, series: SeriesView, count: usize) -> Vec<Option<Point>> {
    let span = canvas.app.chart_span();
    let stride = span.div_ceil(count.max(1));
    let buckets = series.buckets(span.div_ceil(stride) + 1, stride);
    let point = |nth: usize| {
        let place = nth as f32 * (buckets.len() - 1) as f32 / (count - 1).max(1) as f32;
        let at = |place: f32| buckets.get(place as usize).copied().flatten();
        match (at(place.floor()), at(place.ceil())) {
            (Some(Ok(before)), Some(Ok(after))) => {
                Some(Ok(before + (after - before) * place.fract()))
            }
            (_, after) => after,
        }
    };
    (0..count).map(point).collect()
}

fn plot_line(canvas: &mut Canvas, plot: Rect, points: &[Option<Point>], top: f64, tone: Tone) {
    let lowest = 4 * usize::from(plot.height) - 1;
    let depth = |value: f32| {
        ((1.0 - (f64::from(value) / top).clamp(0.0, 1.0)) * lowest as f64).round() as usize
    };
    let rows = 0..usize::from(plot.height);
    let fade = |row: usize| 0.2 - 0.15 * row as f64 / f64::from(plot.height);
    let tints: Vec<_> = rows.clone().map(|row| canvas.app.theme.tint(tone, fade(row))).collect();

    let (mut before, mut column, ink) = (None, vec![0; rows.len()], canvas.style(tone));
    for (x, pair) in (plot.x..).zip(points.chunks(2)) {
        column.fill(0);
        let mut surface = None;
        for (dots, point) in DOTS.iter().zip(pair) {
            let here = point.and_then(Result::ok).map(depth);
            if let Some(here) = here {
                let from: usize = before.unwrap_or(here);
                let stroke = if from < here {
                    from + 1..=here
                } else {
                    here..=from.saturating_sub(1).max(here)
                };
                stroke.for_each(|dot| column[dot / 4] |= dots[dot % 4]);
                surface = Some(surface.map_or(here, |other: usize| (other + here) / 2));
            }
            before = here;
        }
        for ((y, &bits), (nth, tint)) in (plot.y..).zip(&column).zip(tints.iter().enumerate()) {
            let is_under = surface.is_some_and(|surface| surface <= 4 * nth + 1);
            let Some(cell) = canvas.buffer.cell_mut((x, y)) else { continue };
            cell.bg = tint.filter(|_| is_under).unwrap_or(cell.bg);
            if let Some(symbol) = char::from_u32(0x2800 + u32::from(bits)).filter(|_| bits != 0) {
                cell.set_char(symbol).set_style(ink);
            }
        }
        if surface.is_none() && pair.iter().any(Option::is_some) {
            canvas.put(x, plot.bottom() - 1, GAP_MARK, canvas.style(Tone::Muted));
        }
    }
}
