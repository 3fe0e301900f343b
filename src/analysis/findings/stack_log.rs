//! A job's recent stacks, each with how busy the GPU was meanwhile.

use std::collections::HashMap;
use std::ops::{AddAssign, Range};
use std::time::{Duration, SystemTime};

use super::observation::{Observation, Signal};
use crate::model::{Gap, GapKind, ProcessStacks, Rank, Sample};

const MIN_BUCKET: Duration = Duration::from_millis(250);
/// Past this, the shortest neighbours are joined, so that a run of any length fits.
const MAX_BUCKETS: usize = 256;
/// These are never joined, since a hang is judged by its last seconds.
const RECENT_BUCKETS: usize = 32;
/// Of more different stacks in one bucket, the rarest are dropped.
const MAX_STACKS: usize = 1000;

/// All in seconds.
#[derive(Debug, Clone, Copy, Default)]
pub struct Time {
    pub sampled: f64,
    /// How much of it the GPU was busy.
    pub busy: f64,
    /// How much of it the compute units were. Counters follow a single step, and sensors do not.
    pub units: f64,
}

impl AddAssign for Time {
    fn add_assign(&mut self, other: Self) {
        self.sampled += other.sampled;
        self.busy += other.busy;
        self.units += other.units;
    }
}

impl Time {
    pub fn idle_share(self) -> f64 {
        1.0 - self.busy / self.sampled
    }
}

pub type Samples = HashMap<Sample, Time>;

struct Bucket {
    pid: u32,
    times: Range<SystemTime>,
    samples: Samples,
}

impl Bucket {
    fn length(&self) -> Duration {
        self.times.end.duration_since(self.times.start).unwrap_or_default()
    }
}

#[derive(Default)]
pub struct StackLog {
    buckets: Vec<Bucket>,
    pub rank: Option<Rank>,
    gap: Option<Gap>,
}

impl StackLog {
    /// `stacks` are those of the job, in the time of `observation`.
    pub fn push(&mut self, stacks: &ProcessStacks, observation: &Observation, memory: Duration) {
        (self.rank, self.gap) = (stacks.rank, stacks.gap.clone());
        let end = observation.end;
        let start = Duration::try_from_secs_f64(observation.seconds)
            .ok()
            .and_then(|it| end.checked_sub(it));
        let has_room = |last: &Bucket| last.pid == stacks.pid && last.length() < MIN_BUCKET;
        if !self.buckets.last().is_some_and(has_room) {
            let is_too_old =
                |it: &Bucket| end.duration_since(it.times.end).is_ok_and(|age| age > memory);
            self.buckets.retain(|bucket| !is_too_old(bucket));
            self.make_room();
            let times = start.unwrap_or(end)..end;
            self.buckets.push(Bucket { pid: stacks.pid, times, samples: Samples::new() });
        }
        let Some(bucket) = self.buckets.last_mut() else { return };
        bucket.times.end = end;
        let busy = observation.busy() / 100.0;
        let units = observation.get(Signal::Units).map_or(f64::NAN, |units| units / 100.0);
        for &(ref sample, seconds) in stacks.samples.iter().filter(|(_, seconds)| *seconds > 0.0) {
            let time = Time { sampled: seconds, busy: seconds * busy, units: seconds * units };
            *bucket.samples.entry(sample.clone()).or_default() += time;
        }
    }

    fn make_room(&mut self) {
        if self.buckets.len() < MAX_BUCKETS {
            return;
        }
        let older = &self.buckets[..MAX_BUCKETS - RECENT_BUCKETS];
        let pairs = older.windows(2).enumerate().filter(|(_, pair)| pair[0].pid == pair[1].pid);
        let shortest = pairs.min_by_key(|(_, pair)| pair[0].length() + pair[1].length());
        let Some((index, _)) = shortest else { return drop(self.buckets.remove(0)) };
        let second = self.buckets.remove(index + 1);
        let first = &mut self.buckets[index];
        first.times.end = second.times.end;
        for (sample, time) in second.samples {
            *first.samples.entry(sample).or_default() += time;
        }
        if first.samples.len() > MAX_STACKS {
            let mut samples = Vec::from_iter(first.samples.drain());
            samples.sort_by(|a, b| b.1.sampled.total_cmp(&a.1.sampled));
            first.samples.extend(samples.into_iter().take(MAX_STACKS));
        }
    }

    /// Those of the buckets that lie wholly within `times`.
    pub fn samples(&self, pid: u32, times: &Range<SystemTime>) -> Samples {
        let is_within = |bucket: &&Bucket| {
            bucket.pid == pid && times.start <= bucket.times.start && bucket.times.end <= times.end
        };
        let mut sum = Samples::new();
        for (sample, &time) in self.buckets.iter().filter(is_within).flat_map(|it| &it.samples) {
            *sum.entry(sample.clone()).or_default() += time;
        }
        sum
    }

    /// That a job has ended or is new matters only if there is no sample of it.
    pub fn gap(&self) -> Option<Gap> {
        let has_samples = self.buckets.iter().any(|bucket| !bucket.samples.is_empty());
        self.gap.clone().filter(|gap| gap.kind == GapKind::Denied || !has_samples)
    }
}
