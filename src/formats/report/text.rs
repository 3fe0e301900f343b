//! A report for a terminal. It leaves out what would not fit one screen.

use std::collections::HashSet;

use super::{tables, words};
use crate::formats::Checklist;
use crate::formats::text::{SIMULATED, WIDTH, joined, wrapped};
use crate::model::display::capitalised;
use crate::model::report::{PhaseKind, Report};
use crate::model::{Check, Status};

const SCREEN_LINES: usize = 40;
const MAX_ROWS: usize = 8;
const MAX_PHASES: usize = 8;
const MAX_METRICS: usize = 6;
const MAX_EVENTS: usize = 3;

/// With as many findings in full as fit, and at least one.
pub fn render(report: &Report) -> String {
    let texts = (2..=report.findings().len()).rev().map(|in_full| text(report, in_full));
    texts
        .into_iter()
        .find(|text| text.lines().count() <= SCREEN_LINES)
        .unwrap_or_else(|| text(report, 1))
}

fn text(report: &Report, in_full: usize) -> String {
    let mut head = vec![one_line(&words::title(report))];
    head.extend(list("", &words::facts(report)));
    head.extend(report.is_simulated().then(|| SIMULATED.into()));
    let mut sections = vec![head];
    if let Some(comparison) = &report.comparison {
        let sentences = words::comparison(comparison);
        sections.push(sentences.iter().flat_map(|sentence| wrapped("", sentence)).collect());
        sections.push(tables::changes(comparison, MAX_METRICS).lines());
    }
    sections.extend([findings(report, in_full), totals(report)]);
    // The comparison takes its room.
    if report.comparison.is_none() {
        sections.push(rows(report));
    }
    sections.extend([remarks(report), expectations(report)]);
    sections.retain(|lines| !lines.is_empty());
    Vec::from_iter(sections.iter().map(|lines| joined(lines))).join("\n")
}

fn findings(report: &Report, in_full: usize) -> Vec<String> {
    let groups = report.findings();
    let mut lines = Vec::from_iter(words::failure(report));
    for (index, group) in groups.iter().enumerate() {
        let (headline, subject) = words::heading(report, group);
        lines.extend(wrapped("", &format!("{headline}, {subject}")));
        if index < in_full {
            lines.extend(wrapped(
                "  ",
                &capitalised(&Vec::from_iter(group.worst.sentences()).join(" ")),
            ));
        }
    }
    if groups.len() > in_full {
        lines.push("--format markdown has all the advice.".into());
    } else if groups.is_empty() {
        lines.extend(wrapped("", &words::without_findings(report)));
    }
    lines.extend(words::slowest_host(report).iter().flat_map(|sentence| wrapped("", sentence)));
    lines
}

fn totals(report: &Report) -> Vec<String> {
    let all_phases = &report.main_host().phases;
    let phases = all_phases.iter().take(MAX_PHASES).map(|phase| {
        let count = if phase.count > 1 { format!(" ×{}", phase.count) } else { String::new() };
        let name = if phase.kind == PhaseKind::Marked {
            format!("'{}'", phase.name)
        } else {
            phase.name.clone()
        };
        format!("{name}{count} {}", words::length(phase.seconds))
    });
    let more =
        (all_phases.len() > MAX_PHASES).then(|| format!("{} more", all_phases.len() - MAX_PHASES));
    let figures = words::figures(report).into_iter();
    let figures = figures.map(|(label, value, rest)| {
        format!("{} {value} {rest}", label.to_lowercase()).trim_end().into()
    });
    let lists = [
        ("Phases    ", Vec::from_iter(phases.chain(more))),
        ("Verdicts  ", words::verdicts(report)),
        ("Totals    ", figures.collect()),
    ];
    lists.into_iter().flat_map(|(label, items)| list(label, &items)).collect()
}

/// Lines break only between items.
fn list(label: &str, items: &[String]) -> Vec<String> {
    let unbroken = Vec::from_iter(items.iter().map(|item| item.replace(' ', "\u{a0}")));
    let mut lines = wrapped(&" ".repeat(label.len()), &unbroken.join(", "));
    lines[0] = format!("{label}{}", lines[0].trim_start());
    lines.iter().filter(|_| !items.is_empty()).map(|line| line.replace('\u{a0}', " ")).collect()
}

fn one_line(text: &str) -> String {
    if text.chars().count() > WIDTH { format!("{text:.0$}…", WIDTH - 1) } else { text.into() }
}

/// One that holds on all GPUs takes one line.
fn expectations(report: &Report) -> Vec<String> {
    let mut checks = Vec::new();
    let mut seen = HashSet::new();
    for first in report.outcomes.iter().filter(|outcome| seen.insert(&outcome.expectation)) {
        let alike =
            Vec::from_iter(report.outcomes.iter().filter(|it| it.expectation == first.expectation));
        if alike.len() > 1 && alike.iter().all(|outcome| outcome.passed) {
            checks.push(Check::new(
                &first.expectation,
                Status::Pass,
                format!("on all {} GPUs", alike.len()),
            ));
        } else {
            checks.extend(
                alike.iter().filter(|it| !it.passed || alike.len() == 1).map(|it| it.check()),
            );
        }
    }
    Checklist::new(checks).lines()
}

/// One for each GPU, or of several hosts for each host.
fn rows(report: &Report) -> Vec<String> {
    let (table, count) = match tables::hosts(report, MAX_ROWS) {
        Some(table) => (table, report.hosts.len()),
        None => (tables::gpus(report, 2 * MAX_ROWS), report.gpus().count()),
    };
    let left_out = count - table.rows.len();
    let lines = table.lines().into_iter().filter(|_| count > 0);
    lines.chain((left_out > 0).then(|| format!("and {left_out} more"))).collect()
}

fn remarks(report: &Report) -> Vec<String> {
    let mut events = words::events(report);
    if events.len() > MAX_EVENTS + 1 {
        let more = events.split_off(MAX_EVENTS).len();
        events.push(format!("and {more} more warnings; `replay` shows them all"));
    }
    let events = events.iter().map(|line| one_line(line));
    events.chain(words::notes(report).iter().flat_map(|note| wrapped("", note))).collect()
}
