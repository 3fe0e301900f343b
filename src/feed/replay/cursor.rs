//! Where a replay of several hosts stands in the frames of one.

use std::iter::{self, Peekable};
use std::time::{Duration, SystemTime};

use super::{MIN_HOLE, NOT_RECORDED, hole_between};
use crate::feed::Update;
use crate::formats::recording::Recording;
use crate::model::{EventKind, Frame, State};

type Frames = Box<dyn Iterator<Item = (u64, Frame)> + Send>;

pub struct Cursor {
    pub recording: Recording,
    upcoming: Peekable<Frames>,
    /// The number and the time of the last frame that was taken from the recording.
    pub last_taken: Option<(u64, SystemTime)>,
    /// That frame, or one without values that followed it.
    shown: Option<Frame>,
    /// Nothing was recorded of this host at the replay's time.
    pub is_absent: bool,
}

impl Cursor {
    pub fn new(recording: Recording) -> Self {
        let upcoming = (Box::new(iter::empty()) as Frames).peekable();
        Self { recording, upcoming, last_taken: None, shown: None, is_absent: true }
    }

    pub fn peek(&mut self) -> Option<&Frame> {
        self.upcoming.peek().map(|(_, frame)| frame)
    }

    pub fn window(&self) -> Duration {
        self.shown.as_ref().map_or(Duration::ZERO, |frame| frame.window)
    }

    /// Goes to `now`, and shows up to `past` frames that lead there.
    pub fn jump(&mut self, now: SystemTime, past: usize, show: &mut dyn FnMut(Frame)) {
        let target = self.recording.frame_at(now).unwrap_or(self.recording.frame_count());
        let frames = self.recording.frames_from(target.saturating_sub(past as u64)).flatten();
        self.upcoming = (Box::new(frames) as Frames).peekable();
        self.last_taken = None;
        self.shown = None;
        while let Some(&(number, ref frame)) = self.upcoming.peek()
            && (number < target || number == target && frame.times().start <= now)
        {
            self.take(show);
        }
        self.follow(now, show);
    }

    /// Goes on to the frame whose window holds `now`, or else shows one without values.
    pub fn follow(&mut self, now: SystemTime, show: &mut dyn FnMut(Frame)) {
        while self.shown.as_ref().is_none_or(|shown| shown.time < now)
            && self.peek().is_some_and(|next| next.times().start <= now)
        {
            self.take(show);
        }
        let gap = match &self.shown {
            None => Frame::new(now, Duration::ZERO, self.recording.host.clone(), Vec::new()),
            Some(shown) => {
                // Hosts do not sample at the same moments, so their last frames are a window apart.
                let slack =
                    if self.is_absent { Duration::ZERO } else { shown.window.max(MIN_HOLE) };
                match now.duration_since(shown.time) {
                    Ok(age) if age > slack => shown.stale_after(age, NOT_RECORDED),
                    _ => return,
                }
            }
        };
        self.is_absent = true;
        self.shown = Some(gap.clone());
        show(gap);
    }

    /// Shows the next frame, whatever its time.
    pub fn take(&mut self, show: &mut dyn FnMut(Frame)) {
        let Some((number, frame)) = self.upcoming.next() else { return };
        let before = self.shown.replace(frame.clone());
        if let Some(hole) = before.and_then(|before| hole_between(&before, &frame)) {
            show(hole);
        }
        self.last_taken = Some((number, frame.time));
        self.is_absent = false;
        show(frame);
    }

    /// What the live feed sent for the latest `frame` that was shown.
    pub fn update_for(&self, frame: Frame) -> Update {
        let cause = if self.is_absent { Some(NOT_RECORDED.into()) } else { self.loss_in(&frame) };
        match cause {
            Some(cause) => Update::Lost(frame, cause),
            None => Update::Frame(frame),
        }
    }

    fn loss_in(&self, frame: &Frame) -> Option<String> {
        if !stands_for_silence(frame) {
            return None;
        }
        if let Some(agent) = frame.agents.first() {
            return Some(agent.processes.gap.as_ref()?.reason().into());
        }
        // A host that has never answered has its cause only in the text of an event.
        let events = self.recording.timeline.events().iter();
        let mut events =
            events.filter(|it| matches!(it.kind, EventKind::HostLost | EventKind::HostBack));
        let loss =
            events.rfind(|it| it.time <= frame.time).filter(|it| it.kind == EventKind::HostLost)?;
        Some(loss.message.split_once(": ").map_or(&*loss.message, |(_, cause)| cause).into())
    }
}

/// Whether the recorder made `frame` for a host that sent none.
pub fn stands_for_silence(frame: &Frame) -> bool {
    frame.monitor_cpu.is_none() && frame.agents.iter().all(|it| it.state == State::Unresponsive)
}
