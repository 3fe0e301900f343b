//! One GPU of a job that holds up the rest. They spin at 100% while they wait, and it looks different.

use super::{Case, ranks};
use crate::analysis::findings::advice::Advice;
use crate::analysis::findings::observation::Signal;
use crate::analysis::findings::span::{Span, quantile};
use crate::model::FindingKind;
use crate::model::display::pluralize;

/// In percent. GPUs that wait in a collective are at least this busy.
pub const SPINNING: f64 = 90.0;
/// Of their links' capacity. Jobs that merely run side by side exchange nothing.
const MIN_TRAFFIC: f64 = 0.5;
/// Signs of real work, the best first.
const LOADS: [(Signal, &str); 4] = [
    (Signal::Units, "its compute units"),
    (Signal::JobWaves, "its waves"),
    (Signal::Memory, "its memory"),
    (Signal::Power, "its power"),
];

pub fn examine(cases: &mut [&mut Case]) {
    let jobs = ranks::jobs(cases, |case| case.pace.is_some());
    for job in jobs.iter().filter(|job| job.len() > 1) {
        let spans: Vec<_> = job.iter().filter_map(|&index| cases[index].pace).collect();
        let behind = cases[job[0]].limits.behind;
        let Some((at, lost, evidence)) = find(&spans, behind) else { continue };
        let straggler = cases[job[at]].track.agent;
        for &index in job.iter().filter(|&&index| index != job[at]) {
            cases[index].findings.retain(|finding| !is_symptom(finding.kind));
            cases[index].waiting_for_straggler = Some(lost);
            cases[index].unsure =
                Some(format!("its own figures say little while it waits for {straggler}"));
        }
        cases[job[at]].find(FindingKind::Straggler, Some(lost), evidence, Advice::FixStraggler);
    }
}

/// The index of the one that the others wait for, the share of their time that costs, and the evidence.
pub fn find(spans: &[Span], behind: f64) -> Option<(usize, f64, String)> {
    let mut suspects = (0..spans.len()).filter_map(|at| Some((at, lag(spans, at, behind)?)));
    let (Some((at, (lost, how))), None) = (suspects.next(), suspects.next()) else { return None };
    let others =
        pluralize(spans.len() - 1, "other GPU of its job waits", "other GPUs of its job wait");
    Some((at, lost, format!("{others} for it: {how}")))
}

/// What their spinning looks like is no fault of the GPUs that wait.
pub fn is_symptom(kind: FindingKind) -> bool {
    matches!(kind, FindingKind::LowParallelism | FindingKind::LinkBound)
}

/// If the others wait for the one at `at`: the share of their time that costs, and the evidence.
fn lag(spans: &[Span], at: usize, behind: f64) -> Option<(f64, String)> {
    let own = spans[at];
    let others =
        || spans.iter().enumerate().filter(move |&(index, _)| index != at).map(|(_, span)| *span);
    let typical = |signal| quantile(others().filter_map(|span| span.mean(signal)), 0.5);
    let busy = typical(Signal::Busy)?;
    if others().any(|span| span.busy() < SPINNING) {
        return None;
    }
    // While busy, a GPU that waits does less than the one that it waits for.
    let loads = LOADS.into_iter().find_map(|(signal, name)| {
        let own_load = own.mean(signal)? / own.busy();
        let their_load = typical(signal)? / busy;
        (own_load > 0.0).then_some((name, 1.0 - their_load / own_load))
    });
    let (name, waiting) = loads.unwrap_or_default();
    let are_waiting = 100.0 * waiting >= behind / 2.0;
    let exchange = typical(Signal::PeerLinks) >= Some(MIN_TRAFFIC);
    // Every rank takes part in each exchange, however late it comes.
    if exchange && own.mean(Signal::PeerLinks).is_some_and(|own| own < MIN_TRAFFIC / 10.0) {
        return None;
    }
    let clocks = own.mean(Signal::Clock).zip(typical(Signal::Clock));
    let is_held_back =
        own.amount(Signal::ThermalThrottle).max(own.amount(Signal::PowerThrottle)) >= behind;

    if busy - own.busy() >= behind && (are_waiting || exchange) {
        let how = format!("it is {:.0}% busy while they spin at {busy:.0}%", own.busy());
        return Some(((busy - own.busy()) / 100.0, how));
    }
    if let Some((clock, theirs)) =
        clocks.filter(|(own, theirs)| 100.0 * (1.0 - own / theirs) >= behind / 2.0)
        && is_held_back
        && (are_waiting || exchange)
    {
        return Some((
            1.0 - clock / theirs,
            format!("its clock is at {clock:.0}% of the top, and theirs at {theirs:.0}%"),
        ));
    }
    // With two, nothing says which is the odd one. Pipeline stages differ too, but exchange data.
    let is_overworked = spans.len() > 2 && exchange && 100.0 * waiting >= 1.5 * behind;
    is_overworked.then(|| {
        (waiting, format!("by {name}, they do {:.0}% less work than it does", 100.0 * waiting))
    })
}
