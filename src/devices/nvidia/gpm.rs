//! GPU Performance Monitoring (GPM): the use of each unit between two samples, from Hopper on.

use std::time::Duration;

use nvml_wrapper::Device;
use nvml_wrapper::enums::gpm::GpmMetricId;
use nvml_wrapper::gpm::{GpmSample, gpm_metrics_get};

use super::failure::Failure;
use crate::model::{Gap, GapKind};
use crate::sampler::FIRMWARE_PERIOD;

/// GPM's percentages can overshoot a little.
const MAX_PERCENT: f64 = 105.0;

pub fn check_support(gpu: &Device) -> Result<(), Gap> {
    if gpu.gpm_support().unwrap_or(false) {
        return Ok(());
    }
    let gap = GapKind::Unsupported.because("GPM needs a Hopper GPU or later");
    Err(gap.with_fix("use CUPTI's counters, such as `--pmc mem.total`"))
}

pub fn check_percent(value: f64) -> Result<f64, Gap> {
    if value <= MAX_PERCENT {
        return Ok(value.min(100.0));
    }
    Err(GapKind::Error.because(format!("NVML reports an impossible {value:.0}%")))
}

#[derive(Default)]
pub struct Gpm {
    previous: Option<GpmSample<'static>>,
    latest: Option<GpmSample<'static>>,
    failure: Option<Failure>,
    next_sample: Duration,
}

impl Gpm {
    /// Returns whether it was due, since GPM needs some time between two samples.
    pub fn sample_if_due(&mut self, gpu: &Device<'static>, now: Duration) -> bool {
        if now < self.next_sample {
            return false;
        }
        self.next_sample = now + FIRMWARE_PERIOD;
        let sample = check_support(gpu).map_err(Failure::from).and_then(|()| Ok(gpu.gpm_sample()?));
        self.failure = sample.as_ref().err().cloned();
        self.previous = std::mem::replace(&mut self.latest, sample.ok());
        true
    }

    pub fn max(&self, ids: &[GpmMetricId]) -> Result<f64, Failure> {
        self.values(ids)?.into_iter().try_fold(0.0, |max: f64, value| Ok(max.max(value?)))
    }

    /// Each metric between the last two samples.
    pub fn values(&self, ids: &[GpmMetricId]) -> Result<Vec<Result<f64, Failure>>, Failure> {
        let (Some(previous), Some(latest)) = (&self.previous, &self.latest) else {
            return Err(self.failure.clone().unwrap_or(Gap::no_window().into()));
        };
        let results = gpm_metrics_get(latest.nvml(), previous, latest, ids)?;
        let values = results.into_iter().map(|result| match result?.value {
            value if value >= 0.0 => Ok(value),
            _ => Err(GapKind::Reset.because("GPM has no value for this window").into()),
        });
        Ok(values.collect())
    }
}
