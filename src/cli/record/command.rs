//! The command of `record FILE -- COMMAND`, which runs while frames are written.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::remote_events::RemoteEvents;
use crate::cli::command_events::{CommandEvents, is_end};
use crate::cli::focus::Focus;
use crate::cli::settings::Settings;
use crate::feed::{Command, Feed};
use crate::model::{AgentId, Error, Event, EventKind, Frame};
use crate::os::workload::{Exit, Workload};
use crate::sampler::FIRMWARE_PERIOD;

/// A short run needs short frames to be judged, and a long one must not fill the disk.
const FINE_TIME: Duration = Duration::from_secs(600);

/// Unless `--interval` is given, makes the first frames short. Returns the interval for later ones.
pub fn begin_finely(settings: &mut Settings) -> Option<Duration> {
    let usual = settings.plan.interval;
    let is_free = settings.interval_flag.is_none() && !settings.origin.is_remote();
    (is_free && usual > FIRMWARE_PERIOD)
        .then(|| std::mem::replace(&mut settings.plan.interval, FIRMWARE_PERIOD))
}

pub struct RecordedCommand {
    events: CommandEvents,
    runner: Option<JoinHandle<Result<Exit, Error>>>,
    feed: Arc<dyn Feed>,
    /// `None` where the frames are another host's.
    focus: Option<Focus>,
    /// `None` where they are this machine's.
    remote: Option<RemoteEvents>,
    host_count: Option<usize>,
    has_ended: bool,
    on_gpus: BTreeSet<(AgentId, u32)>,
    elapsed: Duration,
    later_interval: Option<Duration>,
}

impl RecordedCommand {
    pub fn start(
        mut workload: Workload,
        words: &[OsString],
        settings: &Settings,
        feed: Arc<dyn Feed>,
        later_interval: Option<Duration>,
    ) -> Result<Self, Error> {
        let events = CommandEvents::listen(&workload);
        let focus = Focus::new(&settings.plan.backends.root, workload.runner_pid, true);
        let run = {
            let (events, feed, words) = (events.clone(), feed.clone(), words.to_vec());
            let last_interval = settings.plan.interval.min(FIRMWARE_PERIOD);
            move || {
                let exit = events.run(&mut workload, &words);
                // The frame that covers its end should not be long in coming.
                feed.send(Command::SetInterval(last_interval));
                exit
            }
        };
        let runner = thread::Builder::new().name("command".into()).spawn(run);
        Ok(Self {
            events,
            runner: Some(runner.map_err(|error| Error::io("start a thread", error))?),
            feed,
            focus: (!settings.origin.is_remote()).then_some(focus),
            remote: settings.origin.is_remote().then(RemoteEvents::default),
            host_count: settings.origin.host_count(),
            has_ended: false,
            on_gpus: BTreeSet::new(),
            elapsed: Duration::ZERO,
            later_interval,
        })
    }

    /// Fails if the command could not be started.
    pub fn poll(&mut self) -> Result<(), Error> {
        if let Some(runner) = self.runner.take_if(|runner| runner.is_finished()) {
            runner.join().map_err(|_| Error::ThreadStopped("runner"))??;
        }
        if let Some(remote) = &mut self.remote {
            self.events.take_all().into_iter().for_each(|event| remote.add(event));
        }
        Ok(())
    }

    /// `None` for a frame after the last of its host.
    pub fn add_events(&mut self, mut frame: Frame) -> Option<Frame> {
        if let Some(remote) = &mut self.remote {
            return remote.added_to(frame);
        }
        self.elapsed += frame.window;
        let is_late = self.elapsed >= FINE_TIME && self.runner.is_some();
        if let Some(interval) = self.later_interval.take_if(|_| is_late) {
            self.feed.send(Command::SetInterval(interval));
        }
        self.note_gpus(&mut frame);
        let frame = self.events.added_to(frame);
        self.has_ended |= is_end(&frame);
        Some(frame)
    }

    /// Whether it has ended, and no more frames are waited for.
    pub fn is_over(&self) -> bool {
        self.remote.as_ref().map_or(self.has_ended, |remote| remote.is_over(self.host_count))
    }

    /// They carry the events that no frame has taken.
    pub fn closing_frames(self) -> impl Iterator<Item = Frame> {
        self.remote.into_iter().flat_map(RemoteEvents::closing_frames)
    }

    /// A report then knows the job's GPUs from those of other jobs.
    fn note_gpus(&mut self, frame: &mut Frame) {
        let Some(focus) = &mut self.focus else { return };
        focus.update(frame);
        for agent in &frame.agents {
            for info in agent.processes.list.iter().map(|process| &process.info) {
                if focus.pids.contains(&info.pid) && self.on_gpus.insert((agent.id(), info.pid)) {
                    let message = format!("{} belongs to the command", info.title());
                    let event = Event::new(agent.id(), EventKind::CommandOnGpu, message);
                    frame.events.push(Event { time: frame.time, pid: Some(info.pid), ..event });
                }
            }
        }
    }
}
