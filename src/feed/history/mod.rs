//! The recent past of one machine: its frames, a series for each metric, and its events.

mod series;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use self::series::Bundle;
pub use self::series::{Point, Trace};
use crate::formats::recording::ring::Tape;
use crate::model::{AgentId, Frame, Timeline};

/// What a series is of: an agent, or with a pid one process on it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subject(pub AgentId, pub Option<u32>);

impl From<AgentId> for Subject {
    fn from(agent: AgentId) -> Self {
        Self(agent, None)
    }
}

/// An age is a number of frames before the latest.
#[derive(Clone)]
pub struct History {
    capacity: usize,
    /// The time and window of each frame held, oldest first.
    stamps: VecDeque<(SystemTime, Duration)>,
    frames_seen: u64,
    series: BTreeMap<Subject, Bundle>,
    tape: Tape,
    pub timeline: Arc<Timeline>,
    latest: Option<Arc<Frame>>,
    /// The age that is looked at, and its frame, unless that is the latest.
    cursor: Option<(usize, Arc<Frame>)>,
}

impl History {
    pub fn new(capacity: usize) -> Self {
        Self {
            capacity,
            stamps: VecDeque::new(),
            frames_seen: 0,
            series: BTreeMap::new(),
            tape: Tape::new(capacity),
            timeline: Arc::default(),
            latest: None,
            cursor: None,
        }
    }

    /// A frame without a past, at no cost.
    pub fn of_only(frame: Arc<Frame>) -> Self {
        Self { latest: Some(frame), ..Self::new(1) }
    }

    pub fn frames_held(&self) -> usize {
        self.stamps.len()
    }

    pub fn push(&mut self, frame: Arc<Frame>) {
        self.frames_seen += 1;
        let (now, capacity) = (self.frames_seen, self.capacity);
        push_bounded(&mut self.stamps, (frame.time, frame.window), capacity);
        for agent in &frame.agents {
            let of_processes = agent.processes.list.iter().map(|p| (Some(p.task.pid), &p.readings));
            for (pid, readings) in [(None, &agent.readings)].into_iter().chain(of_processes) {
                self.series
                    .entry(Subject(agent.id(), pid))
                    .or_default()
                    .push(readings, now, capacity);
            }
        }
        self.series.retain(|_, bundle| bundle.outlives(now.saturating_sub(capacity as u64)));
        if !frame.events.is_empty() && !self.timeline.is_complete {
            Arc::make_mut(&mut self.timeline).extend(frame.events.iter().cloned());
        }
        self.tape.push(&frame);
        (self.latest, self.cursor) = (Some(frame), None);
    }

    /// The frame at the cursor.
    pub fn shown(&self) -> Option<&Arc<Frame>> {
        self.cursor.as_ref().map(|(_, frame)| frame).or(self.latest.as_ref())
    }

    pub fn cursor(&self) -> usize {
        self.cursor.as_ref().map_or(0, |&(age, _)| age)
    }

    /// Moves the cursor to `age`, or as near to it as is held.
    pub fn look_back(&mut self, age: usize) {
        let age = age.min(self.frames_held().saturating_sub(1));
        let frame = (age > 0).then(|| self.tape.last(age + 1).next()).flatten();
        self.cursor = frame.map(|frame| (age, Arc::new(frame)));
    }

    /// All frames held, oldest first.
    pub fn frames(&self) -> impl Iterator<Item = Frame> + Send + use<> {
        self.tape.last(self.frames_held())
    }

    /// It ends at the cursor.
    pub fn series(&self, subject: impl Into<Subject>, metric: &str) -> Option<Trace<'_>> {
        Some(Trace::new(self, self.series.get(&subject.into())?.series(metric)?))
    }

    pub fn time_at(&self, age: usize) -> Option<SystemTime> {
        Some(self.stamps.get(self.stamps.len().checked_sub(age + 1)?)?.0)
    }

    /// The age of the frame that `time` falls in. `None` if that is no longer held.
    pub fn age_at(&self, time: SystemTime) -> Option<usize> {
        let &(oldest, window) = self.stamps.front()?;
        let earlier = self.stamps.partition_point(|&(own, _)| own < time);
        (oldest.duration_since(time).unwrap_or_default() <= window)
            .then(|| self.stamps.len().saturating_sub(earlier + 1))
    }

    /// How far back the oldest of `frames` lies, taking `interval` for those yet to come.
    pub fn duration(&self, frames: usize, interval: Duration) -> Duration {
        let held = self.windows().take(frames).filter(|window| !window.is_zero());
        held.clone().sum::<Duration>() + interval * (frames - held.count()) as u32
    }

    /// Newest first.
    fn windows(&self) -> impl Iterator<Item = Duration> + Clone {
        self.stamps.iter().rev().map(|&(_, window)| window)
    }
}

fn push_bounded<T>(ring: &mut VecDeque<T>, item: T, capacity: usize) {
    if ring.len() >= capacity {
        ring.pop_front();
    }
    ring.push_back(item);
}
