//! Phases, events, verdicts and metrics over one time axis.

use std::fmt::Write;
use std::ops::Range;
use std::time::SystemTime;

use maud::{Markup, html};

use super::axis::{Axis, WIDTH};
use crate::formats::report::words::length;
use crate::model::display::{clock_time, event_line, quantity};
use crate::model::portable::*;
use crate::model::report::{GpuReport, HostReport, PhaseKind, Point, Report, Series};
use crate::model::{Unit, seconds_of};

/// A title, and the metrics of which the first that a GPU has is drawn.
const CHARTS: [(&str, &[&str]); 9] = [
    ("Busy", &[GPU_BUSY]),
    ("Matrix units", &[MATRIX_BUSY]),
    ("Memory load", &[MEM_BUSY]),
    ("VRAM", &[VRAM_USED]),
    ("Power", &[POWER_DRAW]),
    ("Temperature", &[TEMP_JUNCTION, TEMP_EDGE]),
    ("Clock", &[CLOCK_GFX]),
    ("To other GPUs", &[XGMI_TX, NVLINK_TX]),
    ("From the host", &[PCIE_RX]),
];
/// The style sheet has a colour for each.
const MAX_LINES: usize = 8;
const HEIGHT: f64 = 200.0;
const MAX_MARKS: usize = 300;

type Gpu<'a> = (&'a HostReport, &'a GpuReport);

pub fn render(report: &Report) -> Markup {
    let axis = Axis(report.times());
    let mut drawn = Vec::from_iter(report.gpus());
    let count = drawn.len();
    if count > MAX_LINES {
        let urgency =
            |gpu: &GpuReport| gpu.totals.findings().first().map_or(u8::MAX, |it| it.kind.urgency());
        drawn.sort_by_key(|(_, gpu)| urgency(gpu));
        drawn.truncate(MAX_LINES);
    }
    html! {
        @if count > 0 {
            section.timelines {
                h2 { "Over time" }
                p.legend {
                    @for (index, (host, gpu)) in drawn.iter().enumerate() {
                        span.(format!("g{index}")) tabindex="0" { i {} (report.name_of(host, gpu)) } " "
                    }
                    span { i.band {} "lowest to highest" @if count > MAX_LINES { " of all " (count) } }
                    @if report.main_host().phase(PhaseKind::Stalls).is_some() { " " span { i.stalls {} "stall" } }
                }
                (ticks(&axis))
                (phases(report.main_host(), &axis))
                (events(report, &axis))
                (verdicts(report, &drawn, &axis))
                @for (title, names) in CHARTS { (chart(report, &drawn, title, names, &axis).unwrap_or_default()) }
                (ticks(&axis))
            }
        }
    }
}

fn ticks(axis: &Axis) -> Markup {
    let has_room =
        |(time, _): &(SystemTime, String)| (0.07 * WIDTH..0.93 * WIDTH).contains(&axis.x(*time));
    html! {
        div.ticks {
            @for (time, label) in axis.ticks().into_iter().filter(has_room) {
                span style=(axis.style(&(time..time))) { (label) }
            }
        }
    }
}

fn phases(host: &HostReport, axis: &Axis) -> Markup {
    let lane = |is_marked: bool| {
        let phases = host.phases.iter().enumerate();
        let phases = phases.filter(move |(_, it)| (it.kind == PhaseKind::Marked) == is_marked);
        let spans =
            phases.flat_map(|(index, it)| it.times.iter().map(move |times| (index, it, times)));
        let mut spans = Vec::from_iter(spans);
        spans.sort_by(|a, b| seconds_of(b.2).total_cmp(&seconds_of(a.2)));
        html! {
            @if !spans.is_empty() {
                div.lane {
                    @for (index, phase, times) in spans.into_iter().take(MAX_MARKS) {
                        @let title = format!("{}: {}", phase.name, length(seconds_of(times)));
                        span.(phase.kind.name()).odd[index % 2 == 1] style=(axis.style(times)) title=(title) { (phase.name) }
                    }
                }
            }
        }
    };
    html! { (lane(false)) (lane(true)) }
}

fn events(report: &Report, axis: &Axis) -> Markup {
    let mut events = Vec::from_iter(report.hosts.iter().flat_map(|host| &host.event_times));
    events.sort_by_key(|event| std::cmp::Reverse(event.severity));
    events.truncate(MAX_MARKS);
    html! {
        @if !events.is_empty() {
            h4 { "Events" small { "warnings in amber, errors in red" } }
            div.lane.events {
                @for event in events.into_iter().rev() {
                    @let title = format!("{} {:.120}", clock_time(event.time, false), event_line(event));
                    span.(event.severity.name()) style=(axis.style(&(event.time..event.time))) title=(title) {}
                }
            }
        }
    }
}

/// A row for each GPU, and a path for each kind of verdict in it.
fn verdicts(report: &Report, drawn: &[Gpu], axis: &Axis) -> Markup {
    let path = |row: usize, (host, gpu): &Gpu, kind| {
        let points = host.point_times.iter().zip(&gpu.verdicts);
        let runs =
            runs(points.map(|(times, verdict)| (times, (*verdict == Some(kind)).then_some(()))));
        let parts = runs.iter().filter_map(|run| {
            let (left, right) = (axis.x(run.first()?.0.start), axis.x(run.last()?.0.end));
            Some(format!("M{left:.1} {row}H{right:.1}v.85H{left:.1}z"))
        });
        String::from_iter(parts)
    };
    let kinds = report.verdicts();
    html! {
        h4 { "Verdict" @if drawn.len() > 1 { small { "a row for each GPU, with its colour at the left" } } }
        svg.verdicts viewBox=(format!("0 0 {WIDTH} {}", drawn.len())) preserveAspectRatio="none" role="img"
            aria-label="Verdicts over time" style=(format!("height:{}px", 4 + 7 * drawn.len())) {
            @for (row, gpu) in drawn.iter().enumerate() {
                path.(format!("g{row}")) d=(format!("M-11 {row}h8v.85h-8z")) {}
                @for &(kind, _) in &kinds {
                    path.(kind.name()) d=(path(row, gpu, kind)) {
                        title { (report.name_of(gpu.0, gpu.1)) ": " (kind.words()) }
                    }
                }
            }
        }
    }
}

