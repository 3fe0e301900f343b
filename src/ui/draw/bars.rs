//! The top and bottom lines.

use ratatui::layout::{Margin, Rect};
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, take_left, take_right, take_top};
use super::dialogs::text_field;
use crate::model::Frame;
use crate::model::display::{clock_time, short_duration};
use crate::ui::keymap::Action;
use crate::ui::state::{App, Filter, Mode, Target, View};
use crate::ui::theme::Tone;

/// From these widths on, the top line has the views' keys, and their names too.
const WITH_KEYS: u16 = 56;
const WITH_NAMES: u16 = 80;

fn tabs(canvas: &mut Canvas, area: &mut Rect) {
    let (app, width) = (canvas.app, area.width);
    // A time on the left matters more than the names of other views.
    let has_names =
        width >= WITH_NAMES + if app.is_in_the_past() || app.has_several_hosts() { 30 } else { 0 };
    for &(view, action, name) in app.views().iter().rev() {
        let key = app.keymap.label(action).unwrap_or_default();
        let mut tab = Line::from(canvas.span(format!(" {key}"), Tone::Accent));
        match view == app.view {
            true => tab.push_span(canvas.bold(format!(" {name} "), Tone::Text)),
            false if has_names => tab.push_span(canvas.span(format!(" {name}"), Tone::Muted)),
            false => {}
        }
        tab.extend((view != app.view && (width >= 120 || !has_names)).then(|| Span::raw(" ")));
        let place = take_right(area, tab.width() as u16);
        if view == app.view {
            canvas.buffer.set_style(place, canvas.style(Tone::Selection));
        }
        canvas.line(place, tab);
        canvas.target(place, Target::Action(action));
    }
}

/// What a list holds, and its filter.
pub fn list_heading(canvas: &mut Canvas, area: &mut Rect, heading: String, filter: &Filter) {
    if area.height > 30 {
        take_top(area, 1);
    }
    let (mut line, heading) =
        (take_top(area, 1), canvas.span(format!(" {heading}   "), Tone::Muted));
    canvas.line(take_left(&mut line, heading.width() as u16), heading);
    if filter.is_typing || filter.is_set() {
        text_field(canvas, line, "Filter: ", &filter.input, filter.is_typing);
    }
}

pub fn header(canvas: &mut Canvas, mut area: Rect) {
    let app = canvas.app;
    if area.width >= WITH_KEYS {
        tabs(canvas, &mut area);
    }

    // Each part comes with its rank: the highest are dropped first when room is short.
    let mut parts = vec![(4, canvas.bold("rocount-top", Tone::Accent))];
    let badge = canvas.style(Tone::Warning).bold().reversed();
    parts.extend(app.shows_simulation().then(|| (0, Span::styled(" SIMULATED ", badge))));
    let frame = app.frame().filter(|_| app.view != View::Fleet);
    if let Some(frame) = frame {
        parts.push((
            if app.has_several_hosts() { 1 } else { 2 },
            canvas.span(&*frame.host, Tone::Text),
        ));
        parts.extend(hardware(frame).map(|summary| (5, canvas.span(summary, Tone::Muted))));
    }
    parts.push((1, liveness(canvas)));
    parts.extend(app.is_recording().then(|| (1, canvas.bold("● REC", Tone::Danger))));
    parts.extend(app.mine.map(|_| (1, canvas.bold("mine", Tone::Accent))));
    parts.extend(frame.and_then(|frame| frame.monitor_cpu).map(|percent| {
        let (text, tone) = match percent {
            ..1.0 => ("<1%".into(), Tone::Muted),
            _ => {
                (format!("{percent:.0}%"), if percent < 20.0 { Tone::Muted } else { Tone::Warning })
            }
        };
        (3, canvas.span(format!("own CPU {text}"), tone))
    }));
    for rank in [5, 4, 3, 2] {
        if parts.iter().map(|(_, part)| part.width() + 2).sum::<usize>() > area.width.into() {
            parts.retain(|(own, _)| *own != rank);
        }
    }
    let spans = parts.into_iter().flat_map(|(_, part)| [Span::raw(" "), part, Span::raw(" ")]);
    canvas.line(area, Line::from_iter(spans));
}

