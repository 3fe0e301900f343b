//! `record`. The disk and the output each have a thread, so that neither holds up the other.

use std::path::Path;
use std::sync::mpsc::Receiver;
use std::thread;

use super::args::Extent;
use super::setup::{Setup, note_teller};
use super::stream::{Frames, tell_of_dropped};
use crate::feed::Backlog;
use crate::formats::recording::{Opening, Recording, Writer};
use crate::formats::{Format, FrameFormat};
use crate::model::{Failure, Frame};
use crate::os::output::{Appender, Destination};
use crate::os::stderr::warn;

/// With `--format` or `--output`, it streams the same frames too.
pub fn run(setup: &mut Setup, path: &Path, extent: Extent, append: bool) -> Result<(), Failure> {
    let opening = if append { Opening::Append } else { Opening::New(setup.overwrite()) };
    if !append {
        Destination::new(Some(path), setup.overwrite())?;
    }
    let earlier = append.then(|| first_frame_in(path)).flatten();
    let is_streaming = setup.options.format.is_some() || setup.options.output.is_some();
    let (destination, format) =
        (setup.destination_beside(path)?, setup.frame_format(Format::Json)?);
    let frames = Frames::start(setup, extent)?;
    if frames.hosts > 1 {
        return Err(Failure::Usage("a recording is of one machine; run `record` on each".into()));
    }
    // Last, so that no other mistake is found after `--force` has emptied the file.
    let output = is_streaming.then(|| destination.open()).transpose()?;
    let writer = Writer::open(path, opening)?;

    let ((mut to_disk, recorded), (mut to_output, streamed)) = (Backlog::new(), Backlog::new());
    let writing = thread::spawn(move || writer.drain(&recorded));
    let streaming = output.map(|output| thread::spawn(move || print(&streamed, format, output)));
    let mut tell_notes = note_teller();
    let sampled = frames.for_each(setup, |frame| {
        earlier.iter().try_for_each(|earlier| check_same_machine(earlier, &frame))?;
        tell_notes(&frame);
        // A writer that has failed says why below.
        to_disk.offer(&frame).then_some(()).ok_or(Failure::OutputClosed)?;
        tell_of_dropped(std::mem::take(&mut to_disk.dropped), "the disk is too slow");
        if is_streaming {
            to_output.offer(&frame);
        }
        Ok(())
    });
    tell_of_dropped(
        to_output.dropped,
        "the recording is whole, but the output was read too slowly",
    );
    drop((to_disk, to_output));
    for thread in [writing].into_iter().chain(streaming) {
        thread.join().map_err(|_| Failure::Other("a writer stopped unexpectedly".into()))??;
    }
    sampled
}

fn print(
    frames: &Receiver<Frame>,
    mut format: FrameFormat,
    mut output: Appender,
) -> Result<(), Failure> {
    let printed = frames.iter().try_for_each(|frame| output.append(&format.next(&frame)));
    let printed = printed.inspect_err(|failure| warn(&format!("{failure}; the recording goes on")));
    match printed.and_then(|()| output.append(&format.finish())) {
        Err(Failure::OutputClosed) => Ok(()),
        other => other,
    }
}

fn first_frame_in(path: &Path) -> Option<Frame> {
    let frames = Recording::open(path).ok()?.frames_from(0).flatten();
    frames.map(|(_, frame)| frame).find(|frame| !frame.agents.is_empty())
}

/// A replay would blend the two into one history.
fn check_same_machine(earlier: &Frame, frame: &Frame) -> Result<(), Failure> {
    let [old, new] = [earlier, frame].map(|frame| {
        format!("{}{}", frame.host, if frame.simulated { " (simulated)" } else { "" })
    });
    if old == new || frame.agents.is_empty() {
        return Ok(());
    }
    Err(Failure::Usage(format!("the recording is of {old}, so nothing of {new} is appended")))
}