/// The stretches of values between gaps, and between times in which nothing was recorded.
fn runs<'t, T>(
    points: impl Iterator<Item = (&'t Range<SystemTime>, Option<T>)>,
) -> Vec<Vec<(&'t Range<SystemTime>, T)>> {
    let mut runs: Vec<Vec<_>> = Vec::new();
    let mut end = None;
    for (times, value) in points {
        let goes_on = end == Some(times.start);
        end = value.as_ref().map(|_| times.end);
        match (value, runs.last_mut().filter(|_| goes_on)) {
            (Some(value), Some(run)) => run.push((times, value)),
            (Some(value), None) => runs.push(vec![(times, value)]),
            (None, _) => {}
        }
    }
    runs
}

fn chart<'a>(
    report: &'a Report,
    drawn: &[Gpu<'a>],
    title: &str,
    names: &[&str],
    axis: &Axis,
) -> Option<Markup> {
    let series_of = |gpu: &'a GpuReport| names.iter().find_map(|name| gpu.series(name));
    let all = Vec::from_iter(report.gpus().filter_map(|(host, gpu)| Some((host, series_of(gpu)?))));
    let (_, first) = all.first()?;
    let unit = first.metric.unit;
    let peak = all
        .iter()
        .flat_map(|(_, it)| it.points.iter().flatten())
        .map(|it| f64::from(it.max))
        .fold(0.0, f64::max);
    if peak <= 0.0 && names != [GPU_BUSY] {
        return None;
    }
    // A series far below its limit would be a flat line. But memory must not look full.
    let limit = all
        .iter()
        .filter_map(|(_, it)| it.limit)
        .reduce(f64::max)
        .filter(|limit| peak > 0.1 * limit || unit == Unit::Bytes);
    let top = if unit == Unit::Percent { 100.0 } else { limit.unwrap_or(1.05 * peak) }.max(peak);
    let y = |value: f32| (HEIGHT * (1.0 - f64::from(value) / top)).clamp(0.0, HEIGHT).round();
    let grid = axis.ticks().into_iter().map(|(time, _)| format!("M{:.1} 0V{HEIGHT}", axis.x(time)));
    let grid = grid.chain([format!("M0 {}H{WIDTH}", HEIGHT / 2.0)]);
    Some(html! {
        figure {
            h4 { (title) small { "0 to " (quantity(top, unit)) ", peak " (quantity(peak, unit)) } }
            svg.chart viewBox=(format!("0 0 {WIDTH} {HEIGHT}")) preserveAspectRatio="none" role="img" aria-label=(title) {
                path.grid d=(String::from_iter(grid)) {}
                path.band d=(band(&all, axis, y)) {}
                @for (index, (host, gpu)) in drawn.iter().enumerate() {
                    @if let Some(series) = series_of(gpu) {
                        path.line.(format!("g{index}")) d=(line(host, series, axis, y)) {}
                    }
                }
            }
        }
    })
}

fn line(host: &HostReport, series: &Series, axis: &Axis, y: impl Fn(f32) -> f64) -> String {
    let mut path = String::new();
    for run in runs(host.point_times.iter().zip(series.points.iter().copied())) {
        let (Some(first), Some(last)) = (run.first(), run.last()) else { continue };
        let _ = write!(path, "M{:.0} {}", axis.x(first.0.start), y(first.1.mean));
        for (times, point) in &run {
            let middle = (axis.x(times.start) + axis.x(times.end)) / 2.0;
            let _ = write!(path, " {middle:.0} {}", y(point.mean));
        }
        let _ = write!(path, "H{:.0}", axis.x(last.0.end).ceil());
    }
    path
}

/// In each column, from the lowest value of any GPU to the highest, so that no peak is lost.
fn band(all: &[(&HostReport, &Series)], axis: &Axis, y: impl Fn(f32) -> f64) -> String {
    let mut columns: Vec<Option<(f32, f32)>> = vec![None; WIDTH as usize];
    for (host, series) in all {
        for (times, point) in host.point_times.iter().zip(&series.points) {
            let Some(Point { min, max, .. }) = *point else { continue };
            let first = (axis.x(times.start).round() as usize).min(columns.len() - 1);
            let end = (axis.x(times.end).round() as usize).max(first + 1);
            for column in &mut columns[first..end] {
                *column =
                    Some(column.map_or((min, max), |(low, high)| (low.min(min), high.max(max))));
            }
        }
    }
    let edges =
        Vec::from_iter(columns.iter().map(|column| column.map(|(low, high)| (y(low), y(high)))));
    let (mut path, mut x) = (String::new(), 0);
    for alike in edges.chunk_by(|a, b| a == b) {
        if let Some((bottom, top)) = alike[0].filter(|(bottom, top)| bottom != top) {
            let _ = write!(path, "M{x} {top}h{}V{bottom}H{x}z", alike.len());
        }
        x += alike.len();
    }
    path
}
