//! Checks expectations on a report. The figures of the whole job are metrics there, as a GPU's are.

use std::sync::Arc;

use strum::VariantArray;

use crate::analysis::{Expectations, complete_totals};
use crate::model::formula::{Condition, Defines, check_names};
use crate::model::report::{Change, Figure, HostReport, Part, Report};
use crate::model::{
    Agent, AgentFrame, AgentId, Catalogue, FindingKind, Frame, Gap, GapKind, Identity, InputError,
    Metric, Origin, Outcome, Pattern, Reading, Selection, Terms, Unit,
};

const CHANGE: &str = "change.";

/// Fails on a name that neither the job nor any of its agents has.
pub fn gate(
    report: &Report,
    expectations: &mut Expectations,
    mut defines: Defines,
) -> Result<Vec<Outcome>, InputError> {
    let sides = expectations.define_sides(&mut defines)?;
    let patterns = Vec::from_iter(sides.iter().map(|name| Pattern::new(name)));
    let mut selection = Selection::new(false, Some(patterns.clone()));
    selection.dependencies = defines.dependencies()?;

    let figures = job_figures(report);
    let frames = Vec::from_iter(report.hosts.iter().map(|host| frame_of(host, &figures)));
    let agents = frames.iter().flat_map(|frame| &frame.agents).map(|it| it.catalogues.clone());
    check_names(&Vec::from_iter(agents), &patterns, &defines).map_err(|error| {
        match report.comparison.is_none() && error.to_string().contains(CHANGE) {
            true => error.with_note(format!("names that begin with {CHANGE} need --against")),
            false => error,
        }
    })?;

    let mut outcomes: Vec<Outcome> = Vec::new();
    for mut frame in frames {
        complete_totals(&mut frame, &defines, &selection);
        let host = (report.hosts.len() > 1).then(|| frame.host.clone());
        for mut outcome in expectations.evaluate(&mut frame) {
            if outcome.passed && report.is_cut_short() {
                let gap = GapKind::NotVisible.because("the recording ends before its command does");
                (outcome.passed, outcome.measured) = (false, Err(gap));
            }
            if is_of_no_change(&outcome) {
                outcome.terms = Terms::NoChange;
            }
            let agent = outcome.agent.filter(|&id| id != AgentId::Cpu);
            let is_repeat = |other: &Outcome| {
                other.agent.is_none()
                    && (&other.expectation, &other.measured)
                        == (&outcome.expectation, &outcome.measured)
            };
            if agent.is_some() || !outcomes.iter().any(is_repeat) {
                outcomes.push(Outcome { agent, host: host.clone(), ..outcome });
            }
        }
    }
    Ok(outcomes)
}

/// Whether it is of one figure's change, which is 0 only because it is not real.
fn is_of_no_change(outcome: &Outcome) -> bool {
    let is_of_change = |condition: Condition| match &condition.terms[..] {
        [term] => term.comparison.sides[0].strip_prefix(CHANGE).is_some_and(|it| it != "findings"),
        _ => false,
    };
    outcome.measured == Ok(0.0) && Condition::parse(&outcome.expectation).is_ok_and(is_of_change)
}

/// The job's GPUs, and the CPU with the job's `figures`, which any condition can then read.
fn frame_of(host: &HostReport, figures: &[Reading]) -> Frame {
    let no_cpu =
        || AgentFrame::new(Arc::new(Agent { id: AgentId::Cpu, identity: Identity::default() }));
    let mut cpu = host.totals.agent(AgentId::Cpu).cloned().unwrap_or_else(no_cpu);
    let metrics = figures.iter().map(|reading| reading.metric.clone()).collect();
    cpu.catalogues.push(Arc::new(Catalogue { metrics, ..Catalogue::default() }));
    cpu.readings.extend_from_slice(figures);
    let gpus = host.gpus.iter().map(|gpu| gpu.totals.clone());
    Frame { agents: gpus.chain([cpu]).collect(), ..host.totals.clone() }
}

fn job_figures(report: &Report) -> Vec<Reading> {
    let known = |value: Option<f64>| {
        value.ok_or(GapKind::NotVisible.because("the recording does not show it"))
    };
    let used = report.used_gpu_seconds();
    let mut figures = vec![
        ("duration".into(), Unit::Seconds, Ok(report.seconds())),
        ("step_time".into(), Unit::Seconds, known(report.step_seconds())),
        ("total_energy".into(), Unit::Joules, known(report.energy())),
        ("gpu_hours".into(), Unit::Count, Ok(used / 3600.0)),
        ("wasted".into(), Unit::Percent, known(report.wasted_percent())),
        ("findings".into(), Unit::Count, count_of_findings(report)),
        ("exit_status".into(), Unit::Count, known(report.exit_status().map(f64::from))),
    ];
    if let Some(comparison) = &report.comparison {
        for figure in Figure::VARIANTS {
            let percent = match comparison.of(measured_as(*figure, report)) {
                // A gate on the whole run must also catch a slower start-up.
                Some(it)
                    if *figure == Figure::Duration && comparison.unproven_seconds.is_some() =>
                {
                    known(it.percent())
                }
                change => change.map_or_else(|| known(None), real_percent),
            };
            figures.push((format!("{CHANGE}{}", figure.name()), Unit::Percent, percent));
        }
        for change in comparison.changes.iter().filter(|change| change.figure.is_none()) {
            figures.push((format!("{CHANGE}{}", change.name), Unit::Percent, real_percent(change)));
        }
        let came = count_of_findings(report).map(|_| comparison.came.len() as f64);
        figures.push((format!("{CHANGE}findings"), Unit::Count, came));
    }
    let reading = |(name, unit, value): (String, _, _)| {
        Reading::new(&Arc::new(Metric::new(&name, unit, "Job", "", Origin::Sensor)), value)
    };
    figures.into_iter().map(reading).collect()
}

/// A report on the steady phase has no other time.
fn measured_as(figure: Figure, report: &Report) -> Figure {
    match (figure, &report.part) {
        (Figure::SteadyTime, Part::Steady) => Figure::Duration,
        _ => figure,
    }
}

/// A job that did no steady work is not thereby healthy.
fn count_of_findings(report: &Report) -> Result<f64, Gap> {
    let count = report.findings().len();
    let was_judged = |gpu: &AgentFrame| {
        let diagnosis = gpu.diagnosis.as_ref();
        diagnosis.is_some_and(|it| {
            it.steady.is_some() && !it.undecided.contains_key(&FindingKind::Stalls)
        })
    };
    match count > 0 || report.gpus().any(|(_, gpu)| was_judged(&gpu.totals)) {
        true => Ok(count as f64),
        false => Err(GapKind::NotVisible.because("there is too little steady work to judge")),
    }
}

/// A change that is not real counts as none.
fn real_percent(change: &Change) -> Result<f64, Gap> {
    change.margin.map_err(|reason| GapKind::NotVisible.because(reason))?;
    match change.is_real() {
        true => change.percent().ok_or(GapKind::Unsupported.because("it was zero in the base")),
        false => Ok(0.0),
    }
}
