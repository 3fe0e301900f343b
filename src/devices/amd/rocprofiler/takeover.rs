//! A GPU has one set of counter registers, and any profiler can reset or stop them while we count.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::catalogue::is_gauge;
use crate::model::{Gap, GapKind, Metric};
use crate::sampler::counters::PassTotals;

/// Rises with every clock cycle, so it stands still on a busy GPU only if it was stopped.
pub const CLOCK: &str = "GRBM_COUNT";
/// For how long after a takeover the other profiler is taken to be still there.
const SUSPECT_PERIOD: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Takeovers {
    /// Each counter at the last read of this pass, summed over its instances.
    previous: Vec<f64>,
    last: Option<Instant>,
}

impl Takeovers {
    pub fn restart(&mut self) {
        self.previous.clear();
    }

    pub fn is_suspected(&self) -> bool {
        self.last.is_some_and(|last| last.elapsed() < SUSPECT_PERIOD)
    }

    /// Fails if a total has fallen since the last read, or the clock has stopped on a busy GPU.
    pub fn check(
        &mut self,
        metrics: &[Arc<Metric>],
        totals: &PassTotals,
        is_busy: impl FnOnce() -> bool,
    ) -> Result<(), Gap> {
        self.previous.resize(totals.len(), 0.0);
        let (mut has_fallen, mut has_stopped) = (false, false);
        for ((metric, totals), previous) in metrics.iter().zip(totals).zip(&mut self.previous) {
            let Ok(totals) = totals else { continue };
            let count = totals.instances.iter().map(|total| total.count).sum();
            has_fallen |= count < *previous && !is_gauge(metric);
            has_stopped |= count == *previous && count > 0.0 && metric.name == CLOCK;
            *previous = count;
        }
        if has_fallen || (has_stopped && is_busy()) {
            self.last = Some(Instant::now());
            return Err(GapKind::Reset.because("another program reset or stopped the counters"));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Origin, Total, Unit};
    use crate::sampler::counters::Totals;

    fn first_takeover(name: &str, counts: &[f64], is_busy: bool) -> Option<usize> {
        let metrics = [Arc::new(Metric::new(name, Unit::PerSecond, "", "", Origin::Sensor))];
        let mut takeovers = Takeovers::default();
        counts.iter().position(|&count| {
            let totals = vec![Ok(Totals::single(Total { count, nanoseconds: 1 }))];
            takeovers.check(&metrics, &totals, || is_busy).is_err()
        })
    }

    #[test]
    fn a_fall_or_a_stopped_clock_on_a_busy_gpu_is_a_takeover() {
        assert_eq!(first_takeover("SQ_WAVES", &[5.0, 5.0, 4.0], true), Some(2));
        assert_eq!(first_takeover(CLOCK, &[5.0, 6.0, 6.0], true), Some(2));
        assert_eq!(first_takeover(CLOCK, &[5.0, 6.0, 6.0], false), None);
    }
}
