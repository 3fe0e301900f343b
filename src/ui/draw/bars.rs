//! The top and bottom lines.

use ratatui::layout::{Margin, Rect};
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, take_left, take_right, take_top};
use super::dialogs::text_field;
use crate::model::Frame;
use crate::text::{clock_time, printable, short_duration};
use crate::ui::keymap::Action;
use crate::ui::state::{Filter, Target, VIEWS, View};
use crate::ui::theme::Tone;

/// From these widths on, the top line has the views' keys, and their names too.
const WITH_KEYS: u16 = 56;
const WITH_NAMES: u16 = 80;

fn tabs(canvas: &mut Canvas, area: &mut Rect) {
    let (app, width) = (canvas.app, area.width);
    // A time on the left matters more than the names of other views.
    let has_names = width >= WITH_NAMES + if app.is_in_the_past() { 30 } else { 0 };
    for &(view, action, name) in VIEWS.iter().rev() {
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
    let interval = short_duration(app.interval);
    let mut parts = vec![(4, canvas.bold("rocount-top", Tone::Accent))];
    if let Some(frame) = app.frame() {
        let badge = canvas.style(Tone::Warning).bold().reversed();
        parts.extend(frame.simulated.then(|| (0, Span::styled(" SIMULATED ", badge))));
        parts.push((2, canvas.span(&*frame.host, Tone::Text)));
        parts.extend(hardware(frame).map(|summary| (5, canvas.span(summary, Tone::Muted))));
    }
    parts.push(match app.frozen {
        Some(_) if let Some(frame) = app.frame().filter(|_| app.is_in_the_past()) => {
            let ago = short_duration(app.history().duration(app.history().cursor(), app.interval));
            (
                1,
                canvas.bold(
                    format!("■ paused {} -{ago}", clock_time(frame.time, false)),
                    Tone::Warning,
                ),
            )
        }
        Some(_) => (1, canvas.bold(format!("■ paused {interval}"), Tone::Warning)),
        None => (1, canvas.span(format!("● live {interval}"), Tone::Good)),
    });
    parts.extend(app.mine.map(|_| (1, canvas.bold("mine", Tone::Accent))));
    parts.extend(app.frame().and_then(|frame| frame.own_cpu).map(|percent| {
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
            vec![canvas.span(printable(&notice.text), notice.tone).into()],
        );
    }
    let mut hints = Vec::new();
    if app.picker.is_none() && app.dialog.is_none() {
        let pause = if app.frozen.is_some() { "resume" } else { "pause" };
        if app.frozen.is_some() {
            hints.extend([
                (Action::Earlier, "back"),
                (Action::Later, "on"),
                (Action::PreviousEvent, "event"),
            ]);
        }
        hints.extend_from_slice(match app.view {
            View::Overview => &[
                (Action::Counters, "counters"),
                (Action::Presets, "presets"),
                (Action::Open, "open"),
            ],
            View::Agent => &[
                (Action::Counters, "counters"),
                (Action::Presets, "presets"),
                (Action::Sort, "sort"),
            ],
            View::Links => &[(Action::Open, "open")],
            View::Processes => &[
                (Action::Sort, "sort"),
                (Action::Search, "filter"),
                (Action::Mine, "mine"),
                (Action::Signal, "signal"),
            ],
            View::Events => &[(Action::Open, "go there"), (Action::Search, "filter")],
        });
        let holds = app.selection.is_listening
            || app.frame().is_some_and(|frame| frame.caution().is_some());
        hints.extend(holds.then_some((Action::Release, "release")));
        hints.extend([(Action::Pause, pause), (Action::Snapshot, "snapshot")]);
        hints.extend([(Action::Slower, "slower"), (Action::Faster, "faster")]);
        hints.extend([(Action::ZoomOut, "more history"), (Action::ZoomIn, "less")]);
        hints.extend([(Action::Maximise, "charts"), (Action::Theme, "theme")]);
    }
    hints.extend([(Action::Help, "help"), (Action::Quit, "quit")]);
    canvas.hints(area, &hints);
}
