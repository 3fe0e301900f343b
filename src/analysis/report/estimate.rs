//! The mean of samples that are correlated, with its 95% interval, by the method of batch means.

use std::ops::Range;

use super::trends::Trend;
use crate::model::Unit;
use crate::model::report::Estimate;

const MAX_BATCHES: usize = 10;
/// Student's t at 97.5%, for 5 to 10 batches. Fewer give no interval.
const T_FACTORS: [f64; 6] = [2.776, 2.571, 2.447, 2.365, 2.306, 2.262];
const MIN_BATCHES: usize = MAX_BATCHES + 1 - T_FACTORS.len();
/// A drift makes neighbouring batches nearly equal, and would widen the interval without end.
const MAX_CORRELATION: f64 = 0.9;

pub fn of_mean(trend: &Trend, mut points: Range<usize>) -> Option<Estimate> {
    // Power rises for a second or two after the load does, which would pass for noise.
    if trend.reading.metric.unit == Unit::Watts {
        points.start += points.len() / MAX_BATCHES;
    }
    let value = trend.over(points.clone()).mean()?;
    let count = points.len().min(MAX_BATCHES);
    let edge = |batch| points.start + batch * points.len() / count;
    let means = (0..count).filter_map(|batch| trend.over(edge(batch)..edge(batch + 1)).mean());
    Some(Estimate { value, margin: margin(&Vec::from_iter(means)) })
}

fn margin(means: &[f64]) -> Option<f64> {
    let t = T_FACTORS.get(means.len().checked_sub(MIN_BATCHES)?)?;
    let count = means.len() as f64;
    let mean = means.iter().sum::<f64>() / count;
    let squares: f64 = means.iter().map(|it| (it - mean).powi(2)).sum();
    if squares == 0.0 {
        return Some(0.0);
    }
    // Where even batches are correlated, they count as fewer. So few understate the correlation,
    // which Kendall's correction makes up for.
    let products: f64 = means.windows(2).map(|pair| (pair[0] - mean) * (pair[1] - mean)).sum();
    let seen = products / squares;
    let correlation = (seen + (1.0 + 3.0 * seen) / count).clamp(0.0, MAX_CORRELATION);
    let inflation = (1.0 + correlation) / (1.0 - correlation);
    Some(t * (squares / (count - 1.0) / count * inflation).sqrt())
}
