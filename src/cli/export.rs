//! `export`: prints the frames of a recording.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;

use super::encoder::FrameEncoder;
use super::output::Content;
use super::settings::Settings;
use crate::analysis::Resampler;
use crate::formats::Format;
use crate::formats::recording::v1::Damage;
use crate::formats::recording::{Recording, RecordingFile, TimeSpec, in_order_of_time};
use crate::model::display::clock_time;
use crate::model::{AgentId, Error, Frame, InputError};
use crate::os::progress::Progress;
use crate::os::stderr::warn;

pub fn run(
    settings: &Settings,
    path: &Path,
    from: Option<TimeSpec>,
    to: Option<TimeSpec>,
) -> Result<(), Error> {
    let destination = settings.output.destination()?;
    let format = settings.output.format(Content::Frames, Format::Json)?;
    let file = RecordingFile::open(path)?;
    for warning in file.warnings() {
        warn(&format!("{}: {warning}", path.display()));
    }
    let (start, end) = file.span();
    if let Some(hint) = from.iter().chain(&to).find_map(|time| time.zone_hint(start, end)) {
        warn(&format!("note: {hint}"));
    }
    let ranges = file.ranges_between(from, to);
    if ranges.iter().all(Vec::is_empty) {
        let [start, end] = [start, end].map(|time| clock_time(time, true));
        let span = format!("the recording runs from {start} to {end} UTC");
        return Err(Error::usage(format!("no frame lies in that time; {span}")));
    }
    let total = ranges.iter().flatten().map(|range| range.end - range.start).sum();
    let hosts = || file.hosts.iter().zip(&ranges).map(|(host, ranges)| frames_in(host, ranges));
    let first_frames =
        hosts().filter_map(|frames| frames.flatten().find(|it| !it.agents.is_empty()));
    check_agents_of_any(&settings.plan.agents, first_frames)?;

    let narrowed = |mut frame: Frame| {
        frame.retain_named(&settings.plan.agents);
        settings.mine.apply(frame)
    };
    let mut encoder = FrameEncoder::new(format, settings.output.metric_names, file.hosts.len() > 1);
    encoder.preview(hosts().flatten().flatten().map(narrowed));

    let progress = RefCell::new((Progress::new("exported", total), 0));
    let count = |_: &Frame| {
        let (progress, count) = &mut *progress.borrow_mut();
        *count += 1;
        progress.update(*count);
    };
    let report = |damage: &Damage| warn(&format!("{}: {damage}", path.display()));
    let hosts = hosts().map(|frames| {
        let frames = frames.flat_map(|frame| frame.inspect_err(report)).inspect(count);
        let thresholds = &settings.plan.thresholds;
        let resampler = settings.interval_flag.map(|it| Resampler::new(it, thresholds.clone()));
        resampled(frames.map(narrowed), resampler)
    });
    let frames = in_order_of_time(hosts.collect()).map(Some).chain([None]);
    destination.write_all(frames.map(|frame| match frame {
        Some(frame) => encoder.encode(&frame),
        None => encoder.finish(),
    }))
}

fn frames_in(
    recording: &Recording,
    ranges: &[Range<u64>],
) -> impl Iterator<Item = Result<Frame, Damage>> {
    ranges.iter().flat_map(|range| {
        let frames = recording.frames_from(range.start);
        let frames = frames.take_while(|it| !matches!(it, Ok((number, _)) if *number >= range.end));
        frames.map(|frame| frame.map(|(_, frame)| frame))
    })
}

fn resampled(
    frames: impl Iterator<Item = Frame>,
    mut resampler: Option<Resampler>,
) -> impl Iterator<Item = Frame> {
    frames.map(Some).chain([None]).flat_map(move |frame| match (&mut resampler, frame) {
        (Some(resampler), Some(frame)) => resampler.push(frame),
        (Some(resampler), None) => Vec::from_iter(resampler.finish()),
        (None, frame) => Vec::from_iter(frame),
    })
}

pub fn check_agents(names: &[String], frame: &Frame) -> Result<(), InputError> {
    check_agents_of_any(names, [frame.clone()])
}

/// Each name must be that of an agent in one of `frames`, which are read only as far as needed.
pub fn check_agents_of_any(
    names: &[String],
    frames: impl IntoIterator<Item = Frame>,
) -> Result<(), InputError> {
    let mut unknown = Vec::from_iter(names);
    let mut known = BTreeSet::new();
    let mut frames = frames.into_iter();
    while let Some(&name) = unknown.first() {
        let Some(frame) = frames.next() else {
            return Err(InputError::unknown("agent", name, known.iter().map(AgentId::to_string)));
        };
        unknown.retain(|name| !frame.agents.iter().any(|agent| agent.agent.is_named(name)));
        known.extend(frame.agents.iter().map(|agent| agent.id()));
    }
    Ok(())
}
