//! `stat`: runs a command, prints the totals of its run, and checks expectations.

mod part;

use std::process::ExitCode;
use std::sync::Arc;

use parking_lot::Mutex;

use super::args::{ExpectOptions, Options, StatOptions};
use super::command_events::CommandEvents;
use super::mine::MineOverRun;
use super::notes::{NoteLogger, state_few_samples};
use super::output::Content;
use super::settings::Settings;
use super::{status_of_check, wrapped};
use crate::analysis::{Expectations, RunFindings, mean_of};
use crate::devices::cpu::TaskProvider;
use crate::feed::Plan;
use crate::feed::run::{INTERVAL, Session};
use crate::formats::Format;
use crate::formats::stat::StatResult;
use crate::model::report::Part;
use crate::model::{AgentId, Error, Frame, InputError, NoteKind, Pattern};
use crate::os::stderr::warn;
use crate::os::text_file::read_file;
use crate::os::workload::{Exit, Workload, wrap};

const MAX_EXPECT_FILE_BYTES: u64 = 256 << 10;
const DEVICE_WIDE: &str = "GPU figures are device-wide: they include every other process on it";
const USER_ONLY: &str =
    "without CAP_PERFMON, CPU events leave out the command's time in the kernel";

pub fn run(global: &Options, options: &StatOptions) -> Result<ExitCode, Error> {
    let job = wrapped::job(&options.command, global, !options.expectations.is_empty());
    wrap(job, |workload| monitor(Settings::resolve(global)?, options, workload))
}

fn monitor(
    settings: Settings,
    options: &StatOptions,
    mut workload: Workload,
) -> Result<ExitCode, Error> {
    let destination = settings.output.destination().map_err(wrapped::refuse_unwritable)?;
    let format = settings.output.format(Content::Checks, Format::Text)?;
    let mut expectations = read_expectations(&options.expectations)?;
    let mut plan = settings.plan;
    let interval = settings.interval_flag.unwrap_or(INTERVAL);
    plan.interval = interval;
    select_inputs(&mut plan, &mut expectations)?;
    let task = TaskProvider::new(workload.task, options.rerun);
    let mine = MineOverRun::new(settings.mine);
    let measure = if options.part.chosen() == Part::Whole { measure_whole } else { part::measure };
    let (mut frame, runs, exit_status) = measure(plan, task, &mut workload, options, mine.clone())?;
    frame.stacks.clear();
    mine.apply(&mut frame);
    add_scope_notes(&mut frame, task);
    NoteLogger::default().state_cost(&frame);
    state_few_samples(&frame, interval);
    let outcomes = expectations.evaluate(&mut frame);

    let result = StatResult { frame, outcomes, runs, exit_status };
    if format == Format::Csv {
        for line in result.checklist().lines() {
            warn(&line);
        }
    }
    let rendered = result.render(format);
    match destination.write(&rendered) {
        // A closed pipe must not turn a failure into success.
        Ok(()) | Err(Error::OutputClosed) => {}
        Err(error) => return Err(wrapped::print_instead(&rendered, error)),
    }
    Ok(status_of_check(result.outcomes.iter().all(|outcome| outcome.passed)))
}

pub fn read_expectations(options: &ExpectOptions) -> Result<Expectations, InputError> {
    let mut expectations = Expectations::default();
    for path in &options.expect_file {
        expectations.add_file(&read_file(path, MAX_EXPECT_FILE_BYTES)?, path.display())?;
    }
    for text in &options.expect {
        expectations.add(text)?;
    }
    Ok(expectations)
}

/// Each side of an expectation becomes a user-defined metric, and is then measured like any other.
fn select_inputs(plan: &mut Plan, expectations: &mut Expectations) -> Result<(), InputError> {
    let sides = expectations.define_sides(&mut plan.defines)?;
    let names = sides.iter().chain(&expectations.reported);
    let patterns: Vec<_> = names.map(|name| Pattern::new(name)).collect();
    plan.selection = plan.selection.extended_by(patterns.clone());
    plan.selection.dependencies = plan.defines.dependencies()?;
    plan.required.extend(patterns);
    Ok(())
}

/// The frame that stands for all runs, their number, and the command's last exit status.
type Measured = (Frame, usize, u8);

fn measure_whole(
    plan: Plan,
    task: TaskProvider,
    workload: &mut Workload,
    options: &StatOptions,
    mine: MineOverRun,
) -> Result<Measured, Error> {
    let analyzer = plan.analyzer();
    let findings = Arc::new(Mutex::new(RunFindings::new(plan.thresholds.findings.clone())));
    let shared = findings.clone();
    let marks = CommandEvents::listen(workload);
    let mut session = Session::open_observed(plan, task, move |frame| {
        mine.observe(&frame);
        shared.lock().push(&frame, None);
        marks.added_to(frame)
    })?;
    let (mut frame, runs, status) = repeat(options, |exit| {
        session.measure(options.rerun, || {
            *exit = workload.run()?;
            Ok(exit.allows_another_run())
        })
    })?;
    analyzer.classify_run(&mut frame, &findings.lock());
    Ok((frame, runs, status))
}

/// Calls `measure` for each repetition, until the exit that it sets is a failure.
fn repeat(
    options: &StatOptions,
    mut measure: impl FnMut(&mut Exit) -> Result<Frame, Error>,
) -> Result<Measured, Error> {
    let mut frames = Vec::new();
    let mut exit = Exit::default();
    while exit.allows_another_run() && frames.len() < options.repeat as usize {
        frames.push(measure(&mut exit)?);
    }
    let runs = frames.len();
    let frame = mean_of(frames).ok_or_else(|| Error::Other("nothing was measured".into()))?;
    Ok((frame, runs, exit.status))
}

pub fn add_scope_notes(frame: &mut Frame, task: TaskProvider) {
    for agent in &mut frame.agents {
        if agent.id() != AgentId::Cpu {
            agent.notes.push(NoteKind::Counters.note(DEVICE_WIDE));
        } else if !task.with_kernel {
            agent.notes.push(NoteKind::Counters.note(USER_ONLY));
        }
    }
}
