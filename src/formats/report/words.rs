//! The sentences and figures of a report.

use std::time::Duration;

use signal_hook::low_level::signal_name;

use crate::model::display::{
    capitalised, clock_time, event_line, pluralize, quantity, short_duration, step_time,
};
use crate::model::report::{Change, Comparison, Figure, FindingGroup, Part, PhaseKind, Report};
use crate::model::{AgentFrame, FindingKind, Unit, VerdictKind, portable};

/// Of more GPUs with one finding, the rest are only counted.
const MAX_NAMED_GPUS: usize = 4;
/// Start-up and shutdown are mentioned if they take this share of a run.
const NOTABLE_SHARE: f64 = 0.25;
/// The steady phase's speed-up is mentioned if it differs from the whole run's by this share.
const NOTABLE_DIFFERENCE: f64 = 0.05;

/// `31.2 s`, `3m20s`
pub fn length(seconds: f64) -> String {
    match seconds {
        ..99.5 => step_time(seconds),
        _ => short_duration(Duration::try_from_secs_f64(seconds).unwrap_or_default()),
    }
}

pub fn percent(value: f64) -> String {
    quantity(value, Unit::Percent)
}

/// In watt-hours, which is what people pay for.
pub fn energy(joules: f64) -> String {
    match joules / 3600.0 {
        watt_hours @ ..999.5 => format!("{} Wh", plain(watt_hours)),
        watt_hours => format!("{} kWh", plain(watt_hours / 1000.0)),
    }
}

fn plain(number: f64) -> String {
    format!("{number:.*}", usize::from(number < 99.95) + usize::from(number < 9.995))
}

/// A number and its unit: hours, unless the whole job took less than one.
fn gpu_time(seconds: f64, report: &Report) -> (String, &'static str) {
    match report.used_gpu_seconds() {
        ..3600.0 => (plain(seconds), "GPU-seconds"),
        _ => (plain(seconds / 3600.0), "GPU-hours"),
    }
}

pub fn amount(value: f64, unit: Unit) -> String {
    match unit {
        Unit::Seconds => length(value),
        Unit::Joules => energy(value),
        _ => quantity(value, unit),
    }
}

/// The command, or else what was recorded.
pub fn title(report: &Report) -> String {
    let host = report.main_host();
    host.command.clone().unwrap_or_else(|| match report.hosts.len() {
        1 => format!("A recording of {}", host.totals.host),
        count => format!("A recording of {count} hosts"),
    })
}

/// Where, on what, when, for how long, and how it ended.
pub fn facts(report: &Report) -> Vec<String> {
    let whole = report.gpus().map(|(_, gpu)| &gpu.totals).filter(|it| it.id().parent().is_none());
    let mut names = Vec::from_iter(whole.map(|gpu| gpu.agent.identity.name.as_str()));
    let count = names.len();
    names.dedup();
    let facts = [
        Some(match &report.hosts[..] {
            [only] => only.totals.host.to_string(),
            hosts => format!("{} hosts", hosts.len()),
        }),
        match names[..] {
            [] => None,
            [name] => Some(format!("{count} × {name}")),
            _ => Some(format!("{count} GPUs")),
        },
        Some(format!("{:.19} UTC", clock_time(report.times().start, true))),
        Some(match report.part {
            Part::Whole => length(report.seconds()),
            _ => format!("{} in {}", length(report.seconds()), report.part),
        }),
        report.exit_status().filter(|&status| status == 0).map(|_| "exit status 0".into()),
    ];
    facts.into_iter().flatten().collect()
}

/// It comes before any finding, which may be only its effect.
pub fn failure(report: &Report) -> Option<String> {
    let status = report.exit_status().filter(|&status| status != 0)?;
    let signal = status.checked_sub(128).and_then(|number| signal_name(number.into()));
    let cause = signal.map(|name| format!(", as after {name}")).unwrap_or_default();
    Some(format!("The command failed with exit status {status}{cause}."))
}

/// `Waiting for input, 49% lost`, and then where that is and what it cost.
pub fn heading(report: &Report, group: &FindingGroup) -> (String, String) {
    let names = group.gpus.iter().take(MAX_NAMED_GPUS).map(|(host, gpu)| report.name_of(host, gpu));
    let mut subject = Vec::from_iter(names).join(", ");
    if group.gpus.len() > MAX_NAMED_GPUS {
        subject += &format!(" and {} more", group.gpus.len() - MAX_NAMED_GPUS);
    }
    let cost = group.lost_gpu_seconds.map(|seconds| gpu_time(seconds, report));
    let cost = cost.map(|(time, unit)| format!("; {time} {unit}"));
    (capitalised(&group.worst.headline()), format!("on {subject}{}", cost.unwrap_or_default()))
}

