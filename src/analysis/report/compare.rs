//! What changed between a base run and a new one.

use std::collections::BTreeSet;

use crate::model::report::{
    Change, Comparison, Estimate, Figure, GpuReport, MeanValue, Part, PhaseKind, Report,
};
use crate::model::{FindingKind, Unit, portable, seconds_of};

/// Two runs of one job differ by more than the samples of either show, as the GPU warms or the
/// host is busier. Each run's 95% margin includes this share for that.
const BETWEEN_RUNS: f64 = 0.01;
/// How far off a step time may be.
const STEP_MARGIN: f64 = 0.02;
/// A metric has a margin of at least this share of its limit, so that noise near zero is no change.
const MIN_SHARE_OF_LIMIT: f64 = 0.01;
/// In bytes a second, for traffic without a limit.
const MIN_RATE: f64 = 50e6;
/// A finding at its threshold comes and goes by chance. Its time lost must have changed by this.
const MIN_LOST_CHANGE: f64 = 0.03;
const TOO_SHORT: &str = "a run has too little steady work to judge";
const HOST_VARIES: &str = "Both runs wait for the host, whose own speed can differ between \
    runs. Run the base again to be sure.";

pub fn compare(base: &Report, new: &Report) -> Comparison {
    let mut changes = figures(base, new);
    let names = new.gpus().flat_map(|(_, gpu)| &gpu.means).map(|mean| &mean.metric.name);
    let mut metrics = Vec::from_iter(
        BTreeSet::from_iter(names).into_iter().filter_map(|it| metric(base, new, it)),
    );
    metrics.sort_by(|a, b| size(b).total_cmp(&size(a)));
    changes.extend(metrics);
    let rest = change_outside_steady(base, new);
    let is_unproven = |duration: &Change| {
        let margin = duration.margin.map(|margin| margin - rest.abs());
        !duration.is_real() && Change { margin, ..duration.clone() }.is_real()
    };
    let mut comparison = Comparison {
        unproven_seconds: changes.first().is_some_and(is_unproven).then_some(rest),
        changes,
        came: only_in(new, base),
        went: only_in(base, new),
        notes: notes(base, new),
    };
    if comparison.of_speed().is_some() && waits_for_cpu(base) && waits_for_cpu(new) {
        comparison.notes.push(HOST_VARIES.into());
    }
    comparison
}

fn waits_for_cpu(report: &Report) -> bool {
    use FindingKind::*;
    let is_of_cpu = |kind| matches!(kind, CpuStarved | InputStarved | HostBound | LaunchBound);
    report.findings().iter().any(|group| is_of_cpu(group.worst.kind))
}

/// From 0 to 1, also where the base is zero.
fn size(change: &Change) -> f64 {
    (change.new - change.base).abs()
        / change.new.abs().max(change.base.abs()).max(f64::MIN_POSITIVE)
}

fn figures(base: &Report, new: &Report) -> Vec<Change> {
    let both = |value: &dyn Fn(&Report) -> Option<f64>| value(base).zip(value(new));
    let change = |figure: Figure, (base, new), margin| Change {
        figure: Some(figure),
        name: figure.name().into(),
        unit: figure.unit(),
        base,
        new,
        margin,
    };
    let fixed_share = |share: f64, (base, new): (f64, f64)| Ok(share * base.hypot(new));

    let steady = (steady_seconds(base), steady_seconds(new));
    let margins = both(&steady_margin).ok_or(TOO_SHORT);
    let steady_margin = are_same_work(base, new).and(margins).map(|(base, new)| base.hypot(new));
    // One run cannot show how much a start-up varies, so no change in it is taken as proven.
    let duration_margin = steady_margin.map(|it| it + change_outside_steady(base, new).abs());

    let mut changes =
        vec![change(Figure::Duration, (base.seconds(), new.seconds()), duration_margin)];
    if new.part == Part::Whole && steady.0 > 0.0 && steady.1 > 0.0 {
        changes.push(change(Figure::SteadyTime, steady, steady_margin));
    }
    if let Some(steps) = both(&Report::step_seconds) {
        let pace = both(&pace_margin).map_or(0.0, |(base, new)| base.max(new));
        changes.push(change(Figure::StepTime, steps, fixed_share(STEP_MARGIN.hypot(pace), steps)));
    }
    if let Some(energies) = both(&Report::energy) {
        let of_power = metric(base, new, portable::POWER_DRAW)
            .map_or(Err(TOO_SHORT), |it| Ok(it.margin? / it.base));
        let (in_base, in_new) = both(&steady_energy).unwrap_or(energies);
        let outside = (energies.1 - in_new) - (energies.0 - in_base);
        let of_time = steady_margin.map(|margin| margin / steady.0);
        let margin = of_time.and_then(|it| Ok(in_base * it.hypot(of_power?) + outside.abs()));
        changes.push(change(Figure::Energy, energies, margin));
    }
    if let Some(peaks) = both(&Report::peak_memory) {
        changes.push(change(Figure::PeakMemory, peaks, fixed_share(BETWEEN_RUNS, peaks)));
    }
    changes
}

/// A length says how fast a job is only if the job set it, by finishing its work.
fn are_same_work(base: &Report, new: &Report) -> Result<(), &'static str> {
    match [base, new].map(Report::exit_status) {
        _ if base.is_simulated() != new.is_simulated() => Err("only one of the runs is simulated"),
        _ if base.is_cut_short() || new.is_cut_short() => {
            Err("a recording ends before its command")
        }
        [Some(0), Some(0)] => Ok(()),
        [Some(_), Some(_)] => Err("a command failed, so it may not have done all its work"),
        _ => Err("both runs must come from `record FILE -- COMMAND`"),
    }
}

