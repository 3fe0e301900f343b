//! `why`: watches the GPUs for a while, and says what slows their jobs.

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::Duration;

use super::args::{Options, WhyOptions};
use super::command_events::CommandEvents;
use super::export::check_agents;
use super::focus::Focus;
use super::mine::MineOverRun;
use super::notes::NoteLogger;
use super::output::Content;
use super::settings::Settings;
use super::wrapped;
use crate::analysis::RunFindings;
use crate::analysis::report::PhaseLog;
use crate::feed::{Feed, Update, release_on_suspend};
use crate::formats::recording::Recording;
use crate::formats::{Format, why};
use crate::model::display::MIN_INTERVAL;
use crate::model::{AgentId, Error, Frame, Pattern};
use crate::os::progress::Progress;
use crate::os::signals;
use crate::os::stderr::warn;
use crate::os::workload::{Workload, wrap};
use crate::sampler::{FIRMWARE_PERIOD, Run};

const DEFAULT_DURATION: Duration = Duration::from_secs(10);
const QUEUE_LENGTH: usize = 256;
/// They fit one pass, so that each is in every frame. AMD's L1 counts any activity as load.
const DEEP_METRICS: [&str; 8] = [
    "cu.busy",
    "occupancy",
    "matrix.busy",
    "vector.busy",
    "l2.busy",
    "sm_*:l1.busy",
    "sm_*:mem.total",
    "kernel.launches",
];

pub fn run(global: &Options, options: &WhyOptions) -> Result<ExitCode, Error> {
    if options.duration == Some(Duration::ZERO) {
        return Err(Error::usage("--duration: expected more than 0s"));
    }
    if options.command.is_empty() {
        return diagnose(Settings::resolve(global)?, options, None);
    }
    let mut job = wrapped::job(&options.command, global, false);
    job.is_read_by_monitor |= options.deep;
    wrap(job, |workload| diagnose(Settings::resolve(global)?, options, Some(workload)))
}