/// What to say where there is no finding.
pub fn without_findings(report: &Report) -> String {
    let mut diagnoses = report.gpus().filter_map(|(_, gpu)| gpu.totals.diagnosis.as_deref());
    let was_steady = diagnoses.clone().any(|it| it.steady.is_some());
    match diagnoses.find_map(|it| it.unsure.as_ref()) {
        Some(doubt) => format!("Nothing was found. Not sure: {doubt}."),
        None if was_steady => match share_outside_steady(report) {
            Some(share) if share >= NOTABLE_SHARE => format!(
                "Nothing is wrong in the steady phase, but start-up and shutdown took {} of the run.",
                percent(100.0 * share)
            ),
            _ => "Nothing is wrong that these figures can show.".into(),
        },
        None => "No GPU did steady work, so there is nothing to judge.".into(),
    }
}

/// Only a command has a start and an end.
fn share_outside_steady(report: &Report) -> Option<f64> {
    report.exit_status().filter(|_| report.part == Part::Whole)?;
    let host = report.main_host();
    Some(1.0 - host.phase(PhaseKind::Steady)?.seconds / host.seconds())
}

/// Each has a label, a value, and what goes with that.
pub fn figures(report: &Report) -> Vec<(&'static str, String, String)> {
    let mean = |value: fn(&AgentFrame) -> Option<f64>| report.mean(|gpu| value(&gpu.totals));
    let capacity = report.gpus().filter_map(|(_, it)| it.totals.value(portable::VRAM_TOTAL));
    let capacity = capacity.reduce(f64::max).map(|it| format!("of {}", quantity(it, Unit::Bytes)));
    let is_estimate = report
        .gpus()
        .any(|(_, it)| it.totals.reading(portable::FLOPS).and_then(|it| it.assumes()).is_some());
    let used = report.used_gpu_seconds();
    let (time, unit) = gpu_time(used, report);
    let wasted = report.wasted_gpu_seconds().filter(|_| used > 0.0);
    let figures = [
        ("Busy", mean(|it| it.value(portable::GPU_BUSY)).map(percent), None),
        ("Step", report.step_seconds().map(step_time), None),
        (
            "Compute",
            mean(AgentFrame::compute_share).map(percent),
            Some(format!("of peak FLOP/s{}", if is_estimate { ", estimated" } else { "" })),
        ),
        (
            "Matrix units",
            mean(|it| it.value(portable::MATRIX_BUSY)).map(percent),
            Some("busy".into()),
        ),
        ("Bandwidth", mean(AgentFrame::memory_share).map(percent), Some("of peak".into())),
        ("Peak memory", report.peak_memory().map(|it| quantity(it, Unit::Bytes)), capacity),
        ("Energy", report.energy().map(energy), None),
        ("Used", (used > 0.0).then_some(time), Some(unit.into())),
        (
            "Wasted",
            wasted.map(|it| gpu_time(it, report).0),
            report.wasted_percent().map(|it| format!("{unit} ({})", percent(it))),
        ),
    ];
    let known = |(label, value, rest): (_, Option<_>, Option<_>)| {
        Some((label, value?, rest.unwrap_or_default()))
    };
    figures.into_iter().filter_map(known).collect()
}

/// Each with its percentage of the GPU time. `None` is the time without a verdict.
pub fn verdict_shares(report: &Report) -> Vec<(Option<VerdictKind>, f64)> {
    let verdicts = report.verdicts();
    let judged: f64 = verdicts.iter().map(|(_, seconds)| seconds).sum();
    let all = report.used_gpu_seconds().max(judged);
    let times = verdicts.into_iter().map(|(kind, seconds)| (Some(kind), seconds));
    let shares = times.chain([(None, all - judged)]).map(|(kind, it)| (kind, 100.0 * it / all));
    shares.filter(|&(_, share)| share >= 0.5).collect()
}

/// `compute bound 61%`
pub fn verdicts(report: &Report) -> Vec<String> {
    let text = |(kind, share): (Option<VerdictKind>, f64)| {
        format!("{} {share:.0}%", kind.map_or("no verdict".into(), VerdictKind::words))
    };
    verdict_shares(report).into_iter().map(text).collect()
}

pub fn slowest_host(report: &Report) -> Option<String> {
    (report.hosts.len() > 1).then(|| match &report.slowest {
        Some((_, reason)) => {
            format!("The slowest host is {}: {reason}.", report.main_host().totals.host)
        }
        None if !report.is_one_job => {
            "These hosts ran several jobs; `rocount-top jobs --recording` tells them apart.".into()
        }
        None => "No host is slower than the others.".into(),
    })
}