fn change_outside_steady(base: &Report, new: &Report) -> f64 {
    (new.seconds() - steady_seconds(new)) - (base.seconds() - steady_seconds(base))
}

fn steady_seconds(report: &Report) -> f64 {
    let of_host = report.hosts.iter().filter_map(|host| host.phase(PhaseKind::Steady));
    match report.part {
        Part::Whole => of_host.map(|phase| phase.seconds).fold(0.0, f64::max).min(report.seconds()),
        _ => report.seconds(),
    }
}

/// `None` for a report on a part of a run, all of which is judged.
fn steady_energy(report: &Report) -> Option<f64> {
    let of_gpus = report.gpus().filter_map(|(_, gpu)| {
        Some(gpu.steady_mean(portable::POWER_DRAW)?.estimate.value * gpu.steady_seconds)
    });
    (report.part == Part::Whole).then(|| of_gpus.sum())
}

/// As a share. For a fixed amount of work, the time varies as the GPUs' busy share does.
fn pace_margin(report: &Report) -> Option<f64> {
    report.mean(|gpu| {
        let Estimate { value, margin } = gpu.steady_mean(portable::GPU_BUSY)?.estimate;
        (gpu.steady_seconds > 0.0 && value > 0.0).then_some(margin? / value)
    })
}

/// In seconds. Each end of a steady phase is known to about half a point; a mark's time is exact.
fn steady_margin(report: &Report) -> Option<f64> {
    let ends = match report.part {
        Part::Phase(_) => 0.0,
        _ => {
            let points = &report.main_host().point_times;
            (seconds_of(points.first()?) + seconds_of(points.get(points.len().saturating_sub(2))?))
                / 2.0
        }
    };
    Some((steady_seconds(report) * pace_margin(report)?.hypot(BETWEEN_RUNS)).hypot(ends))
}

/// Over the GPUs of each run. They work in step, so more of them do not narrow the interval.
fn metric(base: &Report, new: &Report, name: &str) -> Option<Change> {
    let MeanValue { metric, limit, .. } = new.gpus().find_map(|(_, gpu)| gpu.steady_mean(name))?;
    let estimate = |gpu: &GpuReport| Some(gpu.steady_mean(name)?.estimate);
    let [base, new] = [base, new].map(|report| {
        let value = report.mean(|gpu| Some(estimate(gpu)?.value))?;
        let margin = report.mean(|gpu| estimate(gpu)?.margin);
        Some(Estimate { value, margin: margin.map(|margin| margin.hypot(BETWEEN_RUNS * value)) })
    });
    let (base, new) = (base?, new?);
    let least = match (metric.unit, limit) {
        (Unit::Percent, _) => 100.0 * MIN_SHARE_OF_LIMIT,
        (_, Some(limit)) => limit * MIN_SHARE_OF_LIMIT,
        (Unit::BytesPerSecond, None) => MIN_RATE,
        _ => 0.0,
    };
    let margin = base.margin.zip(new.margin).map(|(base, new)| base.hypot(new).max(least));
    let (name, unit) = (name.into(), metric.unit);
    Some(Change {
        figure: None,
        name,
        unit,
        base: base.value,
        new: new.value,
        margin: margin.ok_or(TOO_SHORT),
    })
}

/// The findings of `one` that `other` was found not to have.
fn only_in(one: &Report, other: &Report) -> Vec<(FindingKind, Option<f64>)> {
    let busy = |report: &Report| {
        report.mean(|gpu| Some(gpu.steady_mean(portable::GPU_BUSY)?.estimate.value))
    };
    let idle_change = busy(one).zip(busy(other)).map(|(one, other)| (other - one) / 100.0);
    let is_ruled_out = |kind: FindingKind| {
        let mut diagnoses = other.gpus().filter_map(|(_, gpu)| gpu.totals.diagnosis.as_ref());
        diagnoses.clone().all(|it| !kind.is_in(&it.findings))
            && diagnoses.any(|it| !it.undecided.contains_key(&kind))
    };
    let is_by_chance = |kind: FindingKind| {
        let gpus = one.gpus().count() as f64;
        kind.is_of_idle_time() && idle_change.is_some_and(|it| it.abs() < MIN_LOST_CHANGE / gpus)
    };
    let findings = one.findings().into_iter().map(|group| (group.worst.kind, group.worst.lost));
    findings.filter(|&(kind, _)| is_ruled_out(kind) && !is_by_chance(kind)).collect()
}

fn notes(base: &Report, new: &Report) -> Vec<String> {
    let hardware = |report: &Report| {
        let names = report.gpus().map(|(_, gpu)| gpu.totals.agent.identity.name.as_str());
        format!(
            "{} × {}",
            report.gpus().count(),
            Vec::from_iter(BTreeSet::from_iter(names)).join(", ")
        )
    };
    let command = |report: &Report| report.main_host().command.clone();
    let notes = [
        (hardware(base) != hardware(new)).then(|| format!("The base ran on {}.", hardware(base))),
        command(base)
            .filter(|it| Some(it) != command(new).as_ref())
            .map(|it| format!("The base's command was: {it}")),
        base.exit_status()
            .filter(|&it| it != 0)
            .map(|it| format!("The base's command ended with status {it}.")),
        base.is_simulated().then(|| "The base is simulated.".into()),
    ];
    notes.into_iter().flatten().collect()
}
