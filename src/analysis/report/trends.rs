//! Every metric over a whole run, in a bounded number of points that keep their lows and peaks.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use strum::VariantArray;

use crate::analysis::accumulator::Accumulator;
use crate::analysis::verdict::Classifier;
use crate::model::{AgentFrame, AgentId, Frame, Reading, VerdictKind, seconds_of};

/// Past this, neighbours are joined.
const MAX_POINTS: usize = 1024;
/// Of its own length, a point may lie this far outside a time that it counts as part of.
const SLACK: f64 = 0.25;
const MAX_SLIVER_SECONDS: f64 = 0.5;

#[derive(Default)]
pub struct Trends {
    pub times: Vec<Range<SystemTime>>,
    /// How much of each point's time was recorded.
    seconds: Vec<f64>,
    /// The most that a point may cover, unless it is one frame.
    point_seconds: f64,
    pub agents: BTreeMap<AgentId, AgentTrends>,
}

pub struct AgentTrends {
    /// Its readings are in `metrics`.
    pub latest: AgentFrame,
    pub metrics: Vec<Trend>,
    /// At each point, the seconds in each kind.
    pub verdicts: Vec<[f32; VerdictKind::VARIANTS.len()]>,
    pub had_job: bool,
}

pub struct Trend {
    /// The latest with a value, or else the first.
    pub reading: Reading,
    /// It ends with the last point that has the metric.
    pub points: Vec<Accumulator>,
}

impl Trends {
    pub fn push(&mut self, frame: &Frame, classifier: &Classifier) {
        let (mut times, seconds) = (frame.times(), frame.window.as_secs_f64());
        // A frame's window is as scheduled, and its time is not, so the two leave slivers.
        if let Some(last) =
            self.times.last().filter(|it| seconds_of(&(it.end..times.start)) < MAX_SLIVER_SECONDS)
        {
            times = last.end..times.end.max(last.end);
        }
        let fits =
            |last: &Range<SystemTime>| seconds_of(&(last.start..times.end)) <= self.point_seconds;
        if !self.times.last().is_some_and(fits) {
            while self.times.len() >= MAX_POINTS {
                self.coarsen();
            }
            self.times.push(times.clone());
            self.seconds.push(0.0);
        }
        let point = self.times.len() - 1;
        self.times[point].end = times.end;
        self.seconds[point] += seconds;
        for agent in &frame.agents {
            let trends = self.agents.entry(agent.id()).or_insert_with(|| AgentTrends::new(agent));
            trends.push(agent, classifier.kind_without_hold(agent), point, seconds);
        }
    }

    fn coarsen(&mut self) {
        let shortest = self.times.iter().map(seconds_of).fold(f64::MAX, f64::min);
        // The extra tenth allows for jitter.
        self.point_seconds = (2.0 * self.point_seconds).max(2.1 * shortest).max(1e-3);
        let mut joined: Vec<Range<SystemTime>> = Vec::new();
        let mut new_index = |times: &Range<SystemTime>| {
            match joined
                .last_mut()
                .filter(|last| seconds_of(&(last.start..times.end)) <= self.point_seconds)
            {
                Some(last) => last.end = times.end,
                None => joined.push(times.clone()),
            }
            joined.len() - 1
        };
        let indices = Vec::from_iter(self.times.iter().map(&mut new_index));
        self.times = joined;
        regroup(&mut self.seconds, &indices, |sum, seconds| *sum += seconds);
        for agent in self.agents.values_mut() {
            regroup(&mut agent.verdicts, &indices, |sums, more| {
                sums.iter_mut().zip(more).for_each(|(sum, seconds)| *sum += seconds);
            });
            for trend in &mut agent.metrics {
                regroup(&mut trend.points, &indices, Accumulator::absorb);
            }
        }
    }

    pub fn all(&self) -> Range<usize> {
        0..self.times.len()
    }

    /// The points that lie within `times`.
    pub fn within(&self, times: &Range<SystemTime>) -> Range<usize> {
        let sticks_out =
            |point: &Range<SystemTime>, part| seconds_of(&part) > SLACK * seconds_of(point);
        let start = self.times.partition_point(|it| sticks_out(it, it.start..times.start));
        let end = self.times.partition_point(|it| !sticks_out(it, times.end..it.end));
        start..end.max(start)
    }

    /// The time that was recorded in them.
    pub fn seconds(&self, points: Range<usize>) -> f64 {
        self.seconds[points].iter().sum::<f64>().abs()
    }
}

/// Moves each item to the index that `indices` gives for it, which never falls.
fn regroup<T>(items: &mut Vec<T>, indices: &[usize], absorb: impl Fn(&mut T, &T)) {
    for (item, &index) in std::mem::take(items).into_iter().zip(indices) {
        match items.get_mut(index) {
            Some(earlier) => absorb(earlier, &item),
            None => items.push(item),
        }
    }
}

impl AgentTrends {
    fn new(agent: &AgentFrame) -> Self {
        let latest = AgentFrame::new(agent.agent.clone());
        Self { latest, metrics: Vec::new(), verdicts: Vec::new(), had_job: false }
    }

    fn push(
        &mut self,
        agent: &AgentFrame,
        verdict: Option<VerdictKind>,
        point: usize,
        seconds: f64,
    ) {
        self.latest.catalogues.clone_from(&agent.catalogues);
        self.latest.notes.clone_from(&agent.notes);
        self.had_job |= !agent.processes.list.is_empty() || !agent.allocations.is_empty();
        self.verdicts.resize(point + 1, Default::default());
        if let Some(kind) = verdict {
            self.verdicts[point][kind as usize] += seconds as f32;
        }
        // Readings come in the same order each time, so the next trend is usually the right one.
        let mut next = 0;
        for reading in &agent.readings {
            let index = self.index_of(reading, next);
            let trend = &mut self.metrics[index];
            trend.points.resize(point + 1, Accumulator::default());
            trend.points[point].add_reading(reading, seconds);
            if let Ok(value) = reading.value {
                let latest = &mut trend.reading;
                (latest.value, latest.limit, latest.coverage) =
                    (Ok(value), reading.limit, reading.coverage);
            }
            next = index + 1;
        }
    }

    fn index_of(&mut self, reading: &Reading, guess: usize) -> usize {
        let is_match = |trend: &Trend| {
            let metric = &trend.reading.metric;
            Arc::ptr_eq(metric, &reading.metric) || metric.name == reading.metric.name
        };
        if self.metrics.get(guess).is_some_and(is_match) {
            return guess;
        }
        self.metrics.iter().position(is_match).unwrap_or_else(|| {
            let reading = Reading { instances: Vec::new(), ..reading.clone() };
            self.metrics.push(Trend { reading, points: Vec::new() });
            self.metrics.len() - 1
        })
    }

    pub fn trend(&self, name: &str) -> Option<&Trend> {
        self.metrics.iter().find(|trend| trend.reading.metric.name == name)
    }
}

impl Trend {
    pub fn over(&self, points: Range<usize>) -> Accumulator {
        let mut all = Accumulator::default();
        self.points.iter().take(points.end).skip(points.start).for_each(|point| all.absorb(point));
        all
    }
}
