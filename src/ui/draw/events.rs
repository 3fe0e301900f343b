//! The timeline, newest first, and the charts of the agent that the selected event is about.

use ratatui::layout::{Margin, Rect};

use super::canvas::{Canvas, List, row, take_bottom, take_left, take_right, take_top};
use super::status::identity_line;
use super::{bars, overview};
use crate::model::display::{clock_time, pluralize, repeats};
use crate::model::{AgentFrame, Event, NoteKind, Severity};
use crate::ui::keymap::Action;
use crate::ui::state::Target;
use crate::ui::theme::Tone;

const WIDE: u16 = 110;

pub fn mark(severity: Severity) -> char {
    match severity {
        Severity::Info => '•',
        Severity::Warning => '▲',
        Severity::Error => '!',
    }
}

pub fn draw(canvas: &mut Canvas, mut area: Rect, agent: &AgentFrame) {
    let app = canvas.app;
    let ((rows, cursor), dropped) = (app.events(), app.history().timeline.dropped);
    let dropped = if dropped > 0 { format!(", {dropped} dropped") } else { String::new() };
    let heading = format!("{}{dropped}, in UTC", pluralize(rows.len(), "event", "events"));
    bars::list_heading(canvas, &mut area, heading, &app.event_filter);
    status(canvas, &mut area);
    if area.height >= 16 && !app.maximised {
        let height = (area.height * 2 / 5)
            .max(area.height.saturating_sub(rows.len().min(1000) as u16 + 1).min(area.height / 2));
        let about = rows.get(cursor).and_then(|event| app.frame()?.agent(event.agent?));
        let mut below = take_bottom(&mut area, height);
        identity_line(canvas, take_top(&mut below, 1), about.unwrap_or(agent));
        overview::charts(canvas, below, about.unwrap_or(agent));
    }
    if rows.is_empty() {
        let text = if app.event_filter.is_set() {
            " Nothing matches."
        } else {
            " Nothing has happened yet."
        };
        return canvas.line(area, canvas.span(text, Tone::Muted));
    }
    for (nth, at) in canvas.scroll(List::Events, area, cursor, rows.len()).enumerate() {
        let mut line = row(area, nth);
        take_right(&mut line, 1);
        entry(canvas, line, rows[at]);
        if at == cursor {
            canvas.highlight(line);
        }
        canvas.target(line, Target::Event(at));
    }
}

/// Says why the driver's own events are missing, if they are.
fn status(canvas: &mut Canvas, area: &mut Rect) {
    let app = canvas.app;
    let agents = || app.frame().into_iter().flat_map(|frame| &frame.agents);
    if let Some(note) =
        agents().flat_map(|agent| &agent.notes).find(|note| note.kind == NoteKind::DriverEvents)
    {
        canvas.line(take_bottom(area, 1), canvas.span(format!(" {note}"), Tone::Warning));
    } else if app.can_choose()
        && !app.selection().wants_driver_events
        && agents().any(|agent| agent.agent.identity.hip_index.is_some())
    {
        let (line, mut words) =
            (take_bottom(area, 1), vec![canvas.span(" Driver events are off: ", Tone::Muted)]);
        words.extend(canvas.hint(Action::Listen, "listens, which blocks repartitioning"));
        canvas.line(line, words);
        canvas.target(line, Target::Action(Action::Listen));
    }
}

fn entry(canvas: &mut Canvas, line: Rect, event: &Event) {
    let (mut line, is_wide) = (line.inner(Margin::new(1, 0)), line.width >= WIDE);
    let is_to_come = canvas.app.is_in_the_past()
        && canvas.app.frame().map(|frame| frame.time) < Some(event.time);
    let (tone, text) =
        if is_to_come { (Tone::Muted, Tone::Muted) } else { (Tone::of_event(event), Tone::Text) };
    let time = clock_time(event.time, is_wide);
    canvas.line(take_left(&mut line, time.len() as u16 + 1), canvas.span(time, Tone::Muted));
    canvas
        .line(take_left(&mut line, 2), canvas.bold(mark(event.kind.severity()).to_string(), tone));
    canvas.line(
        take_left(&mut line, 7),
        canvas.bold(event.agent.map(|id| id.to_string()).unwrap_or_default(), text),
    );
    if is_wide {
        canvas
            .line(take_left(&mut line, 20), canvas.span(event.kind.name().replace('_', " "), tone));
    }
    let more = canvas.span(repeats(event), Tone::Muted);
    if usize::from(line.width) < more.width() + event.message.chars().count() && event.count > 1 {
        let count = canvas.span(format!(" ×{}", event.count), Tone::Muted);
        canvas.right(take_right(&mut line, count.width() as u16), count);
        return canvas.line(line, canvas.span(event.message.as_str(), text));
    }
    canvas.line(line, vec![canvas.span(event.message.as_str(), text), more]);
}