/// Whether the screen is live, paused or a replay.
fn liveness(canvas: &Canvas) -> Span<'static> {
    let app = canvas.app;
    let (interval, time) = (
        short_duration(app.interval),
        app.frame().map(|frame| clock_time(frame.time, false)).unwrap_or_default(),
    );
    match app.mode {
        Mode::Replay(playback) => {
            let symbol = if playback.is_playing { '►' } else { '■' };
            canvas.bold(format!("{symbol} replay {time} ×{}", playback.speed), Tone::Accent)
        }
        _ if app.is_in_the_past() => {
            let ago = short_duration(
                app.history().store().duration(app.history().cursor(), app.interval),
            );
            canvas.bold(format!("■ paused {time} -{ago}"), Tone::Warning)
        }
        _ if app.frozen.is_some() => canvas.bold(format!("■ paused {interval}"), Tone::Warning),
        Mode::Fleet => canvas.span(
            format!("● prometheus {interval}"),
            if app.complaint.is_none() { Tone::Good } else { Tone::Danger },
        ),
        _ => canvas.span(format!("● live {interval}"), Tone::Good),
    }
}

/// `8 × MI300X`
fn hardware(frame: &Frame) -> Option<String> {
    let mut names: Vec<_> = frame.gpus().map(|gpu| short_name(&gpu.agent.identity.name)).collect();
    let count = names.len();
    names.dedup();
    match names[..] {
        [] => None,
        [name] if count == 1 => Some(name.into()),
        [name] => Some(format!("{count} × {name}")),
        _ => Some(format!("{count} GPUs")),
    }
}

pub fn short_name(name: &str) -> &str {
    ["AMD ", "Instinct ", "NVIDIA "]
        .iter()
        .fold(name, |name, maker| name.strip_prefix(maker).unwrap_or(name))
}

/// One line, or as many as a notice needs.
pub fn footer_height(canvas: &Canvas, area: Rect) -> u16 {
    let length = canvas.app.notice.as_ref().map_or(0, |notice| notice.text.chars().count());
    match usize::from(area.width) - 2 {
        room if length <= room => 1,
        room => length.div_ceil(room - 8).min(usize::from(area.height) / 4) as u16,
    }
}

pub fn footer(canvas: &mut Canvas, area: Rect) {
    let app = canvas.app;
    if let Some(notice) = &app.notice {
        return canvas.paragraph(
            area.inner(Margin::new(1, 0)),
            vec![canvas.span(notice.text.as_str(), notice.tone).into()],
        );
    }
    let mut hints =
        if app.picker.is_none() && app.dialog.is_none() { hints(app) } else { Vec::new() };
    hints.extend([(Action::Help, "help"), (Action::Quit, "quit")]);
    canvas.hints(area, &hints);
}

/// The most useful first.
fn hints(app: &App) -> Vec<(Action, &'static str)> {
    use Action::*;
    let mut hints = match app.mode {
        Mode::Replay(playback) => vec![
            (Pause, if playback.is_playing { "pause" } else { "play" }),
            (Later, "step"),
            (FarLater, "leap"),
            (NextEvent, "event"),
            (Slower, "faster"),
        ],
        _ if app.frozen.is_some() => {
            vec![(Pause, "resume"), (Earlier, "back"), (Later, "on"), (PreviousEvent, "event")]
        }
        _ => Vec::new(),
    };
    let is_live = hints.is_empty();
    if app.can_choose() && matches!(app.view, View::Overview | View::Agent) {
        hints.extend([(Counters, "counters"), (Presets, "presets")]);
    }
    hints.extend_from_slice(match app.view {
        View::Fleet => &[(Open, "open"), (Sort, "sort"), (Search, "filter")],
        View::Overview | View::Links => &[(Open, "open")],
        View::Agent => &[(Sort, "sort")],
        View::Processes => {
            &[(Sort, "sort"), (Search, "filter"), (Mine, "mine"), (Signal, "signal")]
        }
        View::Events => &[(Open, "go there"), (Search, "filter")],
    });
    let holds = app.selection().wants_driver_events
        || app.frame().is_some_and(|frame| frame.cost_note().is_some());
    hints.extend((holds && app.can_choose()).then_some((Release, "release")));
    hints.extend(is_live.then_some((Pause, "pause")));
    hints.push((Snapshot, "snapshot"));
    if is_live {
        hints.extend([
            (Record, if app.is_recording() { "stop recording" } else { "record" }),
            (Slower, "slower"),
            (Faster, "faster"),
        ]);
    }
    hints.extend([
        (ZoomOut, "more history"),
        (ZoomIn, "less"),
        (Maximise, "charts"),
        (Theme, "theme"),
    ]);
    hints
}
