//! The top and bottom lines.

use ratatui::layout::{Margin, Rect};
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, take_right};
use crate::model::Frame;
use crate::text::{printable, short_duration};
use crate::ui::keymap::Action;
use crate::ui::state::{Target, View};
use crate::ui::theme::Tone;

const TABS: [(View, Action, &str); 2] =
    [(View::Overview, Action::Overview, "Overview"), (View::Agent, Action::AgentView, "Agent")];

pub fn header(canvas: &mut Canvas, mut area: Rect) {
    let app = canvas.app;
    if area.width >= 72 {
        for &(view, action, name) in TABS.iter().rev() {
            let key = app.keymap.label(action).unwrap_or_default();
            let name = if view == app.view {
                canvas.bold(name, Tone::Text)
            } else {
                canvas.span(name, Tone::Muted)
            };
            let tab =
                Line::from(vec![canvas.span(format!(" {key} "), Tone::Accent), name, " ".into()]);
            let place = take_right(&mut area, tab.width() as u16);
            if view == app.view {
                canvas.buffer.set_style(place, canvas.style(Tone::Selection));
            }
            canvas.line(place, tab);
            canvas.target(place, Target::Action(action));
        }
    }

    // Each part comes with its rank: the highest are dropped first when room is short.
    let interval = short_duration(app.interval);
    let mut parts = vec![(3, canvas.bold("rocount-top", Tone::Accent))];
    if let Some(frame) = app.frame() {
        let badge = canvas.style(Tone::Warning).bold().reversed();
        parts.extend(frame.simulated.then(|| (0, Span::styled(" SIMULATED ", badge))));
        parts.push((2, canvas.span(&*frame.host, Tone::Text)));
        parts.extend(hardware(frame).map(|summary| (4, canvas.span(summary, Tone::Muted))));
    }
    parts.push(match app.frozen {
        Some(_) => (1, canvas.bold(format!("■ paused {interval}"), Tone::Warning)),
        None => (1, canvas.span(format!("● live {interval}"), Tone::Good)),
    });
    parts.extend(app.frame().and_then(|frame| frame.own_cpu).map(|percent| {
        let (text, tone) = match percent {
            ..1.0 => ("<1%".into(), Tone::Muted),
            _ => {
                (format!("{percent:.0}%"), if percent < 20.0 { Tone::Muted } else { Tone::Warning })
            }
        };
        (2, canvas.span(format!("own CPU {text}"), tone))
    }));
    for rank in [4, 3, 2] {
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
        hints.extend([(Action::Counters, "counters"), (Action::Presets, "presets")]);
        hints.extend(
            app.frame().and_then(|frame| frame.caution()).map(|_| (Action::Release, "release")),
        );
        hints.extend(match app.view {
            View::Overview => [(Action::Open, "open")],
            View::Agent => [(Action::Sort, "sort")],
        });
        hints.extend([(Action::Snapshot, "snapshot"), (Action::Pause, pause)]);
        hints.extend([(Action::Slower, "slower"), (Action::Faster, "faster")]);
        hints.extend([(Action::ZoomOut, "more history"), (Action::ZoomIn, "less")]);
        hints.extend([(Action::Maximise, "charts"), (Action::Theme, "theme")]);
    }
    hints.extend([(Action::Help, "help"), (Action::Quit, "quit")]);
    canvas.hints(area, &hints);
}
