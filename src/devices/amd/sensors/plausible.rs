//! Tells the values that a sensor can have from those that only a fault gives.

use std::ops::RangeInclusive;

use super::spec::Spec;
use crate::devices::amd::chips::MAX_MEMORY_BYTES;
use crate::devices::amd::gpu_metrics::Instances;
use crate::model::{Gap, GapKind, Metric, Unit};

pub struct Plausible {
    range: RangeInclusive<f64>,
    is_never_zero: bool,
    max_of_limit: Option<f64>,
}

impl Plausible {
    /// A GPU that has dropped off the bus reads as 511 °C, 65535 rpm and the like.
    pub fn of_unit(metric: &Metric) -> Self {
        let range = match metric.unit {
            Unit::Percent => 0.0..=100.0,
            Unit::Celsius => -200.0..=250.0,
            Unit::Watts => 0.0..=1e4,
            Unit::Hertz => 0.0..=1e10,
            Unit::Rpm => 0.0..=5e4,
            Unit::Volts => 0.0..=60.0,
            Unit::Bytes if !metric.is_cumulative => 0.0..=MAX_MEMORY_BYTES as f64,
            Unit::BytesPerSecond => 0.0..=1e14,
            _ => 0.0..=f64::MAX,
        };
        Self { range, is_never_zero: false, max_of_limit: None }
    }

    pub fn of_sensor(spec: &Spec, metric: &Metric) -> Self {
        let (min, max) = Self::of_unit(metric).range.into_inner();
        Self {
            range: min..=spec.max.unwrap_or(max),
            is_never_zero: spec.never_zero,
            max_of_limit: spec.max_of_limit,
        }
    }

    /// Drops the instances that stand for no value, and turns impossible ones into gaps.
    /// Succeeds if some are left and none is a gap.
    pub fn check(&self, instances: &mut Instances, limit: Option<f64>) -> Result<(), Gap> {
        instances.retain(|instance| !(self.is_never_zero && instance.value == Ok(0.0)));
        if instances.is_empty() {
            return Err(GapKind::Unsupported.because("the driver gives 0 in place of a value"));
        }
        let max = limit.zip(self.max_of_limit).map_or(f64::MAX, |(limit, times)| limit * times);
        let mut outcome = Ok(());
        for instance in instances {
            outcome = Err(match instance.value {
                Ok(value) if self.range.contains(&value) && value <= max => continue,
                Ok(value) => {
                    instance.value = Err(GapKind::Error);
                    GapKind::Error.because(format!("the driver reports an impossible {value}"))
                }
                Err(GapKind::Reset) => {
                    GapKind::Reset.because("the firmware's total fell or jumped")
                }
                Err(GapKind::Saturated) => GapKind::Saturated
                    .because("the firmware's total may have wrapped since the last read"),
                Err(kind) => kind.into(),
            });
        }
        outcome
    }
}
