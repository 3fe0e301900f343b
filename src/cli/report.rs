//! `report`: how a recorded job did, what changed against a base, and whether it meets expectations.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use super::args::ReportOptions;
use super::export::check_agents_of_any;
use super::output::Content;
use super::settings::Settings;
use super::stat::read_expectations;
use super::status_of_check;
use crate::analysis::report::{self, JudgedHost, RunDigest};
use crate::formats::recording::{Recording, RecordingFile, is_recording};
use crate::formats::{self, Format};
use crate::model::display::printable;
use crate::model::report::{Part, Report};
use crate::model::{AgentId, Error, EventKind, Frame, InputContext, InputError};
use crate::os::output::is_same_file;
use crate::os::progress::Progress;
use crate::os::stderr::warn;

const NO_ANSWER: &str = "the host had not answered yet";
/// A shorter time between a command's start and its host's first frame is jitter.
const MIN_LATENESS: Duration = Duration::from_secs(1);

pub fn run(settings: &Settings, options: &ReportOptions) -> Result<ExitCode, Error> {
    let destination = settings.output.destination()?;
    let by_name = settings.output.path.as_deref().and_then(format_by_name);
    let format = settings.output.format(Content::Report, by_name.unwrap_or(Format::Text))?;
    let mut expectations = read_expectations(&options.expectations)?;
    if format == Format::Junit && options.expectations.is_empty() {
        return Err(Error::usage(
            "--format junit has a test case for each --expect, and none is given",
        ));
    }
    let (files, base_files) = (recordings_in(&options.files)?, recordings_in(&options.against)?);
    let part = options.part.chosen();
    let mut report = read_job(settings, &files, &part)?;
    if !base_files.is_empty() {
        report.comparison =
            Some(report::compare(&read_job(settings, &base_files, &part)?, &report));
    }
    report.outcomes = report::gate(&report, &mut expectations, settings.plan.defines.clone())?;

    // Whoever reads the log of a failed check should not have to open a file.
    if settings.output.path.is_some() {
        let checklist = formats::report::checklist(&report);
        let lines = checklist.lines().into_iter().zip(&report.outcomes);
        lines.filter(|(_, outcome)| !outcome.passed).for_each(|(line, _)| warn(&line));
    }
    match destination.write(&formats::report::render(&report, format)) {
        // A closed pipe must not turn a failure into success.
        Ok(()) | Err(Error::OutputClosed) => {}
        Err(error) => return Err(error),
    }
    Ok(status_of_check(report.outcomes.iter().all(|outcome| outcome.passed)))
}

fn format_by_name(path: &Path) -> Option<Format> {
    match path.extension()?.to_str()?.to_lowercase().as_str() {
        "html" | "htm" => Some(Format::Html),
        "md" => Some(Format::Markdown),
        "json" => Some(Format::Json),
        "xml" => Some(Format::Junit),
        _ => None,
    }
}

/// A folder stands for the recordings in it.
pub fn recordings_in(paths: &[PathBuf]) -> Result<Vec<PathBuf>, Error> {
    let mut files: Vec<PathBuf> = Vec::new();
    for path in paths {
        let mut found = vec![path.clone()];
        if path.is_dir() {
            let unreadable = |error| Error::usage(format!("{}: {error}", path.display()));
            let entries = fs::read_dir(path).map_err(unreadable)?;
            found = entries
                .map(|entry| Ok(entry?.path()))
                .collect::<Result<_, _>>()
                .map_err(unreadable)?;
            found.retain(|file| {
                file.is_file() && (file.extension() == Some("rec".as_ref()) || is_recording(file))
            });
            found.sort();
        }
        if found.is_empty() {
            return Err(Error::usage(format!("{} holds no recording", path.display())));
        }
        for file in found {
            if files.iter().any(|other| is_same_file(other, &file)) {
                return Err(Error::usage(format!("{} is given twice", file.display())));
            }
            files.push(file);
        }
    }
    Ok(files)
}

