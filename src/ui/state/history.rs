//! The newest frame, and a bounded ring of past values for each metric.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use crate::model::{AgentId, Frame, GapKind};

/// Single precision halves the memory, and no chart can show more.
pub type Point = Result<f32, GapKind>;

#[derive(Clone)]
pub struct History {
    capacity: usize,
    pub latest: Option<Arc<Frame>>,
    /// The window of each frame held, oldest first.
    windows: VecDeque<Duration>,
    frames_seen: u64,
    series: HashMap<AgentId, HashMap<String, Series>>,
}

/// Its last point belongs to the latest frame.
#[derive(Clone, Default)]
pub struct Series {
    points: VecDeque<Point>,
    /// The number of the last frame that had this metric.
    last_seen: u64,
}

pub struct Summary {
    pub mean: f64,
    pub max: f64,
}

impl History {
    pub fn new(capacity: usize) -> Self {
        Self {
            capacity,
            latest: None,
            windows: VecDeque::new(),
            frames_seen: 0,
            series: HashMap::new(),
        }
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn frames_held(&self) -> usize {
        self.windows.len()
    }

    pub fn push(&mut self, frame: Frame) {
        self.frames_seen += 1;
        let (now, capacity) = (self.frames_seen, self.capacity);
        push_bounded(&mut self.windows, frame.window, capacity);
        for agent in &frame.agents {
            let of_agent = self.series.entry(agent.id()).or_default();
            for reading in &agent.readings {
                let point =
                    reading.value.as_ref().map(|&value| value as f32).map_err(|gap| gap.kind);
                let series = match of_agent.get_mut(&reading.metric.name) {
                    Some(series) => series,
                    // A series begins with its first value, so that a missing sensor costs nothing.
                    None if point.is_err() => continue,
                    None => of_agent.entry(reading.metric.name.clone()).or_default(),
                };
                series.last_seen = now;
                push_bounded(&mut series.points, point, capacity);
            }
        }
        for of_agent in self.series.values_mut() {
            of_agent.retain(|_, series| {
                if series.last_seen < now {
                    push_bounded(&mut series.points, Err(GapKind::NotScheduled), capacity);
                }
                now - series.last_seen < capacity as u64
            });
        }
        self.latest = Some(Arc::new(frame));
    }

    pub fn series(&self, agent: AgentId, metric: &str) -> Option<&Series> {
        self.series.get(&agent)?.get(metric)
    }

    /// How far back the oldest of `frames` lies, taking `interval` for those yet to come.
    pub fn age(&self, frames: usize, interval: Duration) -> Duration {
        let held = self.windows.iter().rev().take(frames).filter(|window| !window.is_zero());
        held.clone().sum::<Duration>() + interval * (frames - held.count()) as u32
    }

    /// Over the last `frames`, with each value weighted by its window.
    pub fn summary(&self, series: &Series, frames: usize) -> Option<Summary> {
        let points = series.points.iter().rev().zip(self.windows.iter().rev()).take(frames);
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
    pub fn buckets(&self, series: &Series, count: usize, stride: usize) -> Vec<Option<Point>> {
        let unfilled = (stride - (self.frames_seen % stride as u64) as usize) % stride;
        let ages =
            |back: usize| (back * stride).saturating_sub(unfilled)..(back + 1) * stride - unfilled;
        (0..count).rev().map(|back| series.mean(ages(back))).collect()
    }
}

impl Series {
    /// The point `age` frames before the latest.
    pub fn at(&self, age: usize) -> Option<Point> {
        self.points.get(self.points.len().checked_sub(age + 1)?).copied()
    }

    fn mean(&self, ages: std::ops::Range<usize>) -> Option<Point> {
        let newest = self.at(ages.start)?;
        let values = ages.map_while(|age| self.at(age)).flatten();
        let (sum, count) =
            values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
        Some(if count > 0.0 { Ok(sum / count) } else { newest })
    }
}

fn push_bounded<T>(ring: &mut VecDeque<T>, item: T, capacity: usize) {
    if ring.len() == capacity {
        ring.pop_front();
    }
    ring.push_back(item);
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;
    use crate::model::{Agent, AgentFrame, Identity, Metric, Origin, Reading, Unit};

    /// A frame in which the CPU has the metric `m`, if a value is given.
    fn push(history: &mut History, seconds: u64, value: Option<Result<f64, GapKind>>) {
        let metric = Arc::new(Metric::new("m", Unit::Count, "", "", Origin::Sensor));
        let mut cpu =
            AgentFrame::new(Arc::new(Agent { id: AgentId::Cpu, identity: Identity::default() }));
        cpu.readings.extend(value.map(|value| Reading::new(&metric, value.map_err(Into::into))));
        history.push(Frame::new(
            SystemTime::UNIX_EPOCH,
            Duration::from_secs(seconds),
            "".into(),
            vec![cpu],
        ));
    }

    #[test]
    fn the_ring_is_bounded_and_forgets_a_metric_that_has_left() {
        let mut history = History::new(4);
        (0..100).for_each(|n| push(&mut history, 1, Some(Ok(n.into()))));
        push(&mut history, 1, None);
        let points = history.buckets(history.series(AgentId::Cpu, "m").unwrap(), 5, 1);
        let expected = [Ok(97.0), Ok(98.0), Ok(99.0), Err(GapKind::NotScheduled)].map(Some);
        assert_eq!((points[0], &points[1..]), (None, &expected[..]));
        (0..3).for_each(|_| push(&mut history, 1, None));
        assert!(history.series(AgentId::Cpu, "m").is_none());
    }

    #[test]
    fn the_mean_weighs_by_time_and_passes_over_gaps() {
        let mut history = History::new(30);
        for (seconds, value) in [(1, Ok(10.0)), (5, Err(GapKind::Stale)), (3, Ok(50.0))] {
            push(&mut history, seconds, Some(value));
        }
        let series = history.series(AgentId::Cpu, "m").unwrap();
        let summary = history.summary(series, 30).unwrap();
        assert_eq!((summary.mean, summary.max), (40.0, 50.0));
        assert_eq!(history.buckets(series, 2, 2), [Some(Ok(10.0)), Some(Ok(50.0))]);
    }
}
