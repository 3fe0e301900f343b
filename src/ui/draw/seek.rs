//! The whole of a recording on one line, with its events and the place that is on screen.

use std::time::SystemTime;

use ratatui::layout::Rect;

use super::canvas::{Canvas, take_left, take_right};
use super::events::mark;
use crate::model::display::clock_time;
use crate::model::{Event, Severity};
use crate::ui::state::{Playback, Target};
use crate::ui::theme::Tone;

pub fn draw(canvas: &mut Canvas, mut area: Rect, Playback { start, end, .. }: Playback) {
    let app = canvas.app;
    let label = |time| {
        if area.width >= 100 {
            clock_time(time, true)[..19].into()
        } else {
            clock_time(time, false)
        }
    };
    let [first, last] =
        [start, end].map(|time| canvas.span(format!(" {} ", label(time)), Tone::Muted));
    canvas.line(take_left(&mut area, first.width() as u16), first);
    canvas.line(take_right(&mut area, last.width() as u16), last);
    let (length, Some(steps)) =
        (end.duration_since(start).unwrap_or_default(), area.width.checked_sub(1))
    else {
        return;
    };
    let column = |time: SystemTime| {
        let share = time.duration_since(start).unwrap_or_default().div_duration_f64(length);
        usize::from(((share * f64::from(steps)).round() as u16).min(steps))
    };
    let mut gravest: Vec<Option<&Event>> = vec![None; area.width.into()];
    for event in app
        .history()
        .timeline
        .events()
        .iter()
        .filter(|event| event.kind.severity() > Severity::Info)
    {
        let held = &mut gravest[column(event.time)];
        *held = held.filter(|held| held.kind.severity() >= event.kind.severity()).or(Some(event));
    }
    let now = app.frame().map_or(0, |frame| column(frame.time));
    for (nth, (place, event)) in area.columns().zip(gravest).enumerate() {
        let (symbol, tone) = match event {
            _ if nth == now => ('●', Tone::Text),
            Some(event) => (mark(event.kind.severity()), Tone::of_event(event)),
            None if nth < now => ('━', Tone::Accent),
            None => ('─', Tone::Faint),
        };
        canvas.put(place.x, place.y, symbol, canvas.style(tone));
        canvas.target(
            place,
            Target::Time(start + length.mul_f64(nth as f64 / f64::from(steps.max(1)))),
        );
    }
}
