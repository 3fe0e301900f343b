//! `export`: prints the frames of a recording.

use std::ops::Range;
use std::path::Path;

use super::settings::Settings;
use crate::analysis::Resampler;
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
    let destination = settings.output.destination()?;
    let mut encoder = settings.output.frame_encoder(Format::Json)?;
    let recording = Recording::open(path)?;
    for warning in &recording.warnings {
        warn(&format!("{}: {warning}", path.display()));
    }
    let (start, end) = recording.span();
    if let Some(hint) = from.iter().chain(&to).find_map(|time| time.zone_hint(start, end)) {
        warn(&format!("note: {hint}"));
    }
    let ranges = recording.ranges_between(from, to);
    if ranges.is_empty() {
        let [start, end] = [start, end].map(|time| clock_time(time, true));
        let span = format!("the recording runs from {start} to {end} UTC");
        return Err(Error::usage(format!("no frame lies in that time; {span}")));
    }
    let total = ranges.iter().map(|range| range.end - range.start).sum();
    let narrowed = |mut frame: Frame| {
        frame.retain_named(&settings.plan.agents);
        settings.mine.apply(frame)
    };
    let report = |damage: &_| warn(&format!("{}: {damage}", path.display()));
    let frames_in = |range: Range<u64>| {
        let frames = recording.frames_from(range.start).flat_map(|frame| frame.inspect_err(report));
        frames.take_while(move |(number, _)| range.contains(number)).map(|(_, frame)| frame)
    };
    encoder.preview(recording.frames_from(ranges[0].start).flatten().map_while(
        |(number, frame)| {
            ranges.last().is_some_and(|last| number < last.end).then(|| narrowed(frame))
        },
    ));
    let mut frames = (1..).zip(ranges.into_iter().flat_map(frames_in)).peekable();
    if let Some((_, first)) = frames.peek() {
        check_agents(&settings.plan.agents, first)?;
    }

    let mut progress = Progress::new("exported", total);
    let mut resampler =
        settings.interval_flag.map(|it| Resampler::new(it, settings.plan.thresholds.clone()));
    let mut is_finished = false;
    destination.write_all(std::iter::from_fn(|| match frames.next() {
        Some((count, frame)) => {
            progress.update(count);
            let frames = match &mut resampler {
                Some(resampler) => resampler.push(narrowed(frame)),
                None => vec![narrowed(frame)],
            };
            Some(frames.iter().flat_map(|frame| encoder.encode(frame)).collect())
        }
        None if is_finished => None,
        None => {
            is_finished = true;
            let last = resampler.as_mut().and_then(Resampler::finish);
            Some(
                [last.map(|it| encoder.encode(&it)).unwrap_or_default(), encoder.finish()].concat(),
            )
        }
    }))
}

pub fn check_agents(names: &[String], frame: &Frame) -> Result<(), InputError> {
    match names.iter().find(|name| !frame.agents.iter().any(|agent| agent.agent.is_named(name))) {
        Some(name) => {
            Err(InputError::unknown("agent", name, frame.agents.iter().map(|a| a.id().to_string())))
        }
        None => Ok(()),
    }
}
