//! A frame for each interval, until a count, a duration or a signal: for `stream` and `record`.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use super::{Feed, Origin, Plan, Relay, Update, release_on_suspend};
use crate::model::display::pluralize;
use crate::model::{Error, EventKind, Frame};
use crate::os::signals;
use crate::os::stderr::warn;
use crate::sampler::Run;

/// Frames that may wait for a slow reader before newer ones are dropped.
const QUEUE_LENGTH: usize = 128;

/// When each host's stream ends.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub count: Option<u64>,
    pub duration: Option<Duration>,
}

pub struct Stream {
    /// `None` stands for a signal to stop.
    updates: mpsc::Receiver<Option<Update>>,
    /// One that has been taken from there already.
    first: Option<Update>,
    pub feed: Arc<dyn Feed>,
    limits: Limits,
    interval: Duration,
    host_count: Option<usize>,
}

#[derive(Default)]
struct HostProgress {
    frames: u64,
    elapsed: Duration,
    /// Carries the events of the first frame, which has no rates and is left out.
    relay: Relay,
    has_answered: bool,
    is_done: bool,
}

impl Stream {
    pub fn start(origin: &Origin, plan: &mut Plan, limits: Limits) -> Result<Self, Error> {
        if let Some(duration) = limits.duration {
            if duration.is_zero() {
                return Err(Error::usage("--duration must be longer than 0"));
            }
            plan.interval = plan.interval.min(duration);
        }
        let (sender, updates) = mpsc::sync_channel(QUEUE_LENGTH);
        let stop = sender.clone();
        signals::on_termination(move || drop(stop.send(None)))?;
        let feed =
            origin.start(plan, Run::Measured { windows: None }, origin.deliver_to(sender, Some))?;
        Ok(Self {
            updates,
            first: None,
            feed: release_on_suspend(feed, &plan.selection)?,
            limits,
            interval: plan.interval,
            host_count: origin.host_count(),
        })
    }

    /// Returns once a host has begun to measure, or has been found lost.
    pub fn wait_for_start(&mut self) {
        self.first = self.updates.recv().ok().flatten();
    }

    /// Fails at the end if some host never answered.
    pub fn for_each(
        mut self,
        mut consume: impl FnMut(Frame) -> Result<ControlFlow<()>, Error>,
    ) -> Result<(), Error> {
        let mut hosts = HashMap::<Arc<str>, HostProgress>::new();
        while let Some(update) = self.first.take().or_else(|| self.updates.recv().ok()?) {
            let is_round = matches!(update, Update::Round(_));
            let is_answer = matches!(update, Update::Frame(_));
            match update {
                Update::Frame(frame) | Update::Lost(frame, _) => {
                    for event in frame.events.iter().filter(|e| e.kind == EventKind::HostLost) {
                        warn(&format!("{}: {}", frame.host, event.message));
                    }
                    let host = hosts.entry(frame.host.clone()).or_default();
                    host.has_answered |= is_answer;
                    if let Some(frame) = host.accept(frame, self.interval, self.limits)
                        && consume(frame)?.is_break()
                    {
                        break;
                    }
                }
                Update::Warning(text) => warn(&text),
                Update::Round(Some(error)) if hosts.is_empty() => return Err(Error::Other(error)),
                _ => {}
            }
            let knows_all_hosts = is_round || Some(hosts.len()) == self.host_count;
            if knows_all_hosts && hosts.values().all(|host| host.is_done) {
                break;
            }
        }
        match hosts.iter().filter(|(_, host)| !host.has_answered).map(|(name, _)| name).min() {
            Some(name) => Err(Error::Other(format!("nothing was measured on {name}"))),
            None => Ok(()),
        }
    }
}

impl HostProgress {
    fn accept(&mut self, frame: Frame, interval: Duration, limits: Limits) -> Option<Frame> {
        if self.is_done {
            return None;
        }
        let frame = self.relay.add_carried(frame);
        if frame.window.is_zero() {
            self.relay.carry(frame.events);
            return None;
        }
        let cause = format!("the output of {} is not being read fast enough", frame.host);
        warn_of_dropped(frame.dropped_before as usize, &cause);
        self.frames += 1;
        self.elapsed += frame.window + interval * frame.dropped_before;
        self.is_done = limits.count == Some(self.frames)
            || limits.duration.is_some_and(|duration| self.elapsed + interval > duration);
        Some(frame)
    }
}

pub fn warn_of_dropped(frames: usize, cause: &str) {
    if frames > 0 {
        warn(&format!("{cause}; dropped {}", pluralize(frames, "frame", "frames")));
    }
}