/// The gravest first.
pub fn events(report: &Report) -> Vec<String> {
    let mut events = Vec::from_iter(
        report.hosts.iter().flat_map(|host| host.events.iter().map(move |it| (host, it))),
    );
    events.sort_by_key(|(_, event)| (std::cmp::Reverse(event.severity), event.time));
    let lines = events.into_iter().map(|(host, event)| {
        let separator = if event.agent.is_some() { ":" } else { ": " };
        let host = (report.hosts.len() > 1).then(|| format!("{}{separator}", host.totals.host));
        let host = host.unwrap_or_default();
        let time = clock_time(event.time, false);
        format!("{time} {} {host}{}", event.severity.name(), event_line(event))
    });
    lines.collect()
}

/// One that not all hosts share names the first that has it.
pub fn notes(report: &Report) -> Vec<String> {
    let mut notes: Vec<(&String, &str, usize)> = Vec::new();
    for host in &report.hosts {
        for note in &host.notes {
            match notes.iter_mut().find(|(other, ..)| *other == note) {
                Some((.., count)) => *count += 1,
                None => notes.push((note, &host.totals.host, 1)),
            }
        }
    }
    let texts = notes.into_iter().map(|(note, host, count)| match count {
        _ if count >= report.hosts.len() => note.clone(),
        1 => format!("{host}: {note}"),
        _ => format!("{host} and {}: {note}", pluralize(count - 1, "other", "others")),
    });
    texts.collect()
}

pub fn label(change: &Change) -> String {
    change.figure.map_or(change.name.clone(), |figure| figure.name().replace('_', " "))
}

/// The answer to "did it help?", and then the findings that came or went, and any caveat.
pub fn comparison(comparison: &Comparison) -> Vec<String> {
    let against =
        |it: &Change| format!("{} {} against {}", label(it), length(it.new), length(it.base));
    let unjudged = comparison.of(Figure::Duration).and_then(|it| it.margin.err());
    let answer = match (comparison.of_speed(), unjudged) {
        (Some(it), _) if it.new < it.base => {
            format!("{:.2}× as fast: {}.", it.base / it.new, against(it))
        }
        (Some(it), _) => {
            format!("Slower, by a factor of {:.2}: {}.", it.new / it.base, against(it))
        }
        (None, Some(reason)) => format!("Its duration is not judged: {reason}."),
        (None, None) if let Some(seconds) = comparison.unproven_seconds => format!(
            "No real change in steady speed, but start-up and shutdown took {} {}.",
            length(seconds.abs()),
            if seconds > 0.0 { "longer" } else { "less" }
        ),
        (None, None) if comparison.has_changed() => "No real change in speed.".into(),
        (None, None) => "No real change.".into(),
    };
    let list = |label: &str, findings: &[(FindingKind, Option<f64>)]| {
        let each = findings.iter().map(|(kind, lost)| match lost {
            Some(lost) => format!("{} ({:.0}% lost)", kind.words(), 100.0 * lost),
            None => kind.words().into(),
        });
        (!findings.is_empty()).then(|| format!("{label}: {}.", Vec::from_iter(each).join("; ")))
    };
    let findings = [list("Gone", &comparison.went), list("New", &comparison.came)];
    [answer]
        .into_iter()
        .chain(steady_speed(comparison))
        .chain(findings.into_iter().flatten())
        .chain(comparison.notes.clone())
        .collect()
}

/// Start-up and shutdown dilute a change in a short run, and count for less in a long one.
fn steady_speed(comparison: &Comparison) -> Option<String> {
    let whole = comparison.of_speed().filter(|it| it.figure == Some(Figure::Duration))?;
    let steady = comparison.of(Figure::SteadyTime).filter(|it| it.is_real())?;
    let factor = steady.base / steady.new;
    let differs = (factor / (whole.base / whole.new) - 1.0).abs() > NOTABLE_DIFFERENCE;
    differs.then(|| match factor > 1.0 {
        true => format!("The steady phase alone is {factor:.2}× as fast."),
        false => format!("The steady phase alone is slower by a factor of {:.2}.", factor.recip()),
    })
}

pub fn outcome(change: &Change) -> &'static str {
    let [less, more] = match change.figure {
        _ if change.margin.is_err() => return "not judged",
        _ if !change.is_real() => return "no real change",
        Some(Figure::Duration | Figure::SteadyTime | Figure::StepTime) => ["faster", "slower"],
        Some(Figure::Energy | Figure::PeakMemory) => ["less", "more"],
        None => ["lower", "higher"],
    };
    if change.new < change.base { less } else { more }
}
