use std::process::ExitCode;
use std::sync::Arc;

use serde::Serialize;

use super::args::StatOptions;
use super::setup::{Setup, state_cost};
use super::status_of_check;
use crate::analysis::verdict::Judge;
use crate::analysis::{Expectations, Outcome, mean_of};
use crate::devices::cpu::TaskProvider;
use crate::feed::run::{INTERVAL, Session};
use crate::formats::json::{FrameJson, Number};
use crate::formats::{Checklist, Format, json, junit, text};
use crate::model::{AgentId, Failure, Frame, Pattern};
use crate::os::output::Destination;
use crate::os::perf::Task;
use crate::os::stderr::warn;
use crate::os::workload::Workload;

const DEVICE_WIDE: &str = "GPU figures are device-wide: they include every other process on it";
const USER_ONLY: &str =
    "without CAP_PERFMON, CPU events leave out the command's time in the kernel";

#[derive(Serialize)]
struct StatJson<'a> {
    #[serde(flatten)]
    frame: FrameJson<'a>,
    runs: usize,
    exit_status: u8,
    expectations: Vec<OutcomeJson<'a>>,
}

#[derive(Serialize)]
struct OutcomeJson<'a> {
    expectation: &'a str,
    agent: Option<String>,
    expected: Option<Number>,
    measured: Option<Number>,
    passed: bool,
    gap: Option<&'static str>,
    detail: Option<&'a str>,
}

pub fn run(setup: &Setup, options: &StatOptions) -> Result<ExitCode, Failure> {
    let (destination, format) = (setup.destination()?, setup.check_format(Format::Text)?);
    let expectations = expectations(options).map_err(Failure::Usage)?;
    let task = TaskProvider::new(Task::programs_of_this_thread(), options.rerun);
    let mut session = open_session(setup, &expectations, task)?;
    let is_parsed = matches!(destination, Destination::Stdout) && format != Some(Format::Text);
    let mut workload = Workload::new(&options.command, is_parsed)?;

    let (mut runs, mut status) = (Vec::new(), 0);
    while runs.is_empty()
        || (runs.len() < options.repeat as usize && status == 0 && !workload.is_told_to_end())
    {
        runs.push(session.measure(options.rerun, || {
            status = workload.run()?;
            Ok(status == 0 && !workload.is_told_to_end())
        })?);
    }
    drop(session);

    let count = runs.len();
    let mut frame = mean_of(runs).ok_or_else(|| Failure::Other("nothing was measured".into()))?;
    for agent in &mut frame.agents {
        let note = if agent.id() == AgentId::Cpu {
            Some(USER_ONLY).filter(|_| !task.with_kernel)
        } else {
            Some(DEVICE_WIDE)
        };
        agent.notes.extend(note.map(Arc::from));
    }
    Judge::new(setup.config.thresholds.clone()).judge(&mut frame);
    state_cost(&frame);
    let outcomes = expectations.judge(&mut frame);
    // A closed pipe must not turn a failure into success.
    match destination.write(&render(format, &frame, &outcomes, count, status)) {
        Ok(()) | Err(Failure::OutputClosed) => {}
        Err(failure) => return Err(failure),
    }
    Ok(if status == 0 {
        status_of_check(outcomes.iter().all(|outcome| outcome.passed))
    } else {
        status.into()
    })
}

fn expectations(options: &StatOptions) -> Result<Expectations, String> {
    let mut expectations = Expectations::default();
    options.expect_file.iter().try_for_each(|file| expectations.add_file(file))?;
    options.expect.iter().try_for_each(|text| expectations.add(text))?;
    Ok(expectations)
}

fn open_session(
    setup: &Setup,
    expectations: &Expectations,
    task: TaskProvider,
) -> Result<Session, Failure> {
    let (sides, mut settings) = (expectations.sides(), setup.plan.settings()?);
    settings.interval = setup.options.interval.unwrap_or(INTERVAL);
    let names = sides.iter().map(|(name, _)| name).chain(&expectations.reported);
    let patterns: Vec<_> = names.map(|name| Pattern::new(name)).collect();
    settings.defines = settings.defines.with(sides).map_err(Failure::Usage)?;
    let needs = settings.defines.needs().map_err(Failure::Usage)?;
    settings.selection = settings.selection.extended_by(patterns.clone()).with_needs(needs);
    Session::open(
        setup.plan.world.providers(Some(task)),
        settings,
        &[&setup.plan.asked_for[..], &patterns].concat(),
    )
}

fn render(
    format: Option<Format>,
    frame: &Frame,
    outcomes: &[Outcome],
    runs: usize,
    exit_status: u8,
) -> Vec<u8> {
    let checklist = Checklist::new(outcomes.iter().map(Outcome::check).collect());
    match format {
        None => junit(if frame.simulated { "stat (SIMULATED)" } else { "stat" }, &checklist.checks),
        Some(Format::Json) => {
            let expectations = outcomes.iter().map(OutcomeJson::from).collect();
            json::line(&StatJson { frame: frame.into(), runs, exit_status, expectations })
        }
        Some(Format::Csv) => {
            checklist.lines().iter().for_each(|line| warn(line));
            Format::Csv.frame(frame, true)
        }
        Some(Format::Text) => {
            let of_runs =
                if runs > 1 { format!(", the mean of {runs} runs") } else { String::new() };
            let elapsed = format!("{:.6} s elapsed{of_runs}", frame.window.as_secs_f64());
            let ending = text::joined(&[vec![String::new(), elapsed], checklist.lines()].concat());
            [Format::Text.frame(frame, true), ending.into_bytes()].concat()
        }
    }
}

impl<'a> From<&'a Outcome> for OutcomeJson<'a> {
    fn from(outcome: &'a Outcome) -> Self {
        Self {
            expectation: &outcome.expectation,
            agent: outcome.agent.map(|agent| agent.to_string()),
            expected: outcome.expected.clone().ok().map(Number),
            measured: outcome.measured.clone().ok().map(Number),
            passed: outcome.passed,
            gap: outcome.gap().map(|gap| gap.kind.name()),
            detail: outcome.gap().and_then(|gap| gap.detail.as_deref()),
        }
    }
}
