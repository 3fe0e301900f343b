//! `record`. The disk and the output each have a thread, so that neither holds up the other.

use std::path::Path;
use std::sync::mpsc::Receiver;
use std::thread::{self, JoinHandle};

use super::notes::NoteLogger;
use super::output::FramePrinter;
use super::settings::Settings;
use crate::feed::Backlog;
use crate::feed::stream::{Limits, Stream, warn_of_dropped};
use crate::formats::recording::{Opening, Recording, Writer};
use crate::model::{Error, Frame};
use crate::os::stderr::{NonBlockingWarnings, warn};

/// With `--format` or `--output`, it streams the same frames too.
pub fn run(mut settings: Settings, path: &Path, limits: Limits, append: bool) -> Result<(), Error> {
    let overwrite = settings.output.overwrite;
    let opening = if append { Opening::Append } else { Opening::New(overwrite) };
    if settings.origin.host_count() != Some(1) {
        return Err(Error::usage("a recording is of one machine; run `record` on each"));
    }
    let earlier = if append { first_frame_in(path) } else { None };
    let writer = Writer::open(path, opening, warn)?;
    let printer = settings.output.is_requested().then(|| settings.output.frame_printer());
    let printer = printer.transpose()?;
    let _warnings =
        NonBlockingWarnings::begin().map_err(|error| Error::io("start a writer", error))?;
    let stream = Stream::start(&settings.origin, &mut settings.plan, limits)?;

    let mut disk = WriterThread::spawn(move |frames| writer.drain(&frames).map(drop))?;
    let printer = printer.map(|printer| WriterThread::spawn(move |frames| print(frames, printer)));
    let mut printer = printer.transpose()?;
    let mut notes = NoteLogger::default();
    let sampled = stream.for_each(|frame| {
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
        Ok(())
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
