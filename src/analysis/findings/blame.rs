//! Which lines of a job keep its GPU waiting. `docs/stacks.md` explains the rules.

use std::collections::HashMap;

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
        FindingKind::InputStarved | FindingKind::CpuStarved => {
            profile.of_helpers().unwrap_or_else(|| profile.of_job(is_host_work))
        }
        FindingKind::HostBound => profile.of_job(|it| it.is_running && is_host_work(it)),
        FindingKind::Stalls => profile.of_job(is_host_work),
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
    let mut stacks = largest_first(shares);
    let function = |stack: &'a Stack| (&stack.own_line().function, &stack.own_line().file);
    let functions = largest_first(stacks.iter().map(|&(stack, share)| (function(stack), share)));
    let place = |(name, share)| {
        let inside = || stacks.iter().filter(move |(stack, _)| function(stack) == name);
        let lines = largest_first(inside().map(|&(stack, share)| (stack.own_line().line, share)));
        let &(number, _) = lines.first()?;
        let &(stack, _) = inside().find(|(stack, _)| stack.own_line().line == number)?;
        Some(Place { stack: stack.clone(), share: rounded(share) })
    };
    let large = functions.into_iter().take_while(|&(_, share)| share >= MIN_PLACE_SHARE);
    let mut places: Vec<_> = large.take(MAX_PLACES).filter_map(place).collect();
    places.sort_by_key(|place| place.line().is_library);
    stacks.retain(|&(_, share)| share >= MIN_STACK_SHARE);
    let stacks = stacks.into_iter().take(MAX_STACKS);
    Blame { places, stacks: stacks.map(|(stack, share)| (stack.clone(), rounded(share))).collect() }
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

fn rounded(share: f64) -> f64 {
    (share.min(1.0) * 1e3).round() / 1e3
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

    /// The shares of the job's own threads.
    fn of_job(&self, counts: impl Fn(&Sample) -> bool) -> Vec<(&'a Stack, f64)> {
        let chosen = self.select(|sample| sample.role != Role::Worker && counts(sample));
        let total: f64 = chosen.iter().map(|&(_, time)| self.waiting(time)).sum();
        // Where the culprit could not be counted, a short line must not inherit its share.
        let share = |time: Time| {
            (self.waiting(time) / total.max(f64::MIN_POSITIVE))
                .min(time.sampled / self.idle_seconds())
        };
        chosen.into_iter().map(|(stack, time)| (stack, share(time))).collect()
    }

    /// The shares of the workers or loader threads, if they are what the job waits for. All their
    /// time counts, since a batch that the GPU waits for was begun while it still worked.
    fn of_helpers(&self) -> Option<Vec<(&'a Stack, f64)>> {
        let is_work = |it: &Sample| matches!(it.activity, Activity::Host | Activity::Unknown);
        let candidates = [
            self.select(|it| it.role == Role::Worker && it.is_running),
            self.select(|it| it.role == Role::Worker),
            self.select(|it| it.role == Role::OtherThread && is_work(it)),
        ];
        candidates.into_iter().find_map(|chosen| {
            let total: f64 = chosen.iter().map(|(_, time)| time.sampled).sum();
            let shares = chosen.into_iter().map(|(stack, time)| (stack, time.sampled / total));
            (total >= BUSY_HELPERS * self.whole.sampled).then(|| shares.collect())
        })
    }
}
