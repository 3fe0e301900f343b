//! Pausing, the cursor that moves through history, and the list of events.

use std::time::SystemTime;

use super::{App, Effect, Mode, Playback};
use crate::feed::Command;
use crate::feed::replay::Control;
use crate::model::Event;
use crate::model::display::event_line;
use crate::ui::Tone;
use crate::ui::keymap::Action;

/// A far move covers this part of the charts.
const LEAPS_PER_CHART: usize = 4;
const SPEEDS: [f64; 10] = [0.1, 0.25, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 100.0, 300.0];

impl App {
    /// The event view's rows, newest first, and which one is selected.
    pub(in crate::ui) fn events(&self) -> (Vec<&Event>, usize) {
        let own: Vec<_> = self.own_agents().into_iter().map(|agent| agent.id()).collect();
        let is_wanted = |event: &&Event| {
            let words = || {
                format!(
                    "{} {} {}",
                    event.kind.name(),
                    event.kind.severity().name(),
                    event_line(event)
                )
            };
            (self.mine.is_none() || event.agent.is_none_or(|id| own.contains(&id)))
                && self.event_filter.passes(words)
        };
        let rows: Vec<_> =
            self.history().timeline.events().iter().rev().filter(is_wanted).collect();
        let is_chosen = |own: &&Event| {
            self.event.as_ref().is_some_and(|event| {
                (own.time, own.agent, &own.message) == (event.time, event.agent, &event.message)
            })
        };
        let now = self.frame().filter(|_| self.is_in_the_past()).map(|frame| frame.time);
        let at_cursor = || rows.iter().position(|event| now.is_none_or(|now| event.time <= now));
        let cursor = rows
            .iter()
            .position(is_chosen)
            .or_else(at_cursor)
            .unwrap_or(rows.len().saturating_sub(1));
        (rows, cursor)
    }

    pub(in crate::ui) fn is_in_the_past(&self) -> bool {
        self.history().cursor() > 0 || matches!(self.mode, Mode::Replay(_))
    }

    pub(super) fn act_on_events(&mut self, action: Action) -> Option<Effect> {
        let (rows, cursor) = self.events();
        if action == Action::Open {
            return self.go_to_event((*rows.get(cursor)?).clone());
        }
        self.select_event(self.moved(cursor, rows.len(), action)?);
        None
    }

    /// The top row follows the newest event.
    pub(super) fn select_event(&mut self, row: usize) {
        let event = self.events().0.get(row).copied().cloned();
        self.agent = event.as_ref().and_then(|event| event.agent).or(self.agent);
        self.event = event.filter(|_| row > 0 || self.is_in_the_past());
    }

    pub(super) fn act_on_time(&mut self, action: Action) -> Option<Effect> {
        let (cursor, leap) = (self.history().cursor(), self.chart_span() / LEAPS_PER_CHART);
        self.event = None;
        if let Mode::Replay(playback) = self.mode
            && !matches!(action, Action::PreviousEvent | Action::NextEvent)
        {
            return self.act_on_playback(playback, action);
        }
        match action {
            Action::Earlier => self.look_back(cursor + 1),
            Action::Later => self.look_back(cursor.saturating_sub(1)),
            Action::FarEarlier => self.look_back(cursor + leap),
            Action::FarLater => self.look_back(cursor.saturating_sub(leap)),
            Action::PreviousEvent | Action::NextEvent => {
                return self.step_event(action == Action::NextEvent);
            }
            _ if self.frozen.is_some() => self.resume(),
            _ => self.look_back(0),
        }
        None
    }

    fn look_back(&mut self, age: usize) {
        if self.frozen.is_none() {
            self.hosts.iter_mut().for_each(|host| host.held = host.live.shown().cloned());
        }
        self.frozen.get_or_insert_with(|| self.hosts[self.current].live.clone()).look_back(age);
    }

    pub(super) fn resume(&mut self) {
        self.frozen = None;
        self.hosts.iter_mut().for_each(|host| host.held = None);
    }

    /// A step pauses, and a leap is what the charts cover, so that zooming out makes it longer.
    fn act_on_playback(&mut self, playback: Playback, action: Action) -> Option<Effect> {
        let leap = self.span as i64;
        let (step, is_playing) = match action {
            Action::Earlier => (-1, false),
            Action::Later => (1, false),
            Action::FarEarlier => (-leap, playback.is_playing),
            Action::FarLater => (leap, playback.is_playing),
            _ => (0, !playback.is_playing),
        };
        Some(self.play(Playback { is_playing, ..playback }, Control::Step(step)))
    }

    pub(super) fn step_speed(&mut self, faster: bool) -> Option<Effect> {
        let Mode::Replay(playback) = self.mode else { return None };
        let mut speeds = SPEEDS.into_iter();
        let speed = if faster {
            speeds.find(|&speed| speed > playback.speed)?
        } else {
            speeds.rfind(|&speed| speed < playback.speed)?
        };
        Some(self.play(Playback { speed, ..playback }, Control::Step(0)))
    }

    fn play(&mut self, playback: Playback, movement: Control) -> Effect {
        self.mode = Mode::Replay(playback);
        Effect::Commands([Control::Play(playback.pace()), movement].map(Command::Replay).into())
    }

    /// To the nearest event that belongs to another frame.
    fn step_event(&mut self, forwards: bool) -> Option<Effect> {
        let (now, rows) = (self.frame()?, self.events().0);
        let before = self
            .history()
            .store()
            .time_at(self.history().cursor() + 1)
            .or(now.time.checked_sub(now.window));
        let event = match forwards {
            true => rows.into_iter().rfind(|event| event.time > now.time),
            false => rows.into_iter().find(|event| Some(event.time) <= before),
        };
        let Some(event) = event.cloned() else {
            self.say(
                Tone::Text,
                format!("There is no {} event", if forwards { "later" } else { "earlier" }),
            );
            return None;
        };
        self.go_to_event(event)
    }

    fn go_to_event(&mut self, event: Event) -> Option<Effect> {
        self.say(Tone::of_event(&event), event_line(&event));
        self.agent = event.agent.or(self.agent);
        let time = self.event.insert(event).time;
        self.go_to(time)
    }

    pub(super) fn go_to(&mut self, time: SystemTime) -> Option<Effect> {
        if let Mode::Replay(playback) = self.mode {
            return Some(
                self.play(Playback { is_playing: false, ..playback }, Control::Seek(time)),
            );
        }
        match self.history().store().age_at(time) {
            Some(age) => self.look_back(age),
            None => self.say(
                Tone::Warning,
                "That is older than the frames held; `history` in the config keeps more",
            ),
        }
        None
    }
}
