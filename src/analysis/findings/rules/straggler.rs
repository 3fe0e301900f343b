//! One GPU of a job that holds up the rest. They spin at 100% while they wait, and it looks different.

use super::{Case, ranks};
use crate::analysis::findings::advice::Advice;
use crate::analysis::findings::observation::Signal;
use crate::analysis::findings::span::Span;
use crate::model::FindingKind;
use crate::model::display::pluralize;

/// In percent. GPUs that wait in a collective are at least this busy.
pub const SPINNING: f64 = 90.0;
/// Of their links' capacity. Jobs that merely run side by side exchange nothing.
const MIN_TRAFFIC: f64 = 0.5;
/// In percent of the power cap. Datacentre GPUs draw somewhat less than this while idle.
const IDLE_POWER: f64 = 20.0;
/// In percent. A GPU that is less busy shows nothing of how hard it works while busy.
const MIN_BUSY: f64 = 5.0;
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
    let (at, lost, how) = only_one_behind(spans, behind)?;
    let others =
        pluralize(spans.len() - 1, "other GPU of its job waits", "other GPUs of its job wait");
    Some((at, lost, format!("{others} for it: {how}")))
}

/// Like [`find`], where each span is the mean of a host's GPUs.
pub fn find_host(spans: &[Span], behind: f64) -> Option<(usize, f64, String)> {
    let (at, lost, how) = only_one_behind(spans, behind)?;
    let others =
        pluralize(spans.len() - 1, "other host of its job waits", "other hosts of its job wait");
    Some((at, lost, format!("{others} for this one: {how}")))
}

fn only_one_behind(spans: &[Span], behind: f64) -> Option<(usize, f64, String)> {
    let all = Vec::from_iter(0..spans.len());
    let not_spinning =
        Vec::from_iter(all.iter().copied().filter(|&at| spans[at].busy() < SPINNING));
    let candidates = match not_spinning.len() {
        0 => all,
        1 => not_spinning,
        _ => return None,
    };
    let peers = Peers::of(spans);
    let mut suspects =
        candidates.into_iter().filter_map(|at| Some((at, lag(spans[at], &peers, behind)?)));
    let (Some((at, (lost, how))), None) = (suspects.next(), suspects.next()) else { return None };
    Some((at, lost, how))
}

/// The sorted means of all the GPUs of a job, so that a job of thousands needs no pass for each.
struct Peers {
    count: usize,
    means: Vec<(Signal, Vec<f64>)>,
}

impl Peers {
    fn of(spans: &[Span]) -> Self {
        let signals = LOADS.map(|(signal, _)| signal).into_iter();
        let sorted = |signal| {
            let mut means = Vec::from_iter(spans.iter().filter_map(|span| span.mean(signal)));
            means.sort_by(f64::total_cmp);
            (signal, means)
        };
        let means = signals.chain([Signal::Busy, Signal::PeerLinks, Signal::Clock]).map(sorted);
        Self { count: spans.len(), means: means.collect() }
    }

    /// The median of all but `own`.
    fn typical(&self, signal: Signal, own: Span) -> Option<f64> {
        let (_, means) = self.means.iter().find(|(it, _)| *it == signal)?;
        let Some(own) = own.mean(signal) else { return means.get(means.len() / 2).copied() };
        let middle = (means.len() - 1) / 2;
        means.get(middle + usize::from(own <= means[middle])).copied()
    }
}

/// What their spinning looks like is no fault of the GPUs that wait.
pub fn is_symptom(kind: FindingKind) -> bool {
    matches!(kind, FindingKind::LowParallelism | FindingKind::LinkBound)
}

/// If the others, which spin, wait for `own`: the share of their time that costs, and the evidence.
fn lag(own: Span, peers: &Peers, behind: f64) -> Option<(f64, String)> {
    let typical = |signal| peers.typical(signal, own);
    let busy = typical(Signal::Busy)?;
    // While busy, a GPU that waits does less than the one that it waits for.
    let loads = LOADS.into_iter().find_map(|(signal, name)| {
        let idle = if signal == Signal::Power { IDLE_POWER } else { 0.0 };
        let own_load = (own.mean(signal)? - idle) / own.busy();
        let their_load = (typical(signal)? - idle).max(0.0) / busy;
        (own.busy() >= MIN_BUSY && own_load > 0.0).then_some((name, 1.0 - their_load / own_load))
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
    let is_overworked = peers.count > 2 && exchange && 100.0 * waiting >= 1.5 * behind;
    is_overworked.then(|| {
        (waiting, format!("by {name}, they do {:.0}% less work than it does", 100.0 * waiting))
    })
}
