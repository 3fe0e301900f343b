use std::cell::RefCell;
use std::path::Path;
use std::time::Duration;

use super::Setup;
use crate::formats::Format;
use crate::formats::recording::{Moment, Recording};
use crate::model::display::{clock_time, unknown};
use crate::model::{Failure, Frame};
use crate::os::progress::Progress;
use crate::os::stderr::warn;

pub fn run(
    setup: &Setup,
    path: &Path,
    from: Option<Moment>,
    to: Option<Moment>,
) -> Result<(), Failure> {
    let (destination, format) =
        (setup.destination_beside(path)?, RefCell::new(setup.frame_format(Format::Json)?));
    let recording = Recording::open(path)?;
    let tell = |warning: &dyn std::fmt::Display| warn(&format!("{}: {warning}", path.display()));
    recording.warnings.iter().for_each(|warning| tell(warning));
    let (start, end) = (recording.start, recording.end());
    let [from, to] = [from, to].map(|moment| moment.map(|moment| moment.within(start, end)));
    // Times are shown to the millisecond, and so must match at that.
    let to = to.map(|to| to + Duration::from_nanos(999_999));
    let first = from.map_or(Some(0), |time| recording.frame_at(time)).unwrap_or(u64::MAX);
    let last = to
        .and_then(|time| recording.frame_at(time + Duration::from_nanos(1)))
        .unwrap_or(recording.frame_count());
    if first >= last {
        let [start, end] = [start, end].map(|time| clock_time(time, true));
        return Err(Failure::Usage(format!(
            "no frame lies in that time; the recording runs from {start} to {end} UTC"
        )));
    }

    let frames = recording
        .frames_from(first)
        .filter_map(|frame| frame.inspect_err(|damage| tell(damage)).ok());
    let mut frames = frames.take_while(|&(number, _)| number < last).peekable();
    frames.peek().map_or(Ok(()), |(_, frame)| check_agents(&setup.plan.agents, frame))?;
    let (narrow, mut progress) = (setup.narrowing(), Progress::new("exported", last - first));
    let records = frames.map(|(number, mut frame)| {
        progress.reach(number + 1 - first);
        keep_agents(&setup.plan.agents, &mut frame);
        format.borrow_mut().next(&narrow(frame))
    });
    destination.write_all(records.chain(std::iter::once_with(|| format.borrow_mut().finish())))
}

fn check_agents(names: &[String], frame: &Frame) -> Result<(), Failure> {
    let missing =
        names.iter().find(|name| !frame.agents.iter().any(|agent| agent.agent.answers_to(name)));
    let ids = frame.agents.iter().map(|agent| agent.id().to_string());
    missing.map_or(Ok(()), |name| Err(Failure::Usage(unknown("agent", name, ids))))
}

fn keep_agents(names: &[String], frame: &mut Frame) {
    if !names.is_empty() {
        frame.retain_agents(|agent| names.iter().any(|name| agent.agent.answers_to(name)));
    }
}
