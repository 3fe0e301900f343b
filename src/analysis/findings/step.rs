//! Finds the period of a job's work, by autocorrelation.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, SystemTime};

use super::span::quantile;
use crate::model::{AgentFrame, Frame, Unit, portable};

const METRICS: [&str; 4] =
    [portable::CU_BUSY, portable::GPU_BUSY, portable::KERNEL_LAUNCHES, portable::L2_BUSY];
const MAX_FRAMES: usize = 2000;
/// Steps that are shorter than a frame show as a slow and faint beat. These three keep that out.
const MIN_FRAMES_PER_STEP: usize = 4;
const MIN_NEIGHBOUR_CORRELATION: f64 = -0.1;
const MIN_RELATIVE_SWING: f64 = 0.3;
/// In points, for a percentage from a sensor.
const MIN_SWING: f64 = 15.0;
const SENSOR_REFRESH_SECONDS: f64 = 0.1;
const MIN_STEPS: usize = 3;
const MIN_CORRELATION: f64 = 0.7;
/// Every multiple of the period has a peak. The first that is nearly the highest is the period.
const NEARLY_HIGHEST: f64 = 0.85;

#[derive(Default)]
pub struct StepFinder {
    frames: VecDeque<Sample>,
    is_sensor: [bool; METRICS.len()],
}

struct Sample {
    time: SystemTime,
    window: Duration,
    values: [Option<f32>; METRICS.len()],
}

impl StepFinder {
    pub fn push(&mut self, frame: &Frame, agent: &AgentFrame, max_age: Duration) {
        let values = std::array::from_fn(|index| {
            let reading = agent.reading(METRICS[index])?;
            self.is_sensor[index] =
                reading.metric.is_sensor() && reading.metric.unit == Unit::Percent;
            // A sample of one moment can show any beat at full strength.
            let is_mean = reading.is_window_mean || METRICS[index] != portable::GPU_BUSY;
            reading.measured().filter(|_| is_mean).map(|value| value as f32)
        });
        self.frames.push_back(Sample { time: frame.time, window: frame.window, values });
        let is_old =
            |it: &Sample| frame.time.duration_since(it.time).is_ok_and(|age| age > max_age);
        while self.frames.len() > MAX_FRAMES || self.frames.front().is_some_and(is_old) {
            self.frames.pop_front();
        }
    }

    pub fn seconds(&self, within: &Range<SystemTime>) -> Option<f64> {
        let frames: Vec<_> = self.frames.iter().filter(|it| within.contains(&it.time)).collect();
        let interval = quantile(frames.iter().map(|it| it.window.as_secs_f64()), 0.5)?;
        let period_in = |index: usize| {
            let mut series = Vec::new();
            for frame in &frames {
                // A frame that came late stands for several, and says nothing of any.
                let count =
                    (frame.window.as_secs_f64() / interval).round().clamp(1.0, 100.0) as usize;
                let value = frame.values[index].filter(|_| count == 1).map(f64::from);
                series.extend(std::iter::repeat_n(value, count));
            }
            if self.is_sensor[index] {
                period_of_sensor(&series, interval)
            } else {
                period(&series, 0.0).map(|frames| frames * interval)
            }
        };
        // A metric may show only a multiple of the period, so the shortest is the true one.
        let shortest = |of_sensors: bool| {
            let metrics = (0..METRICS.len()).filter(|&index| self.is_sensor[index] == of_sensors);
            metrics.filter_map(period_in).min_by(f64::total_cmp)
        };
        // Counters resolve more than sensors do.
        shortest(false).or_else(|| shortest(true))
    }
}

/// In seconds. A sensor holds its value between refreshes, so in shorter frames its period would
/// read as a whole number of refreshes.
fn period_of_sensor(series: &[Option<f64>], interval: f64) -> Option<f64> {
    let joined = (SENSOR_REFRESH_SECONDS / interval).round().max(1.0);
    let mean = |frames: &[Option<f64>]| {
        let count = frames.iter().flatten().count();
        (count > 0).then(|| frames.iter().flatten().sum::<f64>() / count as f64)
    };
    let means = Vec::from_iter(series.chunks_exact(joined as usize).map(mean));
    period(&means, MIN_SWING).map(|period| period * joined * interval)
}

