//! Plays several hosts by the clock. Only the one in focus gets a history, so a seek decodes about
//! a block of each of the others.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime};

use super::cursor::{Cursor, stands_for_silence};
use super::{Control, MIN_HOLE, Pace};
use crate::feed::{Command, Deliver, History, Stopped, Update};
use crate::formats::recording::RecordingFile;

pub struct HostsPlayer {
    cursors: Vec<Cursor>,
    deliver: Deliver,
    capacity: usize,
    span: (SystemTime, SystemTime),
    now: SystemTime,
    /// Into `cursors`.
    focus: usize,
    pace: Pace,
}

impl HostsPlayer {
    pub fn new(file: RecordingFile, capacity: usize, deliver: Deliver) -> Self {
        let span = file.span();
        let cursors = file.hosts.into_iter().map(Cursor::new).collect();
        Self { cursors, deliver, capacity, span, now: span.0, focus: 0, pace: Pace::paused() }
    }

    pub fn run(&mut self, from: SystemTime, inbox: &Receiver<Command>) -> Result<(), Stopped> {
        self.seek(from)?;
        loop {
            match inbox.recv_timeout(self.pace.time_left()) {
                Ok(first) => self.handle([first].into_iter().chain(inbox.try_iter()))?,
                Err(RecvTimeoutError::Timeout) => self.advance()?,
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            }
        }
    }

    /// A key that is held down sends many commands, which together cost one jump.
    pub(super) fn handle(
        &mut self,
        commands: impl Iterator<Item = Command>,
    ) -> Result<(), Stopped> {
        let old_focus = self.focus;
        let mut time = None;
        let mut steps = 0_i64;
        for command in commands {
            match command {
                Command::Replay(Control::Play(speed)) => {
                    self.pace = Pace { speed, due: Instant::now() }
                }
                Command::Replay(Control::Step(by)) => steps = steps.saturating_add(by),
                Command::Replay(Control::Seek(to)) => {
                    time = Some(to);
                    steps = 0;
                }
                Command::Focus(name) => {
                    let found = self.cursors.iter().position(|it| it.recording.host == name);
                    self.focus = found.unwrap_or(self.focus);
                }
                _ => {}
            }
        }
        match time {
            Some(time) => self.seek(time)?,
            None if self.focus != old_focus => self.load(self.focus)?,
            None => {}
        }
        match steps {
            0 => Ok(()),
            1 => self.advance(),
            _ => self.jump(self.time_after(steps)),
        }
    }

    /// Steps count the frames of the host in focus, or of another where that has none.
    fn time_after(&self, steps: i64) -> SystemTime {
        let is_forward = steps > 0;
        let in_turn = [&self.cursors[self.focus]].into_iter().chain(&self.cursors);
        let mut present = in_turn.filter(|cursor| !cursor.is_absent);
        let by_frames = present.clone().find_map(|cursor| {
            let number = cursor.last_taken?.0.checked_add_signed(steps)?;
            let (_, frame) = cursor.recording.frames_from(number).flatten().next()?;
            let has_moved = if is_forward { frame.time > self.now } else { frame.time < self.now };
            has_moved.then_some(frame.time)
        });
        let window = present.next().map_or(Duration::ZERO, Cursor::window).max(MIN_HOLE);
        let length = window.saturating_mul(steps.unsigned_abs().try_into().unwrap_or(u32::MAX));
        by_frames.unwrap_or_else(|| {
            let (start, end) = self.span;
            if is_forward {
                return self.now.checked_add(length).unwrap_or(end);
            }
            // Over a time in which no host was recorded.
            let taken = self.cursors.iter().filter_map(|cursor| Some(cursor.last_taken?.1));
            let earlier = taken.filter(|&time| time < self.now).max().unwrap_or(start);
            self.now.checked_sub(length).unwrap_or(start).min(earlier)
        })
    }

    /// To `time`, or to the next frame if no host was recorded then.
    fn seek(&mut self, time: SystemTime) -> Result<(), Stopped> {
        self.jump(time)?;
        if self.cursors.iter().all(|cursor| cursor.is_absent) { self.advance() } else { Ok(()) }
    }

    fn jump(&mut self, time: SystemTime) -> Result<(), Stopped> {
        self.now = time.clamp(self.span.0, self.span.1);
        (0..self.cursors.len()).try_for_each(|index| self.load(index))
    }

    /// Shows one host anew, with its history if it is in focus.
    fn load(&mut self, index: usize) -> Result<(), Stopped> {
        let cursor = &mut self.cursors[index];
        let mut history = (index == self.focus).then(|| History::new(self.capacity));
        if let Some(history) = &mut history {
            history.timeline = cursor.recording.timeline.clone();
        }
        let mut latest = None;
        let past = if history.is_some() { self.capacity } else { 1 };
        cursor.jump(self.now, past, &mut |frame| {
            let frame = Arc::new(frame);
            history.iter_mut().for_each(|history| history.push(frame.clone()));
            latest = Some(frame);
        });
        // A history does not say whether its host is lost.
        let latest = latest.map(|frame| cursor.update_for(Arc::unwrap_or_clone(frame)));
        let history = history.map(|history| Update::Past(Box::new(history)));
        latest.into_iter().chain(history).try_for_each(|update| (self.deliver)(update))
    }

    /// One host goes on by a frame, and the others follow to its time.
    fn advance(&mut self) -> Result<(), Stopped> {
        let Some((leader, time)) = self.leader() else {
            self.pace.speed = None;
            return (self.deliver)(Update::End);
        };
        self.pace.wait_for(time.duration_since(self.now).unwrap_or_default());
        self.now = self.now.max(time);
        for (index, cursor) in self.cursors.iter_mut().enumerate() {
            let mut frames = Vec::new();
            let mut show = |frame| {
                if index != self.focus {
                    frames.clear();
                }
                frames.push(frame);
            };
            if index == leader {
                cursor.take(&mut show);
            }
            cursor.follow(self.now, &mut show);
            frames.into_iter().try_for_each(|frame| (self.deliver)(cursor.update_for(frame)))?;
        }
        Ok(())
    }

    /// The host whose next frame sets the time, and that time. Of those that go on without a hole,
    /// it is one with values, and the one in focus if it can be. Otherwise it is the first to go on.
    fn leader(&mut self) -> Option<(usize, SystemTime)> {
        let ranked = self.cursors.iter_mut().enumerate().filter_map(|(index, cursor)| {
            let next = cursor.peek()?;
            let hole = next.times().start.duration_since(self.now).unwrap_or_default();
            let hole = Some(hole).filter(|&hole| hole > next.window.max(MIN_HOLE));
            Some(((hole, stands_for_silence(next), index != self.focus), index, next.time))
        });
        ranked.min().map(|(_, index, time)| (index, time))
    }
}
