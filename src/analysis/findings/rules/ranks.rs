//! The ranks of one job: which GPUs they are on, and where each one's main thread is.

use std::collections::HashSet;

use super::Case;
use super::straggler::SPINNING;
use crate::analysis::findings::advice::Advice;
use crate::analysis::findings::blame::{self, largest_first};
use crate::analysis::findings::span::Span;
use crate::analysis::findings::track::have_one_allocation;
use crate::model::{Activity, Blame, CodeLine, FindingKind, ProcessInfo, Role, Sample, Stack};

/// A hung job is judged by where it has been for this long.
const HANG_SECONDS: f64 = 3.0;
/// Of its time, a straggler must spend this much more in a function than the others do.
const MIN_EXCESS: f64 = 0.1;
/// Of more groups, the smallest and the largest are named.
const MAX_GROUPS: usize = 3;

/// The indices of the cases of each job.
pub fn jobs(cases: &[&mut Case], is_included: impl Fn(&Case) -> bool) -> Vec<Vec<usize>> {
    let mut jobs: Vec<Vec<usize>> = Vec::new();
    let has_job = |case: &Case| case.pid.is_some() && case.track.job.is_some();
    for index in (0..cases.len()).filter(|&it| is_included(cases[it]) && has_job(cases[it])) {
        match jobs.iter_mut().find(|job| are_ranks(cases[job[0]], cases[index])) {
            Some(job) => job.push(index),
            None => jobs.push(vec![index]),
        }
    }
    jobs
}

fn are_ranks(one: &Case, other: &Case) -> bool {
    let processes = one.track.job.as_deref().zip(other.track.job.as_deref());
    are_known_ranks(one, other) || processes.is_some_and(|(one, other)| are_alike(one, other))
}

fn are_known_ranks(one: &Case, other: &Case) -> bool {
    let [launcher, theirs] = [one, other].map(|case| case.track.stacks.rank.map(|it| it.launcher));
    let processes = one.track.job.as_deref().zip(other.track.job.as_deref());
    (launcher.is_some() && launcher == theirs)
        || processes.is_some_and(|(one, other)| have_one_allocation(one, other))
}

/// They run one command but for its numbers, as ranks do, and as the jobs of a sweep do too.
fn are_alike(one: &ProcessInfo, other: &ProcessInfo) -> bool {
    let stem = |it: &ProcessInfo| {
        it.command.as_ref().map(|it| it.replace(|c: char| c.is_ascii_digit(), ""))
    };
    one.uid == other.uid
        && one.job == other.job
        && one.pod == other.pod
        && stem(one).is_some()
        && stem(one) == stem(other)
}

/// Adds to `hung` and `straggler` where the ranks are, and blames the odd one.
pub fn compare_stacks(cases: &mut [&mut Case]) {
    for job in jobs(cases, |_| true) {
        for &index in &job {
            let has = |kind| cases[index].findings.iter().position(|it| it.kind == kind);
            let Some(pid) = cases[index].pid else { continue };
            // A GPU that spins waits for others, so processes that only look alike are its peers.
            let spins = cases[index].all.latest(HANG_SECONDS).busy() >= SPINNING;
            let is_peer = |other: &&Case| {
                let has_numbers =
                    [other, &&*cases[index]].iter().all(|it| it.track.stacks.rank.is_some());
                spins
                    || has_numbers
                    || has(FindingKind::Straggler).is_some()
                    || are_known_ranks(cases[index], other)
            };
            let members = || job.iter().map(|&index| &*cases[index]).filter(is_peer);
            let (at, found) = if let Some(at) = has(FindingKind::Hung) {
                (at, in_hang(&ranks(members(), |case| Some(case.all.latest(HANG_SECONDS))), pid))
            } else if let Some(at) = has(FindingKind::Straggler) {
                (at, behind_straggler(&ranks(members(), |case| case.pace), pid))
            } else {
                continue;
            };
            if let Some((sentence, blame)) = found {
                let finding = &mut cases[index].findings[at];
                finding.evidence.extend(sentence.map(|sentence| format!(". {sentence}")));
                if finding.kind == FindingKind::Hung && !blame.places.is_empty() {
                    finding.advice = Advice::FixBlockedLine.text(None).into();
                }
                finding.blame = blame;
            }
        }
    }
}

struct Member {
    pid: u32,
    /// `rank 3`, or `pid 4101` where the number is unknown.
    name: String,
    /// The main thread's, each with its share of the time.
    samples: Vec<(Sample, f64)>,
}

/// Those of which there are samples, each process once.
fn ranks<'c, 't: 'c>(
    cases: impl Iterator<Item = &'c Case<'t>>,
    span: impl Fn(&Case<'t>) -> Option<Span<'t>>,
) -> Vec<Member> {
    let mut seen = HashSet::new();
    let rank = |case: &Case<'t>| {
        let pid = case.pid.filter(|&pid| seen.insert(pid))?;
        let mut samples = case.track.stacks.samples(pid, &span(case)?.times()?);
        samples.retain(|sample, _| sample.role == Role::MainThread);
        let whole: f64 = samples.values().map(|time| time.sampled).sum();
        let samples = samples.into_iter().map(|(sample, time)| (sample, time.sampled / whole));
        let name =
            case.track.stacks.rank.map_or(format!("pid {pid}"), |it| format!("rank {}", it.number));
        (whole > 0.0).then(|| Member { pid, name, samples: samples.collect() })
    };
    cases.filter_map(rank).collect()
}

