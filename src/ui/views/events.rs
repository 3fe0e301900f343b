//! The timeline, newest first, and the charts of the agent that the selected event is about.

use std::time::UNIX_EPOCH;

use crate::model::display::{event_line, repeats};
use crate::model::{AgentFrame, Event, NoteKind};
use crate::ui::prelude::*;
use crate::ui::widgets::chart::event_mark;

/// From this width on, a row has the event's date and kind too.
const MIN_WIDTH_FOR_DETAILS: u16 = 110;

#[derive(Default)]
pub struct EventsView {
    table: Table,
    filter: TextField,
}

impl View for EventsView {
    fn draw(&mut self, canvas: &mut Canvas, mut area: Rect) {
        let shared = canvas.shared;
        let rows = self.rows(shared);
        let count = pluralize(rows.len(), "event", "events");
        let zone = shared.options.zone.name(shared.frame().map_or(UNIX_EPOCH, |frame| frame.time));
        let heading = match shared.history().timeline.dropped {
            0 => format!("{count}, in {zone}"),
            dropped => format!("{count}, {dropped} dropped, in {zone}"),
        };
        self.filter.draw_heading(canvas, &mut area, &heading);
        explain_missing_driver_events(canvas, &mut area);

        let selected = rows.get(self.table.cursor);
        let subject = selected.and_then(|event| shared.frame()?.agent(event.agent?));
        let has_charts = area.height >= 16 && !shared.is_maximised;
        if let Some(agent) = subject.or(shared.agent()).filter(|_| has_charts) {
            let spare = area.height.saturating_sub(table_height(rows.len()));
            let height = spare.clamp(area.height * 2 / 5, area.height / 2);
            let mut charts = take_bottom(&mut area, height);
            status::draw_identity(canvas, take_top(&mut charts, 1), agent);
            chart_grid::draw_key_metrics(canvas, charts, agent, None);
        }
        if rows.is_empty() {
            return self.filter.draw_empty(canvas, area, "Nothing has happened yet.");
        }
        self.table.draw(canvas, area, &[], &rows, |canvas, event, cells| {
            draw_row(canvas, cells.rest, event);
        });
    }

    fn act(&mut self, action: Action, shared: &mut Shared) {
        let rows = self.rows(shared);
        let selected = rows.get(self.table.cursor);
        if matches!(action, Action::PreviousEvent | Action::NextEvent) {
            self.step(action == Action::NextEvent, shared);
        } else if let Some(&event) = selected.filter(|_| self.table.is_opening(action)) {
            go_to(event.clone(), shared);
        } else if let Some(event) = self.table.act(action, &rows).copied().cloned() {
            // In the top row of a live screen, the cursor stays with whichever event is newest.
            let is_pinned = self.table.cursor > 0 || shared.shows_the_past();
            shared.chosen_agent = event.agent.or(shared.chosen_agent);
            shared.chosen_event = is_pinned.then_some(event);
        }
    }

    fn hints(&self) -> &'static [Hint] {
        &[(Action::Open, "go there"), (Action::Search, "filter")]
    }

    fn filter(&mut self) -> Option<&mut TextField> {
        Some(&mut self.filter)
    }
}

