//! `record`. The disk and the output each have a thread, so that neither holds up the other.

mod command;
mod earlier;
mod remote_events;

use std::ops::ControlFlow;
use std::process::ExitCode;
use std::sync::mpsc::Receiver;
use std::thread::{self, JoinHandle};

use self::command::RecordedCommand;
use self::earlier::EarlierHosts;
use super::args::{Options, RecordOptions};
use super::notes::NoteLogger;
use super::output::FramePrinter;
use super::settings::Settings;
use super::wrapped;
use crate::feed::stream::{Stream, warn_of_dropped};
use crate::feed::{Backlog, Origin, RepeatFilter};
use crate::formats::recording::{Opening, Writer};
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
    let host_count = settings.origin.host_count();
    let refuse = |error| if workload.is_some() { wrapped::refuse_unwritable(error) } else { error };
    let mut writer = Writer::open(path, opening, warn).map_err(refuse)?;
    if host_count != Some(1) {
        writer.keep_hosts_apart()?;
    }
    let mut earlier =
        append.then(|| EarlierHosts::read(path, writer.keeps_hosts_apart())).flatten();
    let printer = settings.output.is_requested().then(|| settings.output.frame_printer());
    let printer = printer.transpose().map_err(refuse)?;
    let _warnings =
        NonBlockingWarnings::begin().map_err(|error| Error::io("start a writer", error))?;
    let later_interval = workload.as_ref().and_then(|_| command::begin_finely(&mut settings));
    let mut stream = Stream::start(&settings.origin, &mut settings.plan, limits.into())?;

    let mut disk =
        WriterThread::spawn(host_count, move |frames| writer.drain(&frames, Some).map(drop))?;
    let printer = printer
        .map(|printer| WriterThread::spawn(host_count, move |frames| print(frames, printer)));
    let mut printer = printer.transpose()?;
    let mut notes = NoteLogger::default();
    let start = |workload| {
        stream.wait_for_start()?;
        RecordedCommand::start(
            workload,
            &options.command,
            &settings,
            stream.feed.clone(),
            later_interval,
        )
    };
    let mut command = workload.map(start).transpose()?;
    let mut keep = |frame| {
        let frame = settings.mine.apply(frame);
        if let Some(earlier) = &mut earlier {
            earlier.check(&frame)?;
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
        Ok(())
    };
    let mut repeats =
        matches!(settings.origin, Origin::Prometheus { .. }).then(RepeatFilter::default);
    let sampled = stream.for_each(|frame| {
        let mut frame = match &mut repeats {
            Some(repeats) => repeats.pass(frame),
            None => Some(frame),
        };
        if let Some(command) = &mut command {
            command.poll()?;
            frame = frame.and_then(|frame| command.add_events(frame));
        }
        frame.map(&mut keep).transpose()?;
        let is_over = command.as_ref().is_some_and(RecordedCommand::is_over);
        Ok(if is_over { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    });
    let ended = command.filter(RecordedCommand::is_over);
    let closed = ended.into_iter().flat_map(RecordedCommand::closing_frames).try_for_each(keep);
    disk.join()?;
    if let Some(printer) = printer {
        warn_of_dropped(
            printer.backlog.dropped,
            "the recording is whole, but the output was read too slowly",
        );
        printer.join()?;
    }
    sampled.and(closed)
}

struct WriterThread {
    backlog: Backlog,
    thread: JoinHandle<Result<(), Error>>,
}

impl WriterThread {
    fn spawn(
        host_count: Option<usize>,
        write: impl FnOnce(Receiver<Frame>) -> Result<(), Error> + Send + 'static,
    ) -> Result<Self, Error> {
        let (backlog, frames) = Backlog::new(host_count);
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
