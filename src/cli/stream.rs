//! `stream`, and the frames that it shares with `record`.

use std::collections::HashMap;
use std::sync::mpsc;
use std::time::Duration;

use super::args::Extent;
use super::setup::{Setup, state_cost};
use super::start_feed;
use crate::feed::{Feed, Update};
use crate::formats::Format;
use crate::model::display::counted;
use crate::model::{Event, EventKind, Failure, Frame};
use crate::os::signals;
use crate::os::stderr::warn;
use crate::sampler::Run;

/// Frames that may wait for a slow reader before newer ones are dropped.
const BACKLOG: usize = 128;

pub fn stream(setup: &mut Setup, extent: Extent) -> Result<(), Failure> {
    let (destination, mut format) = (setup.destination()?, setup.frame_format(Format::Json)?);
    let frames = Frames::start(setup, extent)?;
    let mut output = destination.open()?;
    frames.for_each(setup, |frame| output.append(&format.next(&frame)))?;
    output.append(&format.finish())
}

pub fn tell_of_dropped(frames: usize, cause: &str) {
    if frames > 0 {
        warn(&format!("{cause}; dropped {}", counted(frames, "frame", "frames")));
    }
}

pub struct Frames {
    updates: mpsc::Receiver<Option<Update>>,
    _feed: Box<dyn Feed>,
    extent: Extent,
    /// The most there can be.
    pub hosts: usize,
}

/// How far one host's stream has got.
#[derive(Default)]
struct Progress {
    frames: u64,
    elapsed: Duration,
    /// Those of its first frame, which has no rates and is not given out.
    untold: Vec<Event>,
    has_answered: bool,
    is_done: bool,
}

impl Frames {
    pub fn start(setup: &mut Setup, extent: Extent) -> Result<Self, Failure> {
        if extent.duration.is_some_and(|duration| duration.is_zero()) {
            return Err(Failure::Usage("--duration must be longer than 0".into()));
        }
        setup.plan.interval = setup.plan.interval.min(extent.duration.unwrap_or(Duration::MAX));
        let (sender, updates) = mpsc::sync_channel(BACKLOG);
        let stop = sender.clone();
        signals::on_termination(move || drop(stop.send(None)))?;
        let (feed, origin) =
            start_feed::start(setup, Run::Measured { windows: None }, sender, Some)?;

        Ok(Self { updates, _feed: feed, extent, hosts: origin.most_hosts() })
    }

    /// Until every host has come to the end of the extent, or a signal.
    pub fn for_each(
        self,
        setup: &Setup,
        mut take: impl FnMut(Frame) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let (narrow, interval, mut hosts) =
            (setup.narrowing(), setup.plan.interval, HashMap::<_, Progress>::new());
        for update in self.updates.iter().map_while(|update| update) {
            let (is_round, is_answer) =
                (matches!(update, Update::Round(_)), matches!(update, Update::Frame(_)));
            match update {
                Update::Frame(frame) | Update::Lost(frame, _) => {
                    let losses =
                        frame.events.iter().filter(|event| event.kind == EventKind::HostLost);
                    losses.for_each(|event| warn(&format!("{}: {}", frame.host, event.message)));
                    let is_first = hosts.values().all(|host| host.frames == 0);
                    let progress = hosts.entry(frame.host.clone()).or_default();
                    progress.has_answered |= is_answer;
                    if let Some(frame) = progress.admit(frame, interval, self.extent) {
                        is_first.then(|| state_cost(&frame));
                        take(narrow(frame))?;
                    }
                }
                Update::Round(Some(complaint)) if hosts.is_empty() => {
                    return Err(Failure::Other(complaint));
                }
                _ => {}
            }
            if (is_round || hosts.len() == self.hosts) && hosts.values().all(|host| host.is_done) {
                break;
            }
        }
        let silent =
            hosts.iter().filter(|(_, host)| !host.has_answered).map(|(name, _)| name).min();
        silent.map_or(Ok(()), |name| Err(Failure::Other(format!("nothing was measured on {name}"))))
    }
}

impl Progress {
    fn admit(
        &mut self,
        mut frame: Frame,
        interval: Duration,
        Extent { count, duration }: Extent,
    ) -> Option<Frame> {
        frame.events.splice(..0, self.untold.drain(..));
        if self.is_done || frame.window.is_zero() {
            self.untold = frame.events;
            return None;
        }
        tell_of_dropped(frame.dropped_before as usize, "the output is not being read fast enough");
        (self.frames, self.elapsed) =
            (self.frames + 1, self.elapsed + frame.window + interval * frame.dropped_before);
        self.is_done = count == Some(self.frames)
            || duration.is_some_and(|duration| self.elapsed + interval > duration);
        Some(frame)
    }
}
