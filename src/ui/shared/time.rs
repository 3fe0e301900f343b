//! Moving through time: pausing, stepping, playing a recording, and how much the charts cover.

use std::time::{Duration, SystemTime};

use super::{Mode, Shared};
use crate::feed::Command;
use crate::feed::replay::Control;
use crate::model::display::short_duration;
use crate::ui::{Effect, Tone};

/// Spans count frames.
pub const DEFAULT_SPAN: usize = 60;
const SPANS: [usize; 8] = [30, DEFAULT_SPAN, 120, 300, 900, 3600, 14_400, usize::MAX];
const MIN_CHART_SPAN: usize = 15;
const LEAPS_PER_CHART: usize = 4;
const SPEEDS: [f64; 10] = [0.1, 0.25, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 100.0, 300.0];
const INTERVALS_MS: [u64; 12] =
    [10, 20, 50, 100, 250, 500, 1000, 2000, 5000, 10_000, 30_000, 60_000];

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Playback {
    pub start: SystemTime,
    pub end: SystemTime,
    /// A multiple of real time.
    pub speed: f64,
    pub is_playing: bool,
    /// The recording holds several.
    pub has_hosts: bool,
}

impl Playback {
    /// Makes the feed play at this speed, or pause.
    pub fn command(self) -> Command {
        Command::Replay(Control::Play(self.is_playing.then_some(self.speed)))
    }
}

impl Shared {
    pub fn shows_the_past(&self) -> bool {
        self.history().cursor() > 0 || self.mode.is_replay()
    }

    /// How many frames a chart covers. It is less than `span` while the history is short.
    pub fn chart_span(&self) -> usize {
        let held = self.history().store().frames_held();
        let enough = [MIN_CHART_SPAN].into_iter().chain(SPANS).find(|&span| span >= held);
        enough.unwrap_or(usize::MAX).min(self.span)
    }

    /// How many frames before the latest the charts end. They scroll to keep the cursor in view.
    pub fn chart_end(&self) -> usize {
        self.history().cursor().saturating_sub(self.chart_span() * 3 / 4)
    }

    /// The time that the latest `frames` cover, as text.
    pub fn duration_of(&self, frames: usize) -> String {
        short_duration(self.history().store().duration(frames, self.interval))
    }

    /// `14:02:11`
    pub fn clock_time(&self, time: SystemTime) -> String {
        self.options.zone.clock_time(time, false)
    }

    /// `14:02:11 CET`, for the frame on screen.
    pub fn clock(&self) -> Option<String> {
        let time = self.frame()?.time;
        Some(format!("{} {}", self.clock_time(time), self.options.zone.name(time)))
    }

    /// When the frame of this age was taken, or would have been if it is older than the history.
    pub fn time_at(&self, age: usize) -> Option<SystemTime> {
        let store = self.history().store();
        store.time_at(age).or(store.time_at(0)?.checked_sub(store.duration(age, self.interval)))
    }

    pub fn zoom(&mut self, is_out: bool) {
        let spans = SPANS.map(|span| span.min(self.hosts.capacity));
        self.span = next_step(&spans, self.span, is_out).unwrap_or(self.span);
        let duration = self.duration_of(self.span);
        self.notify(Tone::Text, format!("Charts, means and maxima cover {duration}"));
    }

    /// Changes the speed of a replay, or else the sampling interval.
    pub fn step_rate(&mut self, is_up: bool) {
        let intervals = INTERVALS_MS.map(Duration::from_millis);
        if let Mode::Replay(playback) = self.mode {
            if let Some(speed) = next_step(&SPEEDS, playback.speed, is_up) {
                self.play(Playback { speed, ..playback }, Control::Step(0));
            }
        } else if let Some(interval) = next_step(&intervals, self.interval, is_up) {
            self.interval = interval;
            self.notify(Tone::Text, format!("A frame every {}", short_duration(interval)));
            self.effects.push(Effect::Send(Command::SetInterval(interval)));
        }
    }

    pub fn toggle_pause(&mut self) {
        self.chosen_event = None;
        if let Mode::Replay(playback) = self.mode {
            self.play(Playback { is_playing: !playback.is_playing, ..playback }, Control::Step(0));
        } else if self.hosts.is_paused() {
            self.hosts.resume();
        } else {
            self.hosts.pause_at(0);
        }
    }

    pub fn step_frame(&mut self, is_forward: bool) {
        if let Mode::Replay(playback) = &mut self.mode {
            playback.is_playing = false;
        }
        self.move_by(1, is_forward);
    }

    /// It depends on the span, so zooming out makes a leap longer.
    pub fn leap(&mut self, is_forward: bool) {
        let is_replay = self.mode.is_replay();
        let frames = if is_replay { self.span } else { self.chart_span() / LEAPS_PER_CHART };
        self.move_by(frames, is_forward);
    }

    fn move_by(&mut self, frames: usize, is_forward: bool) {
        self.chosen_event = None;
        let step = if is_forward { frames as isize } else { -(frames as isize) };
        match self.mode {
            Mode::Replay(playback) => self.play(playback, Control::Step(step as i64)),
            _ => self.hosts.pause_at(self.history().cursor().saturating_add_signed(-step)),
        }
    }

    pub fn go_to(&mut self, time: SystemTime) {
        if let Mode::Replay(playback) = self.mode {
            self.play(Playback { is_playing: false, ..playback }, Control::Seek(time));
        } else if let Some(age) = self.history().store().age_at(time) {
            self.hosts.pause_at(age);
        } else {
            let text = "That is older than the history; raise `history` in the config to keep more";
            self.notify(Tone::Warning, text);
        }
    }

    fn play(&mut self, playback: Playback, movement: Control) {
        self.mode = Mode::Replay(playback);
        self.effects.push(Effect::Send(playback.command()));
        self.effects.push(Effect::Send(Command::Replay(movement)));
    }
}

/// The nearest of the rising `steps` above or below `current`.
fn next_step<T: Copy + PartialOrd>(steps: &[T], current: T, is_up: bool) -> Option<T> {
    let mut steps = steps.iter().copied();
    if is_up { steps.find(|&step| step > current) } else { steps.rfind(|&step| step < current) }
}