fn read_job(settings: &Settings, files: &[PathBuf], part: &Part) -> Result<Report, Error> {
    let mut hosts = Vec::new();
    let mut names = HashSet::new();
    for path in files {
        for mut host in read_file(settings, path, part)? {
            let name = &mut host.report.totals.host;
            if !names.insert(name.clone()) {
                warn(&format!(
                    "{} is a second recording of {name}, and counts as another host; --against compares runs",
                    path.display()
                ));
                *name = format!("{name} ({})", file_name(path)).into();
            }
            hosts.push(host);
        }
    }
    Ok(report::of_job(part.clone(), hosts, &settings.plan.thresholds.findings))
}

/// A report is sent to others, so it names no folder.
fn file_name(path: &Path) -> String {
    printable(&path.file_name().unwrap_or_default().to_string_lossy()).into()
}

/// One host after the other, so that only one digest is in memory.
fn read_file(settings: &Settings, path: &Path, part: &Part) -> Result<Vec<JudgedHost>, Error> {
    let recordings = RecordingFile::open(path)?.hosts;
    let mut first_frames =
        recordings.iter().filter_map(Recording::first_frame_with_agents).peekable();
    let has_any_agent = first_frames.peek().is_some();
    if has_any_agent {
        check_agents_of_any(&settings.plan.agents, first_frames)?;
    }
    let mut progress = Progress::of_reading(recordings.iter().map(Recording::frame_count).sum());
    let mut frames_read = 0;
    let mut hosts = Vec::new();
    for recording in &recordings {
        // A host that never answered has no phases, and must not keep the others from being judged.
        let is_silent = has_any_agent && recording.first_frame_with_agents().is_none();
        let part = if is_silent { Part::Whole } else { part.clone() };
        let host = read_host(settings, recording, part, || {
            frames_read += 1;
            progress.update(frames_read);
        });
        let host = if recordings.len() > 1 { host.at(printable(&recording.host)) } else { host };
        hosts.push(host.at(path.display())?);
    }
    Ok(hosts)
}

fn read_host(
    settings: &Settings,
    recording: &Recording,
    part: Part,
    mut on_frame: impl FnMut(),
) -> Result<JudgedHost, InputError> {
    let mut digest = RunDigest::new(part, settings.plan.thresholds.clone());
    digest.focus_on_command(recording.timeline.events());
    let mut damage = recording.warnings.first().cloned();
    if let Some(gap) = gap_before_first_frame(recording) {
        digest.push(narrowed(settings, gap));
    }
    let mut first_answer = recording.first_frame_with_agents();
    for frame in recording.frames_from(0) {
        let (_, mut frame) = match frame {
            Ok(frame) => frame,
            Err(error) => {
                damage.get_or_insert(error.to_string());
                continue;
            }
        };
        // Until a host answers, its frames have no GPUs, so that time would not count as a gap.
        first_answer.take_if(|_| !frame.agents.is_empty());
        if let Some(answer) = &first_answer {
            frame.agents = answer.stale_after(frame.window, NO_ANSWER).agents;
        }
        digest.push(narrowed(settings, frame));
        on_frame();
    }
    let mut host = digest.into_report()?;
    host.report.notes.extend(damage.map(|damage| format!("The recording is damaged: {damage}.")));
    Ok(host)
}

/// A frame without values, for a host whose recording begins after the command did.
fn gap_before_first_frame(recording: &Recording) -> Option<Frame> {
    let (_, first) = recording.frames_from(0).flatten().next()?;
    let start = first.events.iter().find(|event| event.kind == EventKind::CommandStart)?.time;
    let time = first.times().start;
    let window = time.duration_since(start).ok().filter(|&it| it >= MIN_LATENESS)?;
    Some(Frame { time, ..recording.first_frame_with_agents()?.stale_after(window, NO_ANSWER) })
}

fn narrowed(settings: &Settings, mut frame: Frame) -> Frame {
    let names = &settings.plan.agents;
    if !names.is_empty() {
        // Findings need the machine's figures too.
        frame.retain_agents(|it| {
            it.id() == AgentId::Cpu || names.iter().any(|name| it.agent.is_named(name))
        });
    }
    settings.mine.apply(frame)
}
