//! Past values of one metric, ready to be drawn.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::{History, push_bounded};
use crate::model::{GapKind, Metric, Reading};

/// Single precision halves the memory, and no chart can show more.
pub type Point = Result<f32, GapKind>;

/// A point in four bytes: a gap is a NaN that holds its kind.
#[derive(Clone, Copy)]
struct Packed(u32);

impl Packed {
    const GAP: u32 = 0x7fc0_0000;

    fn new(point: Point) -> Self {
        match point.and_then(|value| if value.is_nan() { Err(GapKind::Error) } else { Ok(value) }) {
            Ok(value) => Self(value.to_bits()),
            Err(kind) => Self(Self::GAP | kind as u32),
        }
    }

    fn get(self) -> Point {
        GapKind::ALL
            .get((self.0 ^ Self::GAP) as usize)
            .map_or(Ok(f32::from_bits(self.0)), |&kind| Err(kind))
    }
}

#[derive(Clone)]
pub struct Series {
    metric: Arc<Metric>,
    points: VecDeque<Packed>,
    /// The number of the frame that its last point belongs to.
    last_seen: u64,
}

/// The series of one subject.
#[derive(Clone, Default)]
pub struct Bundle(Vec<Series>);

impl Bundle {
    pub fn push(&mut self, readings: &[Reading], now: u64, capacity: usize) {
        // Readings come in the same order each time, so the next series is usually the one.
        let mut expected = 0;
        for reading in readings {
            let is_it = |series: &Series| {
                Arc::ptr_eq(&series.metric, &reading.metric)
                    || series.metric.name == reading.metric.name
            };
            let found = self.0.get(expected).is_some_and(is_it).then_some(expected);
            let at = match found.or_else(|| self.0.iter().position(is_it)) {
                Some(at) => at,
                // A series begins with its first value, so that a missing sensor costs nothing.
                None if reading.value.is_err() => continue,
                None => {
                    self.0.push(Series {
                        metric: reading.metric.clone(),
                        points: VecDeque::new(),
                        last_seen: now - 1,
                    });
                    self.0.len() - 1
                }
            };
            let (series, point) = (
                &mut self.0[at],
                reading.value.as_ref().map(|&value| value as f32).map_err(|gap| gap.kind),
            );
            for frame in std::mem::replace(&mut series.last_seen, now) + 1..=now {
                let point = if frame == now { point } else { Err(GapKind::NotScheduled) };
                push_bounded(&mut series.points, Packed::new(point), capacity);
            }
            expected = at + 1;
        }
    }

    /// Forgets the series that ended by `frame`, and returns whether any is left.
    pub fn outlives(&mut self, frame: u64) -> bool {
        self.0.retain(|series| series.last_seen > frame);
        !self.0.is_empty()
    }

    pub fn series(&self, metric: &str) -> Option<&Series> {
        self.0.iter().find(|series| series.metric.name == metric)
    }
}

pub struct Summary {
    pub mean: f64,
    pub max: f64,
}

/// A series, up to some frame. Its ages count from there.
#[derive(Clone, Copy)]
pub struct Trace<'h> {
    history: &'h History,
    series: &'h Series,
    end: usize,
}

impl<'h> Trace<'h> {
    pub(super) fn new(history: &'h History, series: &'h Series) -> Self {
        Self { history, series, end: history.cursor() }
    }

    /// The same series up to `age` frames before the latest.
    pub fn ending_at(self, age: usize) -> Self {
        Self { end: age, ..self }
    }

    /// `None` before the series began.
    pub fn at(self, age: usize) -> Option<Point> {
        let (points, absent) =
            (&self.series.points, self.history.frames_seen - self.series.last_seen);
        let age = Some(age + self.end).filter(|&age| age < self.history.frames_held())?;
        let Some(back) = age.checked_sub(absent as usize) else {
            return Some(Err(GapKind::NotScheduled));
        };
        Some(points.get(points.len().checked_sub(back + 1)?)?.get())
    }

    /// Over the last `frames`, with each value weighted by its window.
    pub fn summary(self, frames: usize) -> Option<Summary> {
        let points =
            (0..frames).map_while(|age| self.at(age)).zip(self.history.windows().skip(self.end));
        let (mut sum, mut weight, mut max) = (0.0, 0.0, f64::MIN);
        for (value, window) in
            points.filter_map(|(point, window)| Some((f64::from(point.ok()?), window)))
        {
            let seconds = window.as_secs_f64().max(1e-6);
            (sum, weight, max) = (sum + value * seconds, weight + seconds, max.max(value));
        }
        (weight > 0.0).then(|| Summary { mean: sum / weight, max })
    }

    /// `count` means of `stride` frames each, oldest first; `None` before the series began.
    /// A frame stays in one bucket as time passes, so that the picture scrolls without shimmering.
    pub fn buckets(self, count: usize, stride: usize) -> Vec<Option<Point>> {
        let newest = self.history.frames_seen.saturating_sub(self.end as u64);
        let unfilled = (stride - (newest % stride as u64) as usize) % stride;
        let ages =
            |back: usize| (back * stride).saturating_sub(unfilled)..(back + 1) * stride - unfilled;
        (0..count).rev().map(|back| self.mean(ages(back))).collect()
    }

    fn mean(self, ages: Range<usize>) -> Option<Point> {
        let newest = self.at(ages.start)?;
        let values = ages.map_while(|age| self.at(age)).flatten();
        let (sum, count) =
            values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
        Some(if count > 0.0 { Ok(sum / count) } else { newest })
    }
}
