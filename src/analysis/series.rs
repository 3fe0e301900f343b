//! The recent values of every metric, ready to be drawn. An age counts frames before the latest.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use strum::VariantArray;

use super::accumulator::Accumulator;
use crate::model::{AgentId, Frame, GapKind, Metric, Reading};

/// Over all processes. Where they have more series, each is shorter.
const MAX_PROCESS_POINTS: usize = 2_000_000;
/// Of more processes that have ended, the earliest lose their series.
const MAX_ENDED_PROCESSES: usize = 256;

/// Single precision halves the memory, and no chart can show more.
pub type Point = Result<f32, GapKind>;

/// An agent, or with a pid one process on it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct SeriesOwner(pub AgentId, pub Option<u32>);

impl From<AgentId> for SeriesOwner {
    fn from(agent: AgentId) -> Self {
        Self(agent, None)
    }
}

#[derive(Clone)]
pub struct SeriesStore {
    capacity: usize,
    /// The time and window of each frame held, oldest first.
    times: VecDeque<(SystemTime, Duration)>,
    frames_seen: u64,
    series: BTreeMap<SeriesOwner, Vec<Series>>,
}

#[derive(Clone)]
struct Series {
    metric: Arc<Metric>,
    points: VecDeque<PackedPoint>,
    /// The number of the frame that its last point belongs to.
    last_frame: u64,
}

/// A point in four bytes: a gap is a NaN that holds its kind.
#[derive(Clone, Copy)]
struct PackedPoint(u32);

impl PackedPoint {
    const NAN: u32 = 0x7fc0_0000;

    fn new(point: Point) -> Self {
        match point {
            Ok(value) if value.is_nan() => Self::new(Err(GapKind::Error)),
            Ok(value) => Self(value.to_bits()),
            Err(kind) => Self(Self::NAN | kind as u32),
        }
    }

    fn get(self) -> Point {
        match GapKind::VARIANTS.get((self.0 ^ Self::NAN) as usize) {
            Some(&kind) => Err(kind),
            None => Ok(f32::from_bits(self.0)),
        }
    }
}

impl SeriesStore {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, times: VecDeque::new(), frames_seen: 0, series: BTreeMap::new() }
    }

    pub fn frames_held(&self) -> usize {
        self.times.len()
    }

    pub fn push(&mut self, frame: &Frame) {
        self.frames_seen += 1;
        push_bounded(&mut self.times, (frame.time, frame.window), self.capacity);
        let processes = frame.agents.iter().flat_map(|agent| &agent.processes.list);
        let process_series: usize = processes.map(|process| process.readings.len()).sum();
        let of_process = (MAX_PROCESS_POINTS / process_series.max(1)).min(self.capacity).max(1);
        for agent in &frame.agents {
            self.push_readings(agent.id().into(), &agent.readings, self.capacity);
            for process in &agent.processes.list {
                self.push_readings(
                    SeriesOwner(agent.id(), Some(process.info.pid)),
                    &process.readings,
                    of_process,
                );
            }
        }
        let expired = self.frames_seen.saturating_sub(self.capacity as u64);
        self.series.retain(|_, list| {
            list.retain(|series| series.last_frame > expired);
            !list.is_empty()
        });
        self.forget_ended_processes();
    }

    fn forget_ended_processes(&mut self) {
        let processes = self.series.iter().filter(|(SeriesOwner(_, pid), _)| pid.is_some());
        let last_frames = processes
            .filter_map(|(&owner, list)| Some((list.iter().map(|it| it.last_frame).max()?, owner)));
        let mut ended = Vec::from_iter(last_frames.filter(|&(last, _)| last < self.frames_seen));
        ended.sort_unstable();
        for (_, owner) in ended.iter().rev().skip(MAX_ENDED_PROCESSES) {
            self.series.remove(owner);
        }
    }

    fn push_readings(&mut self, owner: SeriesOwner, readings: &[Reading], capacity: usize) {
        let now = self.frames_seen;
        let list = self.series.entry(owner).or_default();
        // Readings come in the same order each time, so the next series is usually the right one.
        let mut next = 0;
        for reading in readings {
            let metric = &reading.metric;
            let is_match = |series: &Series| {
                Arc::ptr_eq(&series.metric, metric) || series.metric.name == metric.name
            };
            let found = if list.get(next).is_some_and(is_match) {
                Some(next)
            } else {
                list.iter().position(is_match)
            };
            let index = match found {
                Some(index) => index,
                // A series begins with its first value, so that a missing sensor costs nothing.
                None if reading.value.is_err() => continue,
                None => {
                    list.push(Series {
                        metric: metric.clone(),
                        points: VecDeque::new(),
                        last_frame: now - 1,
                    });
                    list.len() - 1
                }
            };
            let series = &mut list[index];
            let point = reading.value.as_ref().map(|&value| value as f32).map_err(|gap| gap.kind);
            for frame in series.last_frame + 1..=now {
                let point = if frame == now { point } else { Err(GapKind::NotScheduled) };
                push_bounded(&mut series.points, PackedPoint::new(point), capacity);
            }
            series.last_frame = now;
            next = index + 1;
        }
    }

    /// Up to the latest frame.
    pub fn get(&self, owner: SeriesOwner, metric: &str) -> Option<SeriesView<'_>> {
        let series = self.series.get(&owner)?.iter().find(|series| series.metric.name == metric)?;
        Some(SeriesView { store: self, series, end: 0 })
    }

    pub fn time_at(&self, age: usize) -> Option<SystemTime> {
        self.times.iter().rev().nth(age).map(|&(time, _)| time)
    }

    /// The age of the frame that `time` falls in. `None` if that is no longer held.
    pub fn age_at(&self, time: SystemTime) -> Option<usize> {
        let &(oldest, window) = self.times.front()?;
        let earlier = self.times.partition_point(|&(own, _)| own < time);
        let is_held = oldest.duration_since(time).unwrap_or_default() <= window;
        is_held.then(|| self.times.len().saturating_sub(earlier + 1))
    }

    /// The time that the last `frames` span, taking `interval` for each that is yet to come.
    pub fn duration(&self, frames: usize, interval: Duration) -> Duration {
        let held = self.windows().take(frames).filter(|window| !window.is_zero());
        held.clone().sum::<Duration>() + interval * (frames - held.count()) as u32
    }

    /// Newest first.
    fn windows(&self) -> impl Iterator<Item = Duration> + Clone {
        self.times.iter().rev().map(|&(_, window)| window)
    }
}