fn diagnose(
    mut settings: Settings,
    options: &WhyOptions,
    workload: Option<Workload>,
) -> Result<ExitCode, Error> {
    let destination = settings.output.destination().map_err(wrapped::refuse_unwritable)?;
    let format = settings.output.format(Content::Findings, Format::Text)?;
    let root = &settings.plan.backends.root;
    let focus = match &workload {
        Some(workload) => Some(Focus::new(root, workload.runner_pid, true)),
        None => options.pid.map(|pid| Focus::new(root, pid, false)),
    };
    let findings = || RunFindings::new(settings.plan.thresholds.findings.clone());
    let of_all = workload.is_some().then(findings);
    let mut watch = Watch {
        findings: findings(),
        of_all,
        focus,
        phases: PhaseLog::new(options.phase.clone()),
        mine: MineOverRun::new(settings.mine.clone()),
        last: None,
        elapsed: Duration::ZERO,
    };
    match (&options.recording, workload) {
        (Some(path), _) => watch.read(path, options.duration)?,
        (None, Some(workload)) => {
            watch.run(Frames::start(&mut settings, options.deep)?, workload)?
        }
        (None, None) => {
            let frames = Frames::start(&mut settings, options.deep)?;
            if settings.output.path.is_none() {
                signals::on_closed_output(signals::terminate);
            }
            watch.attach(frames, options.duration.unwrap_or(DEFAULT_DURATION))?;
        }
    }
    let frame = watch.conclude(&settings, options)?;
    let result = why::render(&frame, format);
    if result.is_empty() {
        warn("no finding blames a stack; without --format folded, `why` says more");
    }
    match destination.write(&result) {
        Err(error) if !matches!(error, Error::OutputClosed) => {
            Err(wrapped::print_instead(&result, error))
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// The frames of this machine, until `None` is sent.
struct Frames {
    updates: Receiver<Option<Update>>,
    stop: SyncSender<Option<Update>>,
    notes: NoteLogger,
    _feed: Arc<dyn Feed>,
}

impl Frames {
    fn start(settings: &mut Settings, is_deep: bool) -> Result<Self, Error> {
        let plan = &mut settings.plan;
        // Counters can resolve single steps, and sensors cannot.
        plan.interval =
            settings.interval_flag.unwrap_or(if is_deep { MIN_INTERVAL } else { FIRMWARE_PERIOD });
        // Whatever the config selects, only `--deep` starts hardware counters.
        let counters = if is_deep { DEEP_METRICS.map(Pattern::new).into() } else { Vec::new() };
        plan.required.clear();
        plan.selection = plan.selection.replaced_by(Some(counters));
        plan.selection.wants_stacks |= is_deep;
        let (stop, updates) = mpsc::sync_channel(QUEUE_LENGTH);
        let on_signal = stop.clone();
        signals::on_termination(move || drop(on_signal.send(None)))?;
        let deliver = settings.origin.deliver_to(stop.clone(), Some);
        let feed = settings.origin.start(plan, Run::Measured { windows: None }, deliver)?;
        let feed = release_on_suspend(feed, &plan.selection)?;
        Ok(Self { updates, stop, notes: NoteLogger::default(), _feed: feed })
    }
}

impl Iterator for Frames {
    type Item = Frame;

    fn next(&mut self) -> Option<Frame> {
        let Ok(Some(Update::Frame(frame))) = self.updates.recv() else { return None };
        self.notes.state_all(&frame);
        Some(frame)
    }
}

struct Watch {
    findings: RunFindings,
    /// Without the focus, until the command is seen on a GPU.
    of_all: Option<RunFindings>,
    focus: Option<Focus>,
    phases: PhaseLog,
    mine: MineOverRun,
    last: Option<Frame>,
    elapsed: Duration,
}

impl Watch {
    fn add(&mut self, frame: Frame) {
        if let Some(focus) = &mut self.focus {
            focus.update(&frame);
            self.of_all.take_if(|_| !focus.pids.is_empty());
        }
        if self.phases.push(&frame) {
            if let Some(findings) = &mut self.of_all {
                findings.push(&frame, None);
            }
            self.findings.push(&frame, self.focus.as_ref().map(|focus| &focus.pids));
            self.elapsed += frame.window;
        }
        self.mine.observe(&frame);
        self.last = Some(frame);
    }

    fn attach(&mut self, mut frames: Frames, duration: Duration) -> Result<(), Error> {
        let first = frames.next().ok_or(Error::ThreadStopped("sampler"))?;
        let has_gpus = first.has_gpus;
        self.add(first);
        if let Some(focus) = self.focus.as_ref().filter(|focus| !focus.exists()) {
            return Err(Error::usage(format!("--pid: there is no process {}", focus.pid)));
        }
        let mut progress = Progress::of_watch(duration);
        while has_gpus
            && self.elapsed < duration
            && let Some(frame) = frames.next()
        {
            self.add(frame);
            progress.update(self.elapsed.as_secs());
            if let Some(focus) = self.focus.as_ref().filter(|focus| !focus.exists()) {
                drop(progress);
                warn(&format!("note: process {} has ended", focus.pid));
                break;
            }
        }
        Ok(())
    }

    fn run(&mut self, mut frames: Frames, mut workload: Workload) -> Result<(), Error> {
        self.add(frames.next().ok_or(Error::ThreadStopped("sampler"))?);
        let stop = frames.stop.clone();
        let marks = CommandEvents::listen(&workload);
        let command = thread::spawn(move || {
            let exit = workload.run();
            let _ = stop.send(None);
            exit
        });
        frames.for_each(|frame| self.add(marks.added_to(frame)));
        command.join().map_err(|_| Error::ThreadStopped("runner"))?.map(drop)
    }

    fn read(&mut self, path: &Path, duration: Option<Duration>) -> Result<(), Error> {
        let recording = Recording::open(path)?;
        for warning in &recording.warnings {
            warn(&format!("{}: {warning}", path.display()));
        }
        let mut progress = Progress::of_reading(recording.frame_count());
        for (number, frame) in recording.frames_from(0).flatten() {
            self.add(frame);
            progress.update(number + 1);
            if duration.is_some_and(|duration| self.elapsed >= duration) {
                break;
            }
        }
        Ok(())
    }

    /// One frame that stands for the watch, with the GPUs that were asked about and no readings.
    fn conclude(self, settings: &Settings, options: &WhyOptions) -> Result<Frame, Error> {
        self.phases.wanted_phase()?;
        let mut frame = self.last.ok_or_else(|| Error::Other("nothing was measured".into()))?;
        frame.window = self.elapsed;
        settings.plan.analyzer().classify_run(&mut frame, &self.of_all.unwrap_or(self.findings));
        check_agents(&settings.plan.agents, &frame)?;
        frame.retain_named(&settings.plan.agents);
        self.mine.apply(&mut frame);
        frame.retain_agents(|agent| agent.id() != AgentId::Cpu);
        match self.focus {
            Some(focus) if !focus.agents.is_empty() => {
                frame.retain_agents(|it| focus.agents.contains(&it.id()))
            }
            Some(focus) if options.pid.is_some() => {
                return Err(Error::usage(format!(
                    "--pid: process {} was not seen on any GPU",
                    focus.pid
                )));
            }
            Some(_) if frame.has_gpus => {
                warn("note: the command was not seen on any GPU, so all are shown")
            }
            _ => {}
        }
        frame.events.clear();
        frame.stacks.clear();
        for agent in &mut frame.agents {
            agent.readings.clear();
            agent.processes.list.clear();
        }
        Ok(frame)
    }
}
