//! The ranks of one job: which GPUs they are on, and where each one's main thread is.

use std::collections::HashSet;

use super::Case;
use crate::analysis::findings::blame::{self, largest_first};
use crate::analysis::findings::span::Span;
use crate::analysis::findings::track::have_one_allocation;
use crate::model::{Activity, Blame, FindingKind, ProcessInfo, Role, Sample, Stack};

/// A hung job is judged by where it has been for this long.
const HANG_SECONDS: f64 = 3.0;
/// Of its time, a straggler must spend this much more in a function than the others do.
const MIN_EXCESS: f64 = 0.1;
/// Of more groups, the smallest and the largest are named.
const MAX_GROUPS: usize = 3;

/// The indices of the cases of each job.
pub fn jobs(cases: &[&mut Case], is_included: impl Fn(&Case) -> bool) -> Vec<Vec<usize>> {
    let mut jobs: Vec<Vec<usize>> = Vec::new();
    let job_of =
        |index: usize| cases[index].track.job.as_deref().filter(|_| cases[index].pid.is_some());
    for index in (0..cases.len()).filter(|&index| is_included(cases[index])) {
        let Some(process) = job_of(index) else { continue };
        match jobs.iter_mut().find(|job| job_of(job[0]).is_some_and(|it| are_ranks(it, process))) {
            Some(job) => job.push(index),
            None => jobs.push(vec![index]),
        }
    }
    jobs
}

/// Ranks run one command but for their numbers.
fn are_ranks(one: &ProcessInfo, other: &ProcessInfo) -> bool {
    let stem = |it: &ProcessInfo| {
        it.command.as_ref().map(|it| it.replace(|c: char| c.is_ascii_digit(), ""))
    };
    let are_alike = one.uid == other.uid
        && one.job == other.job
        && one.pod == other.pod
        && stem(one).is_some()
        && stem(one) == stem(other);
    have_one_allocation(one, other) || are_alike
}

/// Adds to `hung` and `straggler` where the ranks are, and blames the odd one.
pub fn compare_stacks(cases: &mut [&mut Case]) {
    for job in jobs(cases, |_| true) {
        for &index in &job {
            let has = |kind| cases[index].findings.iter().position(|it| it.kind == kind);
            let Some(pid) = cases[index].pid else { continue };
            let members = || job.iter().map(|&index| &*cases[index]);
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
                finding.blame = blame;
            }
        }
    }
}

struct Rank {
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
) -> Vec<Rank> {
    let mut seen = HashSet::new();
    let rank = |case: &Case<'t>| {
        let pid = case.pid.filter(|&pid| seen.insert(pid))?;
        let mut samples = case.track.stacks.samples(pid, &span(case)?.times()?);
        samples.retain(|sample, _| sample.role == Role::MainThread);
        let whole: f64 = samples.values().map(|time| time.sampled).sum();
        let samples = samples.into_iter().map(|(sample, time)| (sample, time.sampled / whole));
        let name = case.track.stacks.rank.map_or(format!("pid {pid}"), |it| format!("rank {it}"));
        (whole > 0.0).then(|| Rank { pid, name, samples: samples.collect() })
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

impl Rank {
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
fn clause(ranks: &[&Rank], function: &str) -> String {
    match ranks {
        [only] => format!("{} is in {function}", only.name),
        _ => format!("{} ranks are in {function}", ranks.len()),
    }
}

fn sentence(clauses: impl IntoIterator<Item = String>) -> String {
    crate::model::display::capitalised(&Vec::from_iter(clauses).join("; "))
}

/// Without an odd rank, it gives the place of the process `pid`.
fn in_hang(ranks: &[Rank], pid: u32) -> Option<(Option<String>, Blame)> {
    let mut groups: Vec<(&str, Vec<&Rank>)> = Vec::new();
    for rank in ranks {
        let &(usual, _) = largest_first(rank.functions()).first()?;
        match groups.iter_mut().find(|(function, _)| *function == usual) {
            Some((_, group)) => group.push(rank),
            None => groups.push((usual, vec![rank])),
        }
    }
    // Those that wait for the GPU wait for the others, however many each are.
    let commonness = |group: &[&Rank]| (group[0].waits_for_gpu(), group.len());
    groups.sort_by_key(|(_, group)| std::cmp::Reverse(commonness(group)));
    let blamed = match &groups[..] {
        [.., (_, before), (_, last)] if commonness(last) < commonness(before) => last[0],
        _ => ranks.iter().find(|rank| rank.pid == pid)?,
    };
    let mut clauses = Vec::from_iter(groups.iter().map(|(name, group)| clause(group, name)));
    if groups.len() > MAX_GROUPS {
        let between = 1..groups.len() - 1;
        let count: usize = groups[between.clone()].iter().map(|(_, group)| group.len()).sum();
        clauses.splice(between, [format!("{count} are elsewhere")]);
    }
    let sentence = (ranks.len() > 1).then(|| sentence(clauses));
    Some((sentence, blame::from_shares(blamed.stacks(|_| true))))
}

/// `None` if the straggler runs the same code as the rest, as when its GPU is slow.
fn behind_straggler(ranks: &[Rank], pid: u32) -> Option<(Option<String>, Blame)> {
    let (own, others): (Vec<_>, Vec<_>) = ranks.iter().partition(|rank| rank.pid == pid);
    let straggler = own.first().filter(|_| !others.is_empty())?;
    let theirs = others.iter().flat_map(|rank| rank.functions());
    let theirs = theirs.map(|(function, share)| (function, -share / others.len() as f64));
    let excess = largest_first(straggler.functions().chain(theirs));
    let (&(odd, amount), &(common, _)) = (excess.first()?, excess.last()?);
    let stacks = straggler.stacks(|it| function(it) == odd && it.activity != Activity::GpuWait);
    if amount < MIN_EXCESS || stacks.is_empty() {
        return None;
    }
    let whole: f64 = stacks.iter().map(|(_, share)| share).sum();
    let all_excess: f64 = excess.iter().map(|(_, amount)| amount.max(0.0)).sum();
    let shares = stacks.into_iter().map(|(it, share)| (it, share / whole * amount / all_excess));
    let sentence = sentence([clause(&others, common), clause(&own, odd)]);
    Some((Some(sentence), blame::from_shares(shares)))
}
