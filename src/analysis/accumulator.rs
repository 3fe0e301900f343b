use crate::model::Reading;

/// Integrates one value over time. Time without a value counts only towards the coverage.
#[derive(Debug, Clone, Copy, Default)]
pub struct Accumulator {
    integral: f64,
    measured_seconds: f64,
    all_seconds: f64,
    /// The lowest and the highest value.
    range: Option<(f64, f64)>,
}

impl Accumulator {
    pub fn add(&mut self, value: Option<f64>, seconds: f64) {
        self.all_seconds += seconds;
        if let Some(value) = value {
            self.integral += value * seconds;
            self.measured_seconds += seconds;
            let (min, max) = self.range.unwrap_or((value, value));
            self.range = Some((min.min(value), max.max(value)));
        }
    }

    /// Makes it cover the time of `other` too.
    pub fn absorb(&mut self, other: &Self) {
        self.integral += other.integral;
        self.measured_seconds += other.measured_seconds;
        self.all_seconds += other.all_seconds;
        let widen = |a: (f64, f64), b: (f64, f64)| (a.0.min(b.0), a.1.max(b.1));
        self.range = self.range.into_iter().chain(other.range).reduce(widen);
    }

    /// A sensor that stalled stands for only part of the time.
    pub fn add_reading(&mut self, reading: &Reading, seconds: f64) {
        let measured = seconds * reading.share_of_window();
        self.add(reading.measured().filter(|value| value.is_finite()), measured);
        self.add(None, seconds - measured);
    }

    pub fn min(&self) -> Option<f64> {
        self.range.map(|(min, _)| min)
    }

    pub fn integral(&self) -> f64 {
        self.integral
    }

    /// Weighted by time.
    pub fn mean(&self) -> Option<f64> {
        let (min, max) = self.range.filter(|_| self.measured_seconds > 0.0)?;
        // Rounding must not make the mean of a constant differ from it.
        Some((self.integral / self.measured_seconds).max(min).min(max))
    }

    pub fn max(&self) -> Option<f64> {
        self.range.map(|(_, max)| max)
    }

    /// The share of the time for which there was a value.
    pub fn coverage(&self) -> Option<f64> {
        (self.all_seconds > 0.0).then(|| self.measured_seconds / self.all_seconds)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mean_of_a_constant_is_exact() {
        let mut busy = Accumulator::default();
        for step in 1..1000 {
            busy.add(Some(40.0), 0.1 + f64::from(step) * 1e-7);
            assert_eq!(busy.mean(), Some(40.0));
        }
    }

    #[test]
    fn a_gap_lowers_the_coverage_and_not_the_mean() {
        let mut power = Accumulator::default();
        assert_eq!((power.mean(), power.max(), power.coverage()), (None, None, None));
        power.add(Some(10.0), 1.0);
        power.add(None, 4.0);
        power.add(Some(50.0), 3.0);
        assert_eq!(power.integral(), 160.0);
        assert_eq!(
            (power.mean(), power.max(), power.coverage()),
            (Some(40.0), Some(50.0), Some(0.5))
        );
    }
}
