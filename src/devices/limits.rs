//! The values that a sensor of any vendor's GPU can have.

use std::ops::RangeInclusive;

use crate::model::{Gap, GapKind, Metric, Unit};

/// A GPU's addresses have 48 bits, so no size of memory is larger.
pub const MAX_MEMORY_BYTES: u64 = 1 << 48;

/// A GPU that has dropped off the bus reads as 511 °C, 65535 rpm and the like.
pub fn possible_range(metric: &Metric) -> RangeInclusive<f64> {
    match metric.unit {
        Unit::Percent => 0.0..=100.0,
        Unit::Celsius => -200.0..=250.0,
        Unit::Watts => 0.0..=1e4,
        Unit::Hertz => 0.0..=1e10,
        Unit::Rpm => 0.0..=5e4,
        Unit::Volts => 0.0..=60.0,
        Unit::Bytes if !metric.is_cumulative => 0.0..=MAX_MEMORY_BYTES as f64,
        Unit::BytesPerSecond => 0.0..=1e14,
        _ => 0.0..=f64::MAX,
    }
}

pub fn impossible(value: f64) -> Gap {
    GapKind::Error.because(format!("the driver reports an impossible {value}"))
}

pub fn zero_for_no_value() -> Gap {
    GapKind::Unsupported.because("the driver gives 0 in place of a value")
}
