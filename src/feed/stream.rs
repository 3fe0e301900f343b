//! A frame for each interval, until a count, a duration or a signal: for `stream` and `record`.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use super::{Feed, Origin, Plan, Relay, Update, release_on_suspend};
use crate::model::display::pluralize;
use crate::model::{Error, EventKind, Frame};
use crate::os::signals;
use crate::os::stderr::warn;
use crate::sampler::Run;

/// Frames that may wait for a slow reader before newer ones are dropped.
const QUEUE_LENGTH: usize = 128;
/// How long a command waits for the other hosts, once one has begun.
const MAX_WAIT_FOR_OTHERS: Duration = Duration::from_secs(20);

/// When each host's stream ends.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub count: Option<u64>,
    pub duration: Option<Duration>,
}

pub struct Stream {
    /// `None` stands for a signal to stop.
    updates: mpsc::Receiver<Option<Update>>,
    hosts: HashMap<Arc<str>, HostProgress>,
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
            hosts: HashMap::new(),
            feed: release_on_suspend(feed, &plan.selection)?,
            limits,
            interval: plan.interval,
            host_count: origin.host_count(),
        })
    }

    /// Returns once each host has begun to measure, or has been found lost. Of the frames until
    /// then, only the events are kept.
    pub fn wait_for_start(&mut self) -> Result<(), Error> {
        let mut first_at: Option<Instant> = None;
        loop {
            let wait = first_at
                .map_or(Duration::MAX, |at| MAX_WAIT_FOR_OTHERS.saturating_sub(at.elapsed()));
            let Ok(Some(update)) = self.updates.recv_timeout(wait) else { return Ok(()) };
            let is_round = matches!(update, Update::Round(_));
            if let Some((host, frame)) = self.receive(update)? {
                let frame = host.relay.add_carried(frame);
                host.relay.carry(frame.events);
            }
            let is_late =
                first_at.get_or_insert_with(Instant::now).elapsed() >= MAX_WAIT_FOR_OTHERS;
            if is_round || is_late || Some(self.hosts.len()) == self.host_count {
                return Ok(());
            }
        }
    }

    /// Fails at the end if some host never answered.
    pub fn for_each(
        mut self,
        mut consume: impl FnMut(Frame) -> Result<ControlFlow<()>, Error>,
    ) -> Result<(), Error> {
        let Self { interval, limits, .. } = self;
        while let Ok(Some(update)) = self.updates.recv() {
            let is_round = matches!(update, Update::Round(_));
            if let Some((host, frame)) = self.receive(update)?
                && let Some(frame) = host.accept(frame, interval, limits)
                && consume(frame)?.is_break()
            {
                break;
            }
            let knows_all_hosts = is_round || Some(self.hosts.len()) == self.host_count;
            if knows_all_hosts && self.hosts.values().all(|host| host.is_done) {
                break;
            }
        }
        let silent = self.hosts.iter().filter(|(_, host)| !host.has_answered);
        match silent.map(|(name, _)| name).min() {
            Some(name) => Err(Error::Other(format!("nothing was measured on {name}"))),
            None => Ok(()),
        }
    }

    /// Says what the user should know of `update`, and returns its frame if it has one.
    fn receive(&mut self, update: Update) -> Result<Option<(&mut HostProgress, Frame)>, Error> {
        let is_answer = matches!(update, Update::Frame(_));
        match update {
            Update::Frame(frame) | Update::Lost(frame, _) => {
                for event in frame.events.iter().filter(|e| e.kind == EventKind::HostLost) {
                    warn(&format!("{}: {}", frame.host, event.message));
                }
                let host = self.hosts.entry(frame.host.clone()).or_default();
                host.has_answered |= is_answer;
                return Ok(Some((host, frame)));
            }
            Update::Warning(text) => warn(&text),
            Update::Round(Some(error)) if self.hosts.is_empty() => return Err(Error::Other(error)),
            _ => {}
        }
        Ok(None)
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
