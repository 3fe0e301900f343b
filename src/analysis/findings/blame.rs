//! Which lines of a job keep its GPU waiting. `docs/stacks.md` explains the rules.

use std::collections::HashMap;

use super::rounded_share;
use super::stack_log::{Samples, Time};
use crate::model::{Activity, Blame, CodeLine, FindingKind, Place, Role, Sample, Stack};

/// With less of the GPU's idle time sampled, shares would be mostly chance.
const MIN_IDLE_SECONDS: f64 = 0.2;
/// A line must have been seen for this long before its timing proves anything.
const MIN_LINE_SECONDS: f64 = 0.1;
/// Of a line's time, this share must have been outside the GPU's work.
const MIN_PROVEN_SHARE: f64 = 0.4;
/// In cores. Threads that use this much are what the job waits for.
const BUSY_HELPERS: f64 = 0.5;
/// Shares of the GPU's idle time, and of all the time.
const MOST: f64 = 0.5;
const ALWAYS: f64 = 0.9;
const MIN_PLACE_SHARE: f64 = 0.05;
const MAX_PLACES: usize = 5;
const MIN_STACK_SHARE: f64 = 0.005;
const MAX_STACKS: usize = 40;

/// Empty for a finding that is not about time on the host.
pub fn of(kind: FindingKind, samples: &Samples) -> Blame {
    let profile = Profile::new(samples);
    if profile.idle_seconds() < MIN_IDLE_SECONDS {
        return Blame::default();
    }
    let is_host_work = |sample: &Sample| profile.is_host_work(sample);
    let shares = match kind {
        FindingKind::InputStarved => {
            profile.of_helpers(true).unwrap_or_else(|| profile.of_job(is_host_work))
        }
        FindingKind::CpuStarved => {
            let own = profile.of_job(|it| it.is_running && is_host_work(it));
            profile.of_helpers(false).filter(|_| sum(&own) < MOST).unwrap_or(own)
        }
        FindingKind::HostBound => profile.of_job(|it| it.is_running && is_host_work(it)),
        FindingKind::Stalls => profile.of_stalls(),
        // Launching is compiled code, and a GPU that waits for launches is not waited for.
        FindingKind::LaunchBound => {
            profile.of_job(|it| matches!(it.activity, Activity::Host | Activity::Unknown))
        }
        FindingKind::TransferBound => profile.of_job(|it| it.activity == Activity::Copy),
        _ => Vec::new(),
    };
    from_shares(shares)
}

/// Sums the shares for each stack, and for each function.
pub fn from_shares<'a>(shares: impl IntoIterator<Item = (&'a Stack, f64)>) -> Blame {
    let stacks = largest_first(shares);
    let function = |stack: &'a Stack| (&stack.own_line().function, &stack.own_line().file);
    let functions = largest_first(stacks.iter().map(|&(stack, share)| (function(stack), share)));
    let place = |(name, share)| {
        let inside = || stacks.iter().filter(move |(stack, _)| function(stack) == name);
        let lines = largest_first(inside().map(|&(stack, share)| (stack.own_line().line, share)));
        let &(number, _) = lines.first()?;
        let &(stack, _) = inside().find(|(stack, _)| stack.own_line().line == number)?;
        Some(Place { stack: stack.clone(), share: rounded_share(share) })
    };
    let large = functions.into_iter().take_while(|&(_, share)| share >= MIN_PLACE_SHARE);
    let mut places: Vec<_> = large.take(MAX_PLACES).filter_map(place).collect();
    places.sort_by_key(|place| place.line().is_library);
    // A rare stack loses its library calls, so that the user's lines keep their whole shares.
    let shortened = stacks.iter().enumerate().map(|(index, &(stack, share))| {
        let is_rare = share < MIN_STACK_SHARE || index >= MAX_STACKS / 2;
        (if is_rare { stack.up_to_own_line() } else { stack }, share)
    });
    let mut stacks = largest_first(shortened);
    stacks.retain(|&(_, share)| share >= MIN_STACK_SHARE);
    let stacks = stacks.into_iter().take(MAX_STACKS);
    Blame {
        places,
        stacks: stacks.map(|(stack, share)| (stack.clone(), rounded_share(share))).collect(),
    }
}

/// The sum for each key.
pub fn largest_first<K: Eq + std::hash::Hash>(
    amounts: impl IntoIterator<Item = (K, f64)>,
) -> Vec<(K, f64)> {
    let mut sums = HashMap::<K, f64>::new();
    for (key, amount) in amounts {
        *sums.entry(key).or_default() += amount;
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_by(|a, b| b.1.total_cmp(&a.1));
    sums
}

struct Profile<'a> {
    samples: &'a Samples,
    /// The main thread is in every round of samples, so its time is the whole.
    whole: Time,
    /// The GPU's busy time that no known wait accounts for.
    unexplained_work: f64,
    /// The time in each line whose activity is unknown.
    unknown: HashMap<&'a CodeLine, Time>,
}

