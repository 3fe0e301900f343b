//! Makes gaps of the values from NVML that only a fault gives.

use super::gpm::check_percent;
use crate::devices::limits::{impossible, possible_range, zero_for_no_value};
use crate::model::{Gap, GapKind, Metric, Reading, Unit, portable};

/// The memory in use may be counted a little differently from the capacity.
const MAX_SHARE_OF_CAPACITY: f64 = 1.1;
/// Below this share of its slowdown temperature, a GPU is not being slowed by heat.
const MIN_SHARE_OF_SLOWDOWN: f64 = 0.5;

pub fn check(metric: &Metric, value: f64, limit: Option<f64>) -> Result<f64, Gap> {
    let is_past_capacity = limit.is_some_and(|limit| value > limit * MAX_SHARE_OF_CAPACITY);
    match metric.unit {
        Unit::Percent => check_percent(value),
        Unit::Watts | Unit::Celsius if value == 0.0 => Err(zero_for_no_value()),
        Unit::Bytes if is_past_capacity => Err(impossible(value)),
        _ if possible_range(metric).contains(&value) => Ok(value),
        _ => Err(impossible(value)),
    }
}

/// Some drivers raise the flag for heat on a cool GPU.
pub fn check_thermal_flag(readings: &mut [Reading]) {
    let die = readings.iter().find(|reading| reading.metric.name == portable::TEMP_EDGE);
    let is_cool =
        die.and_then(Reading::share_of_limit).is_some_and(|it| it < MIN_SHARE_OF_SLOWDOWN);
    let flag = readings.iter_mut().find(|it| it.metric.name == portable::THROTTLED_THERMAL);
    if let Some(flag) = flag.filter(|flag| is_cool && flag.measured() == Some(1.0)) {
        flag.value =
            Err(GapKind::Error.because("the driver reports throttling far below the limit"));
    }
}
