//! GPU Performance Monitoring: shares of each unit between two samples, from Hopper on.

use nvml_wrapper::Device;
use nvml_wrapper::enums::gpm::GpmMetricId;
use nvml_wrapper::gpm::{GpmSample, gpm_metrics_get};

use super::gap_for;
use crate::model::{Gap, GapKind};

pub fn check_support(gpu: &Device) -> Result<(), Gap> {
    let cause = "GPM needs a Hopper GPU or later; use CUPTI's counters, such as `--pmc mem.total`";
    if gpu.gpm_support().unwrap_or(false) {
        Ok(())
    } else {
        Err(GapKind::Unsupported.because(cause))
    }
}

#[derive(Default)]
pub struct Gpm {
    /// The sample before the last, and the last.
    samples: [Option<GpmSample<'static>>; 2],
    failure: Option<Gap>,
}

impl Gpm {
    pub fn advance(&mut self, gpu: &Device<'static>) {
        let sample = check_support(gpu).and_then(|()| gpu.gpm_sample().map_err(gap_for));
        self.failure = sample.as_ref().err().cloned();
        self.samples = [self.samples[1].take(), sample.ok()];
    }

    /// The largest of `metrics` between the last two samples.
    pub fn largest(&self, metrics: &[GpmMetricId]) -> Result<f64, Gap> {
        self.values(metrics)?.try_fold(0.0, |largest: f64, value| Ok(largest.max(value?)))
    }

    pub fn values(
        &self,
        metrics: &[GpmMetricId],
    ) -> Result<impl Iterator<Item = Result<f64, Gap>> + use<>, Gap> {
        let [Some(before), Some(after)] = &self.samples else {
            return Err(self.failure.clone().unwrap_or_else(Gap::no_window));
        };
        let results = gpm_metrics_get(after.nvml(), before, after, metrics).map_err(gap_for)?;
        Ok(results.into_iter().map(|result| match result.map_err(gap_for)?.value {
            value if value >= 0.0 => Ok(value),
            _ => Err(GapKind::Reset.because("GPM has no value for this window")),
        }))
    }
}
