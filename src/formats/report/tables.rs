//! The tables of a report.

use super::words::{self, amount, energy, length, percent};
use crate::formats::table::Table;
use crate::model::display::quantity;
use crate::model::report::{Change, Comparison, GpuReport, HostReport, Report};
use crate::model::{AgentFrame, Check, Finding, Unit, portable, seconds_of};

fn cell(value: Option<f64>, text: impl Fn(f64) -> String) -> String {
    value.map(text).unwrap_or_default()
}

fn finding_cell(finding: &Finding) -> String {
    format!("{} {}", finding.kind.name(), cell(finding.lost, |it| percent(100.0 * it)))
        .trim_end()
        .into()
}

/// Each of `gpus` is a name, and the totals of a run.
pub fn gpu_table<'a>(gpus: impl Iterator<Item = (String, &'a AgentFrame)>) -> Table {
    let columns = [
        ("GPU", false),
        ("Busy", true),
        ("FLOP/s", true),
        ("Bandwidth", true),
        ("Peak VRAM", true),
        ("Power", true),
        ("Energy", true),
        ("Finding or verdict", false),
    ];
    let row = |(name, gpu): (String, &AgentFrame)| {
        let verdict = gpu.verdict.as_ref().map(|verdict| verdict.kind.words());
        [
            name,
            cell(gpu.value(portable::GPU_BUSY), percent),
            cell(gpu.compute_share(), percent),
            cell(gpu.memory_share(), percent),
            cell(gpu.value(portable::VRAM_PEAK), |it| quantity(it, Unit::Bytes)),
            cell(gpu.value(portable::POWER_DRAW), |it| quantity(it, Unit::Watts)),
            cell(gpu.value(portable::ENERGY), energy),
            gpu.findings().first().map(finding_cell).or(verdict).unwrap_or_default(),
        ]
    };
    Table::new(columns, gpus.map(row))
}

/// At most `limit` rows, in which those with findings come first.
pub fn gpus(report: &Report, limit: usize) -> Table {
    let mut gpus = Vec::from_iter(report.gpus());
    if gpus.len() > limit {
        gpus.sort_by_key(|(_, gpu)| gpu.totals.findings().is_empty());
    }
    gpu_table(
        gpus.into_iter().take(limit).map(|(host, gpu)| (report.name_of(host, gpu), &gpu.totals)),
    )
}

/// At most `limit` rows, with the slowest first, and then those that waste the most. `None` for one host.
pub fn hosts(report: &Report, limit: usize) -> Option<Table> {
    let columns = [
        ("Host", false),
        ("GPUs", true),
        ("Time", true),
        ("Busy", true),
        ("Wasted", true),
        ("Status", true),
        ("Finding", false),
    ];
    let wasted = |host: &HostReport| {
        let read_seconds =
            |gpu: &GpuReport| Some(host.seconds() * gpu.coverage()).filter(|&it| it > 0.0);
        GpuReport::mean(&host.gpus, |gpu| Some(100.0 * gpu.wasted_seconds? / read_seconds(gpu)?))
    };
    let row = |host: &HostReport| {
        let findings = host.gpus.iter().filter_map(|gpu| gpu.totals.findings().first());
        [
            host.totals.host.to_string(),
            host.gpus.iter().filter(|gpu| gpu.totals.id().parent().is_none()).count().to_string(),
            length(host.seconds()),
            cell(GpuReport::mean(&host.gpus, GpuReport::busy), percent),
            cell(wasted(host), percent),
            host.exit_status.map(|status| status.to_string()).unwrap_or_default(),
            findings.min_by(|a, b| a.compare(b)).map(finding_cell).unwrap_or_default(),
        ]
    };
    let mut hosts = Vec::from_iter(&report.hosts);
    hosts.sort_by(|a, b| wasted(b).unwrap_or(0.0).total_cmp(&wasted(a).unwrap_or(0.0)));
    if report.slowest.is_some() {
        hosts.sort_by_key(|&host| !std::ptr::eq(host, report.main_host()));
    }
    (hosts.len() > 1).then(|| Table::new(columns, hosts.into_iter().take(limit).map(row)))
}

pub fn phases(host: &HostReport) -> Table {
    let whole = seconds_of(&host.times);
    let rows = host.phases.iter().map(|phase| {
        [
            phase.name.clone(),
            if phase.count > 1 { phase.count.to_string() } else { String::new() },
            length(phase.seconds),
            cell((whole > 0.0).then(|| 100.0 * phase.seconds / whole), percent),
            cell(phase.busy, percent),
        ]
    });
    Table::new(
        [("Phase", false), ("Times", true), ("Length", true), ("Share", true), ("Busy", true)],
        rows,
    )
}

/// The job's figures, and at most `limit` of the metrics that have really moved.
pub fn changes(comparison: &Comparison, limit: usize) -> Table {
    let columns = [
        ("Figure", false),
        ("Base", true),
        ("Now", true),
        ("Change", true),
        ("95% interval", true),
        ("Result", false),
    ];
    let row = |change: &Change| {
        let interval =
            change.interval().map(|[low, high]| format!("{} to {}", signed(low), signed(high)));
        [
            words::label(change),
            amount(change.base, change.unit),
            amount(change.new, change.unit),
            cell(change.percent(), signed),
            interval.unwrap_or_default(),
            words::outcome(change).into(),
        ]
    };
    let figures = comparison.changes.iter().filter(|change| change.figure.is_some());
    let moved = comparison.changes.iter().filter(|it| it.figure.is_none() && it.is_real());
    Table::new(columns, figures.chain(moved.take(limit)).map(row))
}

fn signed(percent: f64) -> String {
    format!("{percent:+.*}%", usize::from(percent.abs() < 9.95))
}

pub fn outcomes(report: &Report) -> Table {
    let row = |check: Check| {
        [check.status.name().into(), check.agent.unwrap_or_default(), check.name, check.detail]
    };
    let columns = [("Result", false), ("GPU", false), ("Expectation", false), ("Detail", false)];
    Table::new(columns, report.outcomes.iter().map(|outcome| row(outcome.check())))
}
