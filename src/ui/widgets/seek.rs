//! A replay's seek bar: the whole recording on one line, with its events and the time on screen.

use std::time::SystemTime;

use super::chart::event_mark;
use crate::model::{Event, Severity};
use crate::ui::Playback;
use crate::ui::prelude::*;

const MIN_WIDTH_FOR_DATES: u16 = 100;

pub fn draw(canvas: &mut Canvas, mut area: Rect, Playback { start, end, .. }: Playback) {
    let shared = canvas.shared;
    let has_dates = area.width >= MIN_WIDTH_FOR_DATES;
    // 19 characters leave out the milliseconds.
    let label = |time| format!(" {:.19} ", shared.options.zone.clock_time(time, has_dates));
    let [first, last] = [start, end].map(label);
    canvas.text(take_left(&mut area, first.len() as u16), first, Tone::Muted);
    canvas.text(take_right(&mut area, last.len() as u16), last, Tone::Muted);

    let Some(last_column) = area.width.checked_sub(1) else { return };
    let length = end.duration_since(start).unwrap_or_default();
    let column_of = |time: SystemTime| {
        let share = time.duration_since(start).unwrap_or_default().div_duration_f64(length);
        usize::from(((share * f64::from(last_column)).round() as u16).min(last_column))
    };
    let mut worst_events: Vec<Option<&Event>> = vec![None; area.width.into()];
    for event in shared.history().timeline.events() {
        let worst = &mut worst_events[column_of(event.time)];
        if event.severity > worst.map_or(Severity::Info, |worst| worst.severity) {
            *worst = Some(event);
        }
    }
    let now = shared.frame().map_or(0, |frame| column_of(frame.time));
    for (column, (cell, event)) in area.columns().zip(worst_events).enumerate() {
        let (symbol, tone) = match event {
            _ if column == now => ('●', Tone::Text),
            Some(event) => (event_mark(event), Tone::of_event(event)),
            None if column < now => ('━', Tone::Accent),
            None => ('─', Tone::Faint),
        };
        canvas.put(cell.x, cell.y, symbol, canvas.style(tone));
        let share = column as f64 / f64::from(last_column.max(1));
        canvas.targets.push((cell, Target::Time(start + length.mul_f64(share))));
    }
}
