//! `export`: prints the frames of a recording.

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use super::settings::Settings;
use crate::formats::Format;
use crate::formats::recording::{Recording, TimeSpec};
use crate::model::display::clock_time;
use crate::model::{Error, Frame, InputError};
use crate::os::progress::Progress;
use crate::os::stderr::warn;

pub fn run(
    settings: &Settings,
    path: &Path,
    from: Option<TimeSpec>,
    to: Option<TimeSpec>,
) -> Result<(), Error> {
    let destination = settings.output.destination_beside(path)?;
    let mut encoder = settings.output.frame_encoder(Format::Json)?;
    let recording = Recording::open(path)?;
    for warning in &recording.warnings {
        warn(&format!("{}: {warning}", path.display()));
    }
    let range = frame_range(&recording, from, to)?;
    let mut frames = recording
        .frames_from(range.start)
        .filter_map(|frame| {
            frame.inspect_err(|damage| warn(&format!("{}: {damage}", path.display()))).ok()
        })
        .take_while(|(number, _)| range.contains(number))
        .peekable();
    if let Some((_, first)) = frames.peek() {
        check_agents(&settings.plan.agents, first)?;
    }

    let mut progress = Progress::new("exported", range.end - range.start);
    let mut is_finished = false;
    destination.write_all(std::iter::from_fn(|| match frames.next() {
        Some((number, mut frame)) => {
            progress.update(number + 1 - range.start);
            frame.retain_named(&settings.plan.agents);
            Some(encoder.encode(&settings.mine.apply(frame)))
        }
        None if is_finished => None,
        None => {
            is_finished = true;
            Some(encoder.finish())
        }
    }))
}

/// The numbers of the frames between two times, both included.
fn frame_range(
    recording: &Recording,
    from: Option<TimeSpec>,
    to: Option<TimeSpec>,
) -> Result<Range<u64>, InputError> {
    let resolve = |time: TimeSpec| time.within(recording.start, recording.end());
    let first = from.map_or(Some(0), |from| recording.frame_at(resolve(from)));
    // Times are shown to the millisecond, so `to` includes the whole of its millisecond.
    let end = to.and_then(|to| recording.frame_at(resolve(to) + Duration::from_millis(1)));
    let range = first.unwrap_or(u64::MAX)..end.unwrap_or(recording.frame_count());
    if range.is_empty() {
        let [start, end] = [recording.start, recording.end()].map(|time| clock_time(time, true));
        return Err(format!(
            "no frame lies in that time; the recording runs from {start} to {end} UTC"
        )
        .into());
    }
    Ok(range)
}

fn check_agents(names: &[String], frame: &Frame) -> Result<(), InputError> {
    match names.iter().find(|name| !frame.agents.iter().any(|agent| agent.agent.is_named(name))) {
        Some(name) => {
            Err(InputError::unknown("agent", name, frame.agents.iter().map(|a| a.id().to_string())))
        }
        None => Ok(()),
    }
}