impl EventsView {
    fn rows<'a>(&mut self, shared: &'a Shared) -> Vec<&'a Event> {
        let agents: Vec<_> = shared.agents().into_iter().map(AgentFrame::id).collect();
        let is_shown = |event: &&Event| {
            let is_mine = event.agent.is_none_or(|id| agents.contains(&id));
            (is_mine || shared.options.mine.is_none()) && self.filter.passes(|| search_text(event))
        };
        let events = shared.history().timeline.events();
        let rows: Vec<_> = events.iter().rev().filter(is_shown).collect();

        // Its count may have risen since it was chosen, so whole events cannot be compared.
        let chosen = shared.chosen_event.as_ref().map(|it| (it.time, it.agent, &it.message));
        let chosen = rows.iter().position(|it| Some((it.time, it.agent, &it.message)) == chosen);
        let latest_shown = || rows.iter().position(|event| !is_in_the_future(event, shared));
        self.table.cursor = chosen.or_else(latest_shown).unwrap_or(rows.len().saturating_sub(1));
        rows
    }

    /// Goes to the nearest event that belongs to another frame.
    fn step(&mut self, is_forward: bool, shared: &mut Shared) {
        shared.chosen_event = None;
        let Some(frame) = shared.frame() else { return };
        let mut events = self.rows(shared).into_iter();
        let event = if is_forward {
            events.rfind(|event| event.time > frame.time)
        } else {
            let previous = shared.history().store().time_at(shared.history().cursor() + 1);
            let window_start = previous.or(frame.time.checked_sub(frame.window));
            events.find(|event| Some(event.time) <= window_start)
        };
        match event {
            Some(event) => go_to(event.clone(), shared),
            None if is_forward => shared.notify(Tone::Text, "There is no later event"),
            None => shared.notify(Tone::Text, "There is no earlier event"),
        }
    }
}

fn search_text(event: &Event) -> String {
    format!("{} {} {}", event.kind.name(), event.severity.name(), event_line(event))
}

/// Whether it comes after a past frame that is on screen.
fn is_in_the_future(event: &Event, shared: &Shared) -> bool {
    shared.shows_the_past() && shared.frame().is_some_and(|frame| frame.time < event.time)
}

fn go_to(event: Event, shared: &mut Shared) {
    shared.notify(Tone::of_event(&event), event_line(&event));
    shared.chosen_agent = event.agent.or(shared.chosen_agent);
    shared.go_to(event.time);
    shared.chosen_event = Some(event);
}

/// Takes the bottom line of `area`, if there is something to explain.
fn explain_missing_driver_events(canvas: &mut Canvas, area: &mut Rect) {
    let shared = canvas.shared;
    let mut notes = shared.all_agents().iter().flat_map(|agent| &agent.notes);
    let has_kfd = shared.all_agents().iter().any(|agent| agent.agent.identity.hip_index.is_some());
    if let Some(note) = notes.find(|note| note.kind == NoteKind::DriverEvents) {
        canvas.text(take_bottom(area, 1), format!(" {note}"), Tone::Warning);
    } else if has_kfd && shared.mode.has_sampler() && !shared.selection().wants_driver_events {
        let hint = (Action::Listen, "listens, which blocks repartitioning");
        canvas.prompt(take_bottom(area, 1), " Driver events are off: ", hint);
    }
}

fn draw_row(canvas: &mut Canvas, area: Rect, event: &Event) {
    let has_details = area.width >= MIN_WIDTH_FOR_DETAILS;
    let mut line = inset(area);
    let is_muted = is_in_the_future(event, canvas.shared);
    let kind_tone = if is_muted { Tone::Muted } else { Tone::of_event(event) };
    let text_tone = if is_muted { Tone::Muted } else { Tone::Text };
    let time = canvas.shared.options.zone.clock_time(event.time, has_details);
    canvas.text(take_left(&mut line, time.len() as u16 + 1), time, Tone::Muted);
    canvas.line(take_left(&mut line, 2), canvas.bold(event_mark(event).to_string(), kind_tone));
    let agent = event.agent.map(|id| id.to_string()).unwrap_or_default();
    canvas.line(take_left(&mut line, 7), canvas.bold(agent, text_tone));
    if has_details {
        canvas.text(take_left(&mut line, 20), event.kind.name().replace('_', " "), kind_tone);
    }
    let message = canvas.span(event.message.as_str(), text_tone);
    let repeats = canvas.span(repeats(event), Tone::Muted);
    if event.count > 1 && message.width() + repeats.width() > line.width.into() {
        let count = canvas.span(format!(" ×{}", event.count), Tone::Muted);
        canvas.line_right(take_right(&mut line, count.width() as u16), count);
        canvas.line(line, message);
    } else {
        canvas.line(line, vec![message, repeats]);
    }
}