/// In samples, with a fraction.
fn period(series: &[Option<f64>], min_swing: f64) -> Option<f64> {
    let count = series.iter().flatten().count();
    let mean = series.iter().flatten().sum::<f64>() / count as f64;
    let centred: Vec<_> = series.iter().map(|value| value.map_or(0.0, |it| it - mean)).collect();
    let variance = centred.iter().map(|it| it * it).sum::<f64>() / count as f64;
    let swings = variance.sqrt() > min_swing.max(MIN_RELATIVE_SWING * mean);
    if !swings || count < series.len() * 3 / 4 {
        return None;
    }
    let energy = variance * count as f64 / series.len() as f64;
    let correlation = |lag: usize| {
        let products = centred.iter().zip(&centred[lag..]).map(|(a, b)| a * b);
        products.sum::<f64>() / (series.len() - lag) as f64 / energy
    };
    let by_lag: Vec<_> =
        (0..(series.len() / MIN_STEPS + 2).min(series.len())).map(correlation).collect();
    let peaks: Vec<_> =
        by_lag.windows(3).enumerate().filter_map(|(at, it)| peak(at + 1, it)).collect();
    let highest = peaks.iter().map(|&(_, height)| height).reduce(f64::max)?;
    let &(first, height) = peaks.iter().find(|&&(_, height)| height >= NEARLY_HIGHEST * highest)?;
    let alternates = by_lag[1] < MIN_NEIGHBOUR_CORRELATION;
    if height < MIN_CORRELATION || first < MIN_FRAMES_PER_STEP as f64 || alternates {
        return None;
    }
    // Each later multiple gives the period more exactly.
    let mut period = first;
    for &(lag, _) in peaks.iter().filter(|&&(_, height)| height >= MIN_CORRELATION) {
        let multiple = (lag / period).round();
        if multiple >= 1.0 && (lag - multiple * period).abs() < 1.0 {
            period = lag / multiple;
        }
    }
    Some(period)
}

/// The top of the parabola through three correlations, if the middle one, at `lag`, is the highest.
fn peak(lag: usize, three: &[f64]) -> Option<(f64, f64)> {
    let &[before, middle, after] = three else { return None };
    (middle > before && middle >= after).then(|| {
        let offset = (before - after) / (2.0 * (before - 2.0 * middle + after));
        (lag as f64 + offset, middle - (before - after) * offset / 4.0)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The mean in each frame of a job that is busy for 30% of every `step` frames.
    fn stepping(step: f64) -> Vec<Option<f64>> {
        let worked =
            |time: f64| step * (0.3 * (time / step).floor() + (time / step).fract().min(0.3));
        (0..400).map(f64::from).map(|at| Some(100.0 * (worked(at + 1.0) - worked(at)))).collect()
    }

    #[test]
    fn a_period_is_found_to_a_fraction_of_a_frame() {
        for step in [4.6, 6.3, 25.17, 101.5] {
            let found = period(&stepping(step), MIN_SWING).unwrap();
            assert!((found / step - 1.0).abs() < 0.005, "{found} for {step}");
        }
    }

    #[test]
    fn a_sensor_that_holds_its_value_for_ten_frames_gives_the_period_all_the_same() {
        for refreshes in [4.6, 5.5, 6.7, 7.45, 9.6] {
            // The refreshes come every 104 ms, and so drift against the frames.
            let sensor = stepping(refreshes);
            let held = Vec::from_iter((0..1000).map(|frame| sensor[frame * 10 / 104]));
            let found = period_of_sensor(&held, 0.01).unwrap();
            assert!((found / refreshes / 0.104 - 1.0).abs() < 0.02, "{found} for {refreshes}");
        }
    }

    #[test]
    fn steps_that_are_too_short_to_see_give_no_false_period() {
        for hundredths in 10..390 {
            let step = f64::from(hundredths) / 100.0;
            assert_eq!(period(&stepping(step), MIN_SWING), None, "{step}");
        }
        assert_eq!(period(&[Some(50.0); 100], 0.0), None);
    }
}
