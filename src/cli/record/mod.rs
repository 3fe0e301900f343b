//! `record`. The disk and the output each have a thread, so that neither holds up the other.

mod command;

use std::ops::ControlFlow;
use std::path::Path;
use std::process::ExitCode;
use std::sync::mpsc::Receiver;
use std::thread::{self, JoinHandle};

use self::command::RecordedCommand;
use super::args::{Options, RecordOptions};
use super::notes::NoteLogger;
use super::output::FramePrinter;
use super::settings::Settings;
use super::{command_events, wrapped};
use crate::feed::Backlog;
use crate::feed::stream::{Stream, warn_of_dropped};
use crate::formats::recording::{Opening, Recording, Writer};
use crate::model::{Error, Frame};
use crate::os::output::is_stdout;
use crate::os::stderr::{NonBlockingWarnings, warn};
use crate::os::workload::{Workload, wrap};

/// With `--format` or `--output`, it streams the same frames too.
pub fn run(global: &Options, options: &RecordOptions) -> Result<ExitCode, Error> {
    let record = |workload| record(Settings::resolve(global)?, options, workload);
    if options.command.is_empty() {
        return record(None).map(|()| ExitCode::SUCCESS);
    }
    let mut job = wrapped::job(&options.command, global, false);
    let prints_frames = global.format.is_some() && global.output.is_none();
    job.keeps_stdout_clean |= prints_frames || is_stdout(&options.file);
    wrap(job, |workload| record(Some(workload)).map(|()| ExitCode::SUCCESS))
}

fn record(
    mut settings: Settings,
    options: &RecordOptions,
    workload: Option<Workload>,
) -> Result<(), Error> {
    let RecordOptions { file: ref path, append, limits, .. } = *options;
    let overwrite = settings.output.overwrite;
    let opening = if append { Opening::Append } else { Opening::New(overwrite) };
    if settings.origin.host_count() != Some(1) {
        return Err(Error::usage("a recording is of one machine; run `record` on each"));
    }
    let earlier = if append { first_frame_in(path) } else { None };
    let refuse = |error| if workload.is_some() { wrapped::refuse_unwritable(error) } else { error };
    let writer = Writer::open(path, opening, warn).map_err(refuse)?;
    let printer = settings.output.is_requested().then(|| settings.output.frame_printer());
    let printer = printer.transpose().map_err(refuse)?;
    let _warnings =
        NonBlockingWarnings::begin().map_err(|error| Error::io("start a writer", error))?;
    let later_interval = workload.as_ref().and_then(|_| command::begin_finely(&mut settings));
    let mut stream = Stream::start(&settings.origin, &mut settings.plan, limits.into())?;

    let mut disk = WriterThread::spawn(move |frames| writer.drain(&frames).map(drop))?;
    let printer = printer.map(|printer| WriterThread::spawn(move |frames| print(frames, printer)));
    let mut printer = printer.transpose()?;
    let mut notes = NoteLogger::default();
    let start = |workload| {
        stream.wait_for_start();
        RecordedCommand::start(
            workload,
            &options.command,
            &settings,
            stream.feed.clone(),
            later_interval,
        )
    };
    let mut command = workload.map(start).transpose()?;
    let sampled = stream.for_each(|frame| {
        let frame = match &mut command {
            Some(command) => command.add_events(frame)?,
            None => frame,
        };
        let frame = settings.mine.apply(frame);
        if let Some(earlier) = &earlier {
            check_same_machine(earlier, &frame)?;
        }
        notes.state_all(&frame);
        notes.state_cost_and_gaps(&frame);
        if !disk.backlog.offer(&frame) {
            // The writer has failed, and joining it gives the reason.
            return Err(Error::OutputClosed);
        }
        warn_of_dropped(std::mem::take(&mut disk.backlog.dropped), "the disk is too slow");
        if let Some(printer) = &mut printer {
            printer.backlog.offer(&frame);
        }
        Ok(if command_events::is_end(&frame) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        })
    });
    disk.join()?;
    if let Some(printer) = printer {
        warn_of_dropped(
            printer.backlog.dropped,
            "the recording is whole, but the output was read too slowly",
        );
        printer.join()?;
    }
    sampled
}

struct WriterThread {
    backlog: Backlog,
    thread: JoinHandle<Result<(), Error>>,
}

impl WriterThread {
    fn spawn(
        write: impl FnOnce(Receiver<Frame>) -> Result<(), Error> + Send + 'static,
    ) -> Result<Self, Error> {
        let (backlog, frames) = Backlog::new();
        let thread = thread::Builder::new().name("writer".into()).spawn(move || write(frames));
        Ok(Self { backlog, thread: thread.map_err(|error| Error::io("start a writer", error))? })
    }

    fn join(self) -> Result<(), Error> {
        drop(self.backlog);
        self.thread.join().map_err(|_| Error::ThreadStopped("writer"))?
    }
}

fn print(frames: Receiver<Frame>, mut printer: FramePrinter) -> Result<(), Error> {
    let printed = frames.iter().try_for_each(|frame| printer.print(&frame));
    let printed = printed.inspect_err(|error| warn(&format!("{error}; the recording goes on")));
    match printed.and_then(|()| printer.finish()) {
        Err(Error::OutputClosed) => Ok(()),
        other => other,
    }
}

fn first_frame_in(path: &Path) -> Option<Frame> {
    let frames = Recording::open(path).ok()?.frames_from(0).flatten();
    frames.map(|(_, frame)| frame).find(|frame| !frame.agents.is_empty())
}

/// A replay would blend two machines into one history.
fn check_same_machine(earlier: &Frame, frame: &Frame) -> Result<(), Error> {
    let describe = |frame: &Frame| {
        format!("{}{}", frame.host, if frame.simulated { " (simulated)" } else { "" })
    };
    let old = describe(earlier);
    let new = describe(frame);
    if old == new || frame.agents.is_empty() {
        return Ok(());
    }
    Err(Error::usage(format!("the recording is of {old}, so nothing of {new} is appended")))
}