/// A wait goes by the library's name for it, such as `all_reduce`, and all else by the user's.
fn function(sample: &Sample) -> &str {
    match sample.activity {
        Activity::GpuWait => &sample.stack.innermost().function,
        _ => &sample.stack.own_line().function,
    }
}

/// A function, and for a wait the user's line. Ranks hang when each is in another collective.
type Position<'a> = (&'a str, Option<&'a CodeLine>);

fn position(sample: &Sample) -> Position<'_> {
    (function(sample), (sample.activity == Activity::GpuWait).then(|| &**sample.stack.own_line()))
}

impl Member {
    fn functions(&self) -> impl Iterator<Item = (&str, f64)> {
        self.samples.iter().map(|(sample, share)| (function(sample), *share))
    }

    fn stacks(&self, is_chosen: impl Fn(&Sample) -> bool) -> Vec<(&Stack, f64)> {
        let chosen = self.samples.iter().filter(|(sample, _)| is_chosen(sample));
        chosen.map(|(sample, share)| (&sample.stack, *share)).collect()
    }

    fn waits_for_gpu(&self) -> bool {
        let waits = self.stacks(|sample| sample.activity == Activity::GpuWait);
        waits.iter().map(|(_, share)| share).sum::<f64>() > 0.5
    }
}

/// `7 ranks are in all_reduce`
fn clause(ranks: &[&Member], function: &str) -> String {
    match ranks {
        [only] => format!("{} is in {function}", only.name),
        _ => format!("{} ranks are in {function}", ranks.len()),
    }
}

fn sentence(clauses: impl IntoIterator<Item = String>) -> String {
    crate::model::display::capitalised(&Vec::from_iter(clauses).join("; "))
}

/// Without an odd rank, it gives the place of the process `pid`.
fn in_hang(ranks: &[Member], pid: u32) -> Option<(Option<String>, Blame)> {
    let mut groups: Vec<(Position, Vec<&Member>)> = Vec::new();
    for rank in ranks {
        let positions = rank.samples.iter().map(|(sample, share)| (position(sample), *share));
        let &(usual, _) = largest_first(positions).first()?;
        match groups.iter_mut().find(|(position, _)| *position == usual) {
            Some((_, group)) => group.push(rank),
            None => groups.push((usual, vec![rank])),
        }
    }
    // Those that wait for the GPU wait for the others, however many each are.
    let commonness = |group: &[&Member]| (group[0].waits_for_gpu(), group.len());
    groups.sort_by_key(|(_, group)| std::cmp::Reverse(commonness(group)));
    let blamed = match &groups[..] {
        [.., (_, before), (_, last)] if commonness(last) < commonness(before) => last[0],
        _ => ranks.iter().find(|rank| rank.pid == pid)?,
    };
    let name = |&(function, caller): &Position| {
        let is_ambiguous = groups.iter().filter(|((other, _), _)| *other == function).count() > 1;
        match caller.filter(|_| is_ambiguous) {
            Some(caller) => format!("{function}, from {caller}"),
            None => function.into(),
        }
    };
    let mut clauses = Vec::from_iter(groups.iter().map(|(at, group)| clause(group, &name(at))));
    if groups.len() > MAX_GROUPS {
        let between = 1..groups.len() - 1;
        let count: usize = groups[between.clone()].iter().map(|(_, group)| group.len()).sum();
        clauses.splice(between, [format!("{count} are elsewhere")]);
    }
    let sentence = (ranks.len() > 1).then(|| sentence(clauses));
    Some((sentence, blame::from_shares(blamed.stacks(|_| true))))
}

/// It blames nothing if the straggler runs the same code as the rest, as when its GPU is slow.
fn behind_straggler(ranks: &[Member], pid: u32) -> Option<(Option<String>, Blame)> {
    let (own, others): (Vec<_>, Vec<_>) = ranks.iter().partition(|rank| rank.pid == pid);
    let straggler = own.first().filter(|_| !others.is_empty())?;
    let theirs = others.iter().flat_map(|rank| rank.functions());
    let theirs = theirs.map(|(function, share)| (function, -share / others.len() as f64));
    let excess = largest_first(straggler.functions().chain(theirs));
    let (&(odd, amount), &(common, _)) = (excess.first()?, excess.last()?);
    let stacks = straggler.stacks(|it| function(it) == odd && it.activity != Activity::GpuWait);
    if amount < MIN_EXCESS || stacks.is_empty() {
        return Some((
            Some("Its stacks show no work that the others lack".into()),
            Blame::default(),
        ));
    }
    let whole: f64 = stacks.iter().map(|(_, share)| share).sum();
    let all_excess: f64 = excess.iter().map(|(_, amount)| amount.max(0.0)).sum();
    let shares = stacks.into_iter().map(|(it, share)| (it, share / whole * amount / all_excess));
    let sentence = sentence([clause(&others, common), clause(&own, odd)]);
    Some((Some(sentence), blame::from_shares(shares)))
}