impl<'a> Profile<'a> {
    fn new(samples: &'a Samples) -> Self {
        let mut whole = Time::default();
        let mut known_waits = 0.0;
        let mut unknown = HashMap::<_, Time>::new();
        for (sample, &time) in samples.iter().filter(|(sample, _)| sample.role != Role::Worker) {
            if sample.role == Role::MainThread {
                whole += time;
            }
            match sample.activity {
                Activity::GpuWait if sample.role == Role::MainThread => known_waits += time.sampled,
                Activity::Unknown => {
                    *unknown.entry(&**sample.stack.innermost()).or_default() += time
                }
                _ => {}
            }
        }
        Self { samples, whole, unexplained_work: (whole.busy - known_waits).max(0.0), unknown }
    }

    fn idle_seconds(&self) -> f64 {
        self.whole.sampled - self.whole.busy
    }

    /// The part of `time` in which the GPU was waiting.
    fn waiting(&self, time: Time) -> f64 {
        let by_counters = time.units * self.whole.busy / self.whole.units;
        (time.sampled - if by_counters.is_finite() { by_counters } else { time.busy }).max(0.0)
    }

    /// Compiled code might only be waiting for the GPU, so it counts once that is ruled out: it
    /// ran mostly while the GPU was idle, or for longer than the GPU was busy.
    fn is_host_work(&self, sample: &Sample) -> bool {
        if sample.activity != Activity::Unknown {
            return sample.activity == Activity::Host;
        }
        self.unknown.get(&**sample.stack.innermost()).is_some_and(|time| {
            let runs_when_idle = time.idle_share() >= (1.0 + self.whole.idle_share()) / 2.0;
            let outlasts_work =
                time.sampled - self.unexplained_work >= MIN_PROVEN_SHARE * time.sampled;
            time.sampled >= MIN_LINE_SECONDS && (runs_when_idle || outlasts_work)
        })
    }

    fn select(&self, is_chosen: impl Fn(&Sample) -> bool) -> Vec<(&'a Stack, Time)> {
        let chosen = self.samples.iter().filter(|(sample, _)| is_chosen(sample));
        chosen.map(|(sample, &time)| (&sample.stack, time)).collect()
    }

    /// The shares of the main thread, or if that explains little, of all the job's own threads.
    fn of_job(&self, counts: impl Fn(&Sample) -> bool) -> Vec<(&'a Stack, f64)> {
        let of = |roles: &[Role]| {
            let mut chosen =
                self.select(|it| roles.contains(&it.role) && counts(it) && !self.is_parked(it));
            let total: f64 = chosen.iter().map(|&(_, time)| self.waiting(time)).sum();
            chosen.retain(|_| total > 0.0);
            // Where the culprit could not be counted, a short line must not inherit its share.
            let share =
                |time: Time| (self.waiting(time) / total).min(time.sampled / self.idle_seconds());
            Vec::from_iter(chosen.into_iter().map(|(stack, time)| (stack, share(time))))
        };
        let of_main = of(&[Role::MainThread]);
        if sum(&of_main) >= MOST { of_main } else { of(&[Role::MainThread, Role::OtherThread]) }
    }

    /// It sleeps on one line whatever the GPU does, as while another thread runs the job.
    fn is_parked(&self, sample: &Sample) -> bool {
        !sample.is_running && self.samples[sample].sampled >= ALWAYS * self.whole.sampled
    }

    /// Sensors resolve a stall, so a line counts by how much more it runs in them than between them.
    fn of_stalls(&self) -> Vec<(&'a Stack, f64)> {
        let is_work = |it: &Sample| matches!(it.activity, Activity::Host | Activity::Unknown);
        let usual = self.whole.idle_share();
        let excess = |time: Time| time.sampled * (time.idle_share() - usual) / (1.0 - usual);
        let chosen = self.select(|it| it.role != Role::Worker && is_work(it)).into_iter();
        let stands_out = |&(_, time): &(_, Time)| excess(time) >= MIN_PROVEN_SHARE * time.sampled;
        let chosen =
            Vec::from_iter(chosen.filter(stands_out).map(|(stack, time)| (stack, excess(time))));
        let total = sum(&chosen).max(self.idle_seconds());
        chosen.into_iter().map(|(stack, seconds)| (stack, seconds / total)).collect()
    }

    /// The shares of the workers or loader threads, if they are what the job waits for. All their
    /// time counts, since a batch that the GPU waits for was begun while it still worked.
    fn of_helpers(&self, may_sleep: bool) -> Option<Vec<(&'a Stack, f64)>> {
        let is_work = |it: &Sample| matches!(it.activity, Activity::Host | Activity::Unknown);
        // A library has handed it a task. A sleeper that the user started may be a mere heartbeat.
        let has_task = |it: &Sample| it.stack.lines().last().is_some_and(|line| line.is_library);
        let candidates = [
            self.select(|it| it.role == Role::Worker && it.is_running),
            self.select(|it| {
                it.role == Role::Worker && (it.is_running || (may_sleep && has_task(it)))
            }),
            self.select(|it| it.role == Role::OtherThread && is_work(it)),
        ];
        candidates.into_iter().find_map(|chosen| {
            let total: f64 = chosen.iter().map(|(_, time)| time.sampled).sum();
            let shares = chosen.into_iter().map(|(stack, time)| (stack, time.sampled / total));
            (total >= BUSY_HELPERS * self.whole.sampled).then(|| shares.collect())
        })
    }
}

fn sum(shares: &[(&Stack, f64)]) -> f64 {
    shares.iter().map(|(_, share)| share).sum()
}
