//! The time axis that all timelines share.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use crate::model::display::{clock_time, timestamp};
use crate::model::{seconds_of, since_epoch};

/// Drawings are this many units wide, and are then stretched to the page.
pub const WIDTH: f64 = 1000.0;
const MAX_TICKS: f64 = 6.0;
const DAY: u64 = 86_400;
#[rustfmt::skip]
const TICK_SECONDS: [u64; 19] =
    [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14_400, 21_600, 43_200, DAY, 7 * DAY];

pub struct Axis(pub Range<SystemTime>);

impl Axis {
    pub fn x(&self, time: SystemTime) -> f64 {
        let share = seconds_of(&(self.0.start..time)) / seconds_of(&self.0).max(1e-3);
        WIDTH * share.min(1.0)
    }

    /// For an element that covers `times`.
    pub fn style(&self, times: &Range<SystemTime>) -> String {
        let [left, right] = [times.start, times.end].map(|time| 100.0 * self.x(time) / WIDTH);
        format!("left:{left:.2}%;width:{:.2}%", right - left)
    }

    /// Round times of the clock, each with its label.
    pub fn ticks(&self) -> Vec<(SystemTime, String)> {
        let least = (seconds_of(&self.0) / MAX_TICKS).ceil() as u64;
        let step = TICK_SECONDS.into_iter().find(|&step| step >= least).unwrap_or(least);
        let first = since_epoch(self.0.start).as_secs() / step + 1;
        let times = (first..)
            .map_while(|n| SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(n * step)));
        let label = |time| match step {
            ..60 => clock_time(time, false),
            60..DAY => clock_time(time, false)[..5].into(),
            _ => timestamp(time)[5..10].into(),
        };
        times.take_while(|&time| time <= self.0.end).map(|time| (time, label(time))).collect()
    }
}
