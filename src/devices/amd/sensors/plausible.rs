//! Tells the values that a sensor can have from those that only a fault gives.

use std::ops::RangeInclusive;

use super::spec::Spec;
use crate::devices::amd::gpu_metrics::Instances;
use crate::devices::limits::{impossible, possible_range, zero_for_no_value};
use crate::model::{Gap, GapKind, Metric};

pub struct Plausible {
    range: RangeInclusive<f64>,
    is_never_zero: bool,
    max_of_limit: Option<f64>,
}

impl Plausible {
    pub fn of_unit(metric: &Metric) -> Self {
        Self { range: possible_range(metric), is_never_zero: false, max_of_limit: None }
    }

    pub fn of_sensor(spec: &Spec, metric: &Metric) -> Self {
        let (min, max) = possible_range(metric).into_inner();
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
            return Err(zero_for_no_value());
        }
        let max = limit.zip(self.max_of_limit).map_or(f64::MAX, |(limit, times)| limit * times);
        let mut outcome = Ok(());
        for instance in instances {
            outcome = Err(match instance.value {
                Ok(value) if self.range.contains(&value) && value <= max => continue,
                Ok(value) => {
                    instance.value = Err(GapKind::Error);
                    impossible(value)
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
