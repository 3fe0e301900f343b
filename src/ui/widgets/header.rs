//! The top line: what is being watched, whether it is live, and a tab for each view.

use super::status::short_name;
use crate::model::Frame;
use crate::model::display::short_duration;
use crate::ui::prelude::*;

const MIN_WIDTH_FOR_TABS: u16 = 56;
const MIN_WIDTH_FOR_NAMES: u16 = 80;
const MIN_WIDTH_FOR_CLOCK: u16 = 100;
const MIN_WIDTH_FOR_SPACING: u16 = 120;
const MIN_WIDTH_FOR_JOBS: u16 = 140;

/// When the line is too long, the parts of each priority are dropped in this order.
#[derive(Clone, Copy, PartialEq)]
enum Priority {
    Hardware,
    Program,
    CpuUse,
    LocalHost,
    Always,
}

pub fn draw(canvas: &mut Canvas, mut area: Rect) {
    if area.width >= MIN_WIDTH_FOR_TABS {
        draw_tabs(canvas, &mut area);
    }
    let mut parts = parts(canvas);
    for dropped in [Priority::Hardware, Priority::Program, Priority::CpuUse, Priority::LocalHost] {
        if parts.iter().map(|(_, part)| part.width() + 2).sum::<usize>() > area.width.into() {
            parts.retain(|(priority, _)| *priority != dropped);
        }
    }
    let spans = parts.into_iter().flat_map(|(_, part)| [Span::raw(" "), part, Span::raw(" ")]);
    canvas.line(area, Line::from_iter(spans));
}

/// Where it has no room for the clock, the bottom line shows that.
pub fn has_clock(canvas: &Canvas) -> bool {
    canvas.buffer.area.width >= MIN_WIDTH_FOR_CLOCK || canvas.shared.shows_the_past()
}

/// Takes the right end of `area`.
fn draw_tabs(canvas: &mut Canvas, area: &mut Rect) {
    let shared = canvas.shared;
    // A time or a host on the left matters more than the names of other views.
    let reserved = if shared.shows_the_past() || shared.mode.is_remote() { 42 } else { 0 };
    let has_names = area.width >= MIN_WIDTH_FOR_NAMES + reserved;
    let spacing = if area.width >= MIN_WIDTH_FOR_SPACING { " " } else { "" };
    // On one machine the jobs matter less than the names of the other views.
    let has_jobs = shared.mode.is_remote() || area.width >= MIN_WIDTH_FOR_JOBS;
    let has_tab = |&view: &ViewId| view != ViewId::Jobs || has_jobs || view == shared.view;
    for view in shared.views().into_iter().filter(has_tab).rev() {
        let key = shared.options.keymap.label(Action::Show(view)).unwrap_or_default();
        let mut tab = Line::from(canvas.span(format!(" {key}"), Tone::Accent));
        if view == shared.view {
            tab.push_span(canvas.bold(format!(" {view} "), Tone::Text));
        } else if has_names {
            tab.extend([canvas.span(format!(" {view}"), Tone::Muted), Span::raw(spacing)]);
        } else {
            tab.push_span(" ");
        }
        let tab_area = take_right(area, tab.width() as u16);
        if view == shared.view {
            canvas.buffer.set_style(tab_area, canvas.style(Tone::Selection));
        }
        canvas.line(tab_area, tab);
        canvas.on_click(tab_area, Action::Show(view));
    }
}

fn parts<'a>(canvas: &Canvas<'a>) -> Vec<(Priority, Span<'a>)> {
    let shared = canvas.shared;
    let frame =
        shared.frame().filter(|_| !shared.view.is_of_all_hosts() || !shared.mode.is_remote());
    let mut parts = vec![(Priority::Program, canvas.bold("rocount-top", Tone::Accent))];
    if shared.shows_simulation() {
        let badge = canvas.style(Tone::Warning).bold().reversed();
        parts.push((Priority::Always, Span::styled(" SIMULATED ", badge)));
    }
    if let Some(frame) = frame {
        let priority = if shared.mode.is_remote() { Priority::Always } else { Priority::LocalHost };
        parts.push((priority, canvas.span(&*frame.host, Tone::Text)));
        let hardware = hardware(frame).map(|text| canvas.span(text, Tone::Muted));
        parts.extend(hardware.map(|span| (Priority::Hardware, span)));
    }
    parts.push((Priority::Always, liveness(canvas)));
    if has_clock(canvas) && !shared.shows_the_past() {
        parts
            .extend(shared.clock().map(|clock| (Priority::Always, canvas.span(clock, Tone::Text))));
    }
    if shared.is_recording {
        parts.push((Priority::Always, canvas.bold("● REC", Tone::Danger)));
    }
    if shared.options.mine.is_some() {
        parts.push((Priority::Always, canvas.bold("mine", Tone::Accent)));
    }
    if let Some(percent) = frame.and_then(|frame| frame.monitor_cpu) {
        let text = if percent < 1.0 { "<1%".into() } else { format!("{percent:.0}%") };
        let tone = if percent < 20.0 { Tone::Muted } else { Tone::Warning };
        parts.push((Priority::CpuUse, canvas.span(format!("own CPU {text}"), tone)));
    }
    parts
}

/// Whether the screen is live, paused or a replay.
fn liveness(canvas: &Canvas) -> Span<'static> {
    let shared = canvas.shared;
    let interval = short_duration(shared.interval);
    let time = shared.clock().unwrap_or_default();
    if let Mode::Replay(playback) = shared.mode {
        let symbol = if playback.is_playing { '►' } else { '■' };
        canvas.bold(format!("{symbol} replay {time} ×{}", playback.speed), Tone::Accent)
    } else if shared.shows_the_past() {
        let age = shared.duration_of(shared.history().cursor());
        canvas.bold(format!("■ paused {time} -{age}"), Tone::Warning)
    } else if shared.hosts.is_paused() {
        canvas.bold(format!("■ paused {interval}"), Tone::Warning)
    } else if shared.mode == Mode::Prometheus {
        let tone = if shared.hosts.server_error.is_none() { Tone::Good } else { Tone::Danger };
        canvas.span(format!("● prometheus {interval}"), tone)
    } else {
        canvas.span(format!("● live {interval}"), Tone::Good)
    }
}

/// `8 × MI300X`
fn hardware(frame: &Frame) -> Option<String> {
    let mut names: Vec<_> = frame.gpus().map(short_name).collect();
    let count = names.len();
    names.dedup();
    match names[..] {
        [] => None,
        [name] if count == 1 => Some(name.into()),
        [name] => Some(format!("{count} × {name}")),
        _ => Some(format!("{count} GPUs")),
    }
}
