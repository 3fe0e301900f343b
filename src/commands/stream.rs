//! `stream` and `record`, which differ only in where the frames go.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use super::feed::{self, Origin};
use super::setup::{Setup, state_cost};
use crate::cli::Extent;
use crate::error::Failure;
use crate::export::{Destination, Format};
use crate::feed::{Feed, Update};
use crate::model::{Event, EventKind, Frame};
use crate::recording::{Opening, Recorder, Writer};
use crate::sampler::Run;
use crate::signals;
use crate::text::{counted, warn};

/// Frames that may wait for a slow reader before newer ones are dropped.
const BACKLOG: usize = 128;

pub fn stream(setup: &mut Setup, extent: Extent) -> Result<(), Failure> {
    let (destination, mut format) = (setup.destination()?, setup.frame_format(Format::Json)?);
    let frames = Frames::start(setup, extent)?;
    let mut output = destination.open()?;
    frames.for_each(setup, |frame| output.append(&format.next(&frame)))?;
    output.append(&format.finish())
}

/// With `--format` or `--output`, it streams the same frames too.
pub fn record(setup: &mut Setup, path: &Path, extent: Extent, append: bool) -> Result<(), Failure> {
    let opening = if append { Opening::Append } else { Opening::New(setup.overwrite()) };
    if !append {
        Destination::new(Some(path), setup.overwrite())?;
    }
    let is_streaming = setup.options.format.is_some() || setup.options.output.is_some();
    let (destination, mut format) = (setup.destination()?, setup.frame_format(Format::Json)?);
    let frames = Frames::start(setup, extent)?;
    if frames.hosts > 1 {
        return Err(Failure::Usage("a recording is of one machine; run `record` on each".into()));
    }
    let (writer, mut output) =
        (Writer::open(path, opening)?, is_streaming.then(|| destination.open()).transpose()?);
    let (mut recorder, work) = Recorder::new(std::iter::empty());
    let writing = thread::Builder::new()
        .spawn(move || work(writer))
        .map_err(|error| Failure::io("start recording", &error))?;
    let streamed = frames.for_each(setup, |frame| {
        let frame = Arc::new(frame);
        // The writer has failed, and says why below.
        recorder.offer(frame.clone()).then_some(()).ok_or(Failure::OutputClosed)?;
        tell_of_dropped(std::mem::take(&mut recorder.dropped), "the disk is too slow");
        output.iter_mut().try_for_each(|output| output.append(&format.next(&frame)))
    });
    drop(recorder);
    writing.join().map_err(|_| Failure::Other("the recorder stopped unexpectedly".into()))??;
    streamed?;
    output.iter_mut().try_for_each(|output| output.append(&format.finish()))
}

fn tell_of_dropped(frames: usize, cause: &str) {
    if frames > 0 {
        warn(&format!("{cause}; dropped {}", counted(frames, "frame", "frames")));
    }
}

struct Frames {
    updates: mpsc::Receiver<Option<Update>>,
    _feed: Box<dyn Feed>,
    extent: Extent,
    /// The most there can be.
    hosts: usize,
}

/// How far one host's stream has got.
#[derive(Default)]
struct Progress {
    frames: u64,
    elapsed: Duration,
    /// Those of its first frame, which has no rates and is not given out.
    untold: Vec<Event>,
    is_done: bool,
}

impl Frames {
    fn start(setup: &mut Setup, extent: Extent) -> Result<Self, Failure> {
        if extent.duration.is_some_and(|duration| duration.is_zero()) {
            return Err(Failure::Usage("--duration must be longer than 0".into()));
        }
        setup.plan.interval = setup.plan.interval.min(extent.duration.unwrap_or(Duration::MAX));
        let (sender, updates) = mpsc::sync_channel(BACKLOG);
        let stop = sender.clone();
        signals::on_termination(move || drop(stop.send(None)))?;
        let (feed, origin) = feed::start(setup, Run::Measured { windows: None }, sender, Some)?;
        let hosts = match origin {
            Origin::Here => 1,
            Origin::Hosts(hosts) => hosts.len(),
            Origin::Prometheus => usize::MAX,
        };
        Ok(Self { updates, _feed: feed, extent, hosts })
    }

    /// Until every host has come to the end of the extent, or a signal.
    fn for_each(
        self,
        setup: &Setup,
        mut take: impl FnMut(Frame) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let (narrow, interval, mut hosts) =
            (setup.narrowing(), setup.plan.interval, HashMap::<_, Progress>::new());
        for update in self.updates.iter().map_while(|update| update) {
            let is_round = matches!(update, Update::Round(_));
            match update {
                Update::Frame(frame) | Update::Lost(frame, _) => {
                    let losses =
                        frame.events.iter().filter(|event| event.kind == EventKind::HostLost);
                    losses.for_each(|event| warn(&format!("{}: {}", frame.host, event.message)));
                    let is_first = hosts.values().all(|host| host.frames == 0);
                    let progress = hosts.entry(frame.host.clone()).or_default();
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
        Ok(())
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
