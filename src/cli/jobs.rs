//! `jobs`: who loses how much GPU time, over a watch or in a recording.

use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, Instant};

use super::args::JobsOptions;
use super::export::check_agents_of_any;
use super::output::Content;
use super::settings::Settings;
use crate::analysis::JobLedger;
use crate::feed::stream::{Limits, Stream};
use crate::formats::Format;
use crate::formats::jobs::JobList;
use crate::formats::recording::{Recording, RecordingFile, in_order_of_time};
use crate::model::Error;
use crate::os::progress::Progress;
use crate::os::stderr::warn;

/// Long enough to find a straggler across hosts that report every second.
const DEFAULT_DURATION: Duration = Duration::from_secs(30);

pub fn run(mut settings: Settings, options: &JobsOptions) -> Result<(), Error> {
    let format = settings.output.format(Content::Table, Format::Text)?;
    let destination = settings.output.destination()?;
    let mut ledger = JobLedger::new(settings.plan.thresholds.findings.clone());
    let outcome = match &options.recording {
        Some(path) => read(&settings, path, &mut ledger),
        None => watch(&mut settings, options.duration.unwrap_or(DEFAULT_DURATION), &mut ledger),
    };
    // A host that never answered must not cost the others' results.
    if outcome.is_ok() || ledger.times().is_some() {
        let (jobs, times) = (ledger.summaries(), ledger.times());
        let list = JobList { jobs, times, is_simulated: ledger.is_simulated };
        destination.write(&list.render(format))?;
    }
    outcome
}

fn watch(settings: &mut Settings, duration: Duration, ledger: &mut JobLedger) -> Result<(), Error> {
    settings.plan.wants_only_headlines = true;
    let limits = Limits { count: None, duration: Some(duration) };
    let stream = Stream::start(&settings.origin, &mut settings.plan, limits)?;
    let (mut progress, began) = (Progress::of_watch(duration), Instant::now());
    stream.for_each(|frame| {
        ledger.add(&settings.mine.apply(frame));
        progress.update(began.elapsed().min(duration).as_secs());
        Ok(ControlFlow::Continue(()))
    })
}

fn read(settings: &Settings, path: &Path, ledger: &mut JobLedger) -> Result<(), Error> {
    let file = RecordingFile::open(path)?;
    for warning in file.warnings() {
        warn(&format!("{}: {warning}", path.display()));
    }
    let first_frames = file.hosts.iter().filter_map(Recording::first_frame_with_agents);
    check_agents_of_any(&settings.plan.agents, first_frames)?;
    let mut progress = Progress::of_reading(file.hosts.iter().map(Recording::frame_count).sum());
    let hosts = file.hosts.iter().map(|host| host.frames_from(0).flatten().map(|(_, frame)| frame));
    for (count, mut frame) in (1..).zip(in_order_of_time(hosts.collect())) {
        frame.retain_named(&settings.plan.agents);
        ledger.add(&settings.mine.apply(frame));
        progress.update(count);
    }
    Ok(())
}