fn push_bounded<T>(ring: &mut VecDeque<T>, item: T, capacity: usize) {
    while ring.len() >= capacity.max(1) {
        ring.pop_front();
    }
    ring.push_back(item);
}

pub struct Summary {
    pub mean: f64,
    pub max: f64,
}

/// One series up to some frame. Its ages count from there.
#[derive(Clone, Copy)]
pub struct SeriesView<'s> {
    store: &'s SeriesStore,
    series: &'s Series,
    end: usize,
}

impl SeriesView<'_> {
    /// The same series up to `age` frames before the store's latest.
    pub fn ending_at(self, age: usize) -> Self {
        Self { end: age, ..self }
    }

    /// `None` before the series began.
    pub fn at(self, age: usize) -> Option<Point> {
        let age = age + self.end;
        if age >= self.store.frames_held() {
            return None;
        }
        let missed = self.store.frames_seen - self.series.last_frame;
        match age.checked_sub(missed as usize) {
            Some(back) => self.series.points.iter().rev().nth(back).map(|point| point.get()),
            None => Some(Err(GapKind::NotScheduled)),
        }
    }

    /// Over the last `frames`, with each value weighted by its window.
    pub fn summary(self, frames: usize) -> Option<Summary> {
        let points = (0..frames).map_while(|age| self.at(age));
        let mut values = Accumulator::default();
        for (point, window) in points.zip(self.store.windows().skip(self.end)) {
            // The first frame has no window, and may be the only one.
            values.add(point.ok().map(f64::from), window.as_secs_f64().max(1e-6));
        }
        Some(Summary { mean: values.mean()?, max: values.max()? })
    }

    /// `count` means of `stride` frames each, oldest first; `None` before the series began.
    /// A frame stays in one bucket as time passes, so that a chart scrolls without flickering.
    pub fn buckets(self, count: usize, stride: usize) -> Vec<Option<Point>> {
        let newest = self.store.frames_seen.saturating_sub(self.end as u64);
        let unfilled = (stride - (newest % stride as u64) as usize) % stride;
        let ages =
            |back: usize| (back * stride).saturating_sub(unfilled)..(back + 1) * stride - unfilled;
        (0..count).rev().map(|back| self.mean(ages(back))).collect()
    }

    fn mean(self, ages: Range<usize>) -> Option<Point> {
        let newest = self.at(ages.start)?;
        let mut values = Accumulator::default();
        for point in ages.map_while(|age| self.at(age)) {
            values.add(point.ok().map(f64::from), 1.0);
        }
        Some(values.mean().map_or(newest, |mean| Ok(mean as f32)))
    }
}
