//! `record`. The disk and the output each have a thread, so that neither holds up the other.

use std::path::Path;
use std::sync::mpsc::Receiver;
use std::thread::{self, JoinHandle};

use super::notes::NoteLogger;
use super::output::FrameEncoder;
use super::settings::Settings;
use crate::feed::Backlog;
use crate::feed::stream::{Limits, Stream, warn_of_dropped};
use crate::formats::Format;
use crate::formats::recording::{Opening, Recording, Writer};
use crate::model::{Error, Frame};
use crate::os::output::{Appender, Destination};
use crate::os::stderr::warn;

/// With `--format` or `--output`, it streams the same frames too.
pub fn run(mut settings: Settings, path: &Path, limits: Limits, append: bool) -> Result<(), Error> {
    let overwrite = settings.output.overwrite;
    let opening = if append { Opening::Append } else { Opening::New(overwrite) };
    if !append {
        // Refuses an existing file before anything is started.
        Destination::new(Some(path), overwrite)?;
    }
    let earlier = if append { first_frame_in(path) } else { None };
    let destination = settings.output.destination_beside(path)?;
    let encoder = settings.output.frame_encoder(Format::Json)?;
    if settings.origin.host_count() != Some(1) {
        return Err(Error::usage("a recording is of one machine; run `record` on each"));
    }
    let stream = Stream::start(&settings.origin, &mut settings.plan, limits)?;

    // Files are opened last, so that no other mistake is found after `--force` has emptied one.
    let output = if settings.output.is_requested() { Some(destination.open()?) } else { None };
    let writer = Writer::open(path, opening)?;
    let mut disk = WriterThread::spawn(move |frames| writer.drain(&frames))?;
    let mut printer = match output {
        Some(output) => Some(WriterThread::spawn(move |frames| print(frames, encoder, output))?),
        None => None,
    };

    let mut notes = NoteLogger::default();
    let sampled = stream.for_each(|frame| {
        let frame = settings.mine.apply(frame);
        if let Some(earlier) = &earlier {
            check_same_machine(earlier, &frame)?;
        }
        notes.state_all(&frame);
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

fn print(
    frames: Receiver<Frame>,
    mut encoder: FrameEncoder,
    mut output: Appender,
) -> Result<(), Error> {
    let printed = frames.iter().try_for_each(|frame| output.append(&encoder.encode(&frame)));
    let printed = printed.inspect_err(|error| warn(&format!("{error}; the recording goes on")));
    match printed.and_then(|()| output.append(&encoder.finish())) {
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
