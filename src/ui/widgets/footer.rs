//! The bottom line: a notice, or else the keys that are most useful now.

use super::header;
use crate::ui::keymap::Action::*;
use crate::ui::prelude::*;

/// About how many cells of each line word wrapping wastes.
const WRAPPING_SLACK: usize = 8;

/// One line, or as many as a notice needs, up to a quarter of the screen.
pub fn height(canvas: &Canvas) -> u16 {
    let screen = canvas.buffer.area;
    let length = canvas.shared.notice.as_ref().map_or(0, |notice| notice.text.chars().count());
    let width = usize::from(inset(screen).width);
    if length <= width {
        return 1;
    }
    length.div_ceil(width - WRAPPING_SLACK).min(usize::from(screen.height) / 4) as u16
}

/// `view_hints` is `None` while a popup covers the view.
pub fn draw(canvas: &mut Canvas, mut area: Rect, view_hints: Option<&[Hint]>) {
    let shared = canvas.shared;
    if let Some(notice) = &shared.notice {
        let text = canvas.span(notice.text.as_str(), notice.tone);
        return canvas.paragraph(inset(area), vec![text.into()]);
    }
    if let Some(clock) = shared.clock().filter(|_| !header::has_clock(canvas)) {
        canvas.text(take_right(&mut area, clock.len() as u16 + 1), clock, Tone::Text);
    }
    let mut hints = view_hints.map(|view_hints| hints(shared, view_hints)).unwrap_or_default();
    hints.extend([(Help, "help"), (Quit, "quit")]);
    canvas.hints(area, &hints);
}

/// The most useful first.
fn hints(shared: &Shared, view_hints: &[Hint]) -> Vec<Hint> {
    let mut hints = Vec::new();
    if let Mode::Replay(playback) = shared.mode {
        hints.push((Pause, if playback.is_playing { "pause" } else { "play" }));
        hints.extend([(Later, "step"), (FarLater, "leap")]);
        hints.extend([(NextEvent, "event"), (Increase, "faster")]);
    } else if shared.hosts.is_paused() {
        hints.extend([(Pause, "resume"), (Earlier, "back"), (Later, "forward")]);
        hints.push((PreviousEvent, "event"));
    }
    hints.extend(view_hints);
    let runs_counters = shared.frame().is_some_and(|frame| frame.cost_note().is_some());
    if runs_counters || shared.selection().wants_driver_events || shared.selection().wants_stacks {
        hints.push((Release, "release"));
    }
    if shared.mode.is_replay() || shared.hosts.is_paused() {
        hints.push((Snapshot, "snapshot"));
    } else {
        let record = if shared.is_recording { "stop recording" } else { "record" };
        hints.extend([(Pause, "pause"), (Snapshot, "snapshot"), (Record, record)]);
        hints.extend([(Increase, "slower"), (Decrease, "faster")]);
    }
    hints.extend([(ZoomOut, "more history"), (ZoomIn, "less")]);
    hints.extend([(Maximise, "charts"), (Theme, "theme")]);
    hints.retain(|&(action, _)| shared.mode.refusal(action).is_none());
    hints
}
