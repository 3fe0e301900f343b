//! How much CPU this program and its workers use.

use std::time::{Duration, Instant};

use super::worker::own_cpu_time;

/// A worker's time comes in 10 ms steps, so a shorter window would be mostly noise.
const MIN_WINDOW: Duration = Duration::from_millis(950);

pub struct MonitorCpu {
    since: Instant,
    used_before: Duration,
    percent: Option<f64>,
}

impl MonitorCpu {
    pub fn start() -> Self {
        Self { since: Instant::now(), used_before: own_cpu_time(), percent: None }
    }

    /// In percent of one core.
    pub fn percent(&mut self) -> Option<f64> {
        let elapsed = self.since.elapsed();
        if self.percent.is_none() || elapsed >= MIN_WINDOW {
            let next = Self::start();
            let used = next.used_before.saturating_sub(self.used_before);
            *self = Self { percent: Some(100.0 * used.div_duration_f64(elapsed)), ..next };
        }
        self.percent
    }
}
