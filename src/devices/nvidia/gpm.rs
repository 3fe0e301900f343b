//! GPU Performance Monitoring (GPM): the use of each unit between two samples, from Hopper on.

use std::collections::{HashMap, HashSet};
use std::thread;
use std::time::{Duration, Instant};

use nvml_wrapper::Device;
use nvml_wrapper::enums::gpm::GpmMetricId;
use nvml_wrapper::gpm::{GpmSample, gpm_metrics_get};

use super::failure::Failure;
use crate::model::{Gap, GapKind};
use crate::sampler::FIRMWARE_PERIOD;

const ACTIVITY: GpmMetricId = GpmMetricId::GraphicsUtil;
/// GPM's percentages can overshoot a little.
const MAX_PERCENT: f64 = 105.0;
/// A sample is a copy of counters that the driver refreshes every 100.03 ms. Between two copies of
/// one refresh, NVML gives 0 for every metric.
const REFRESH_PERIOD: Duration = Duration::from_millis(102);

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

type Values = HashMap<GpmMetricId, Result<f64, Failure>>;

#[derive(Default)]
pub struct Gpm {
    /// The MIG instance to sample, in place of the whole GPU.
    instance: Option<u8>,
    previous: Option<GpmSample<'static>>,
    latest: Option<GpmSample<'static>>,
    /// The metrics between `previous` and `latest`. Asking NVML can take 2 ms of CPU, so each new
    /// sample gets all of them in one call.
    values: Values,
    failure: Option<Failure>,
    next_sample: Duration,
    /// When a sample that has none before it was taken.
    first_taken_at: Option<Instant>,
    last_taken_at: Option<Instant>,
}

impl Gpm {
    pub fn of_instance(id: u8) -> Self {
        Self { instance: Some(id), ..Self::default() }
    }

    /// Returns whether there is a new sample, since GPM needs some time between two.
    pub fn sample_if_due(&mut self, gpu: &Device<'static>, now: Duration) -> bool {
        if now < self.next_sample {
            return false;
        }
        self.next_sample = now + FIRMWARE_PERIOD;
        // It takes three samples to recognise a repeat, so the second waits for a refresh.
        if let Some(first) = self.first_taken_at.take() {
            thread::sleep(REFRESH_PERIOD.saturating_sub(first.elapsed()));
        }
        // The last sample came late. One so soon after it would cover almost no time.
        if self.last_taken_at.is_some_and(|last| last.elapsed() < REFRESH_PERIOD / 2) {
            return false;
        }
        let sample = self.take_sample(gpu);
        self.last_taken_at = Some(Instant::now());
        let values = sample.as_ref().ok().and_then(|it| self.values_up_to(it)).unwrap_or_default();
        match &sample {
            Ok(sample) if self.repeats_latest(sample, &values) => return false,
            Ok(_) if self.latest.is_none() => self.first_taken_at = Some(Instant::now()),
            _ => {}
        }
        self.values = values;
        self.failure = sample.as_ref().err().cloned();
        self.previous = std::mem::replace(&mut self.latest, sample.ok());
        true
    }

    fn take_sample(&self, gpu: &Device<'static>) -> Result<GpmSample<'static>, Failure> {
        let Some(id) = self.instance else {
            check_support(gpu)?;
            return Ok(gpu.gpm_sample()?);
        };
        // CUPTI, which the gap advises, is of no use here.
        check_support(gpu).map_err(|gap| Gap { fix: None, ..gap })?;
        Ok(gpu.gpm_mig_sample(id.into())?)
    }

    fn values_up_to(&self, sample: &GpmSample<'static>) -> Option<Values> {
        let ids: HashSet<_> = self.values.keys().copied().chain([ACTIVITY]).collect();
        between(self.latest.as_ref()?, sample, &Vec::from_iter(ids)).ok()
    }

    /// Idle time would dilute the activity since the previous sample, and a repeat does not.
    fn repeats_latest(&self, sample: &GpmSample<'static>, since_latest: &Values) -> bool {
        let Some(previous) = &self.previous else { return false };
        let activity = |values: &Values| values.get(&ACTIVITY)?.clone().ok();
        let before = activity(&self.values);
        activity(since_latest) == Some(0.0)
            && before > Some(0.0)
            && between(previous, sample, &[ACTIVITY]).is_ok_and(|it| activity(&it) == before)
    }

    pub fn max(&mut self, ids: &[GpmMetricId]) -> Result<f64, Failure> {
        self.values(ids)?.into_iter().try_fold(0.0, |max: f64, value| Ok(max.max(value?)))
    }

    /// Each metric between the last two samples.
    pub fn values(&mut self, ids: &[GpmMetricId]) -> Result<Vec<Result<f64, Failure>>, Failure> {
        let (Some(previous), Some(latest)) = (&self.previous, &self.latest) else {
            return Err(self.failure.clone().unwrap_or(Gap::no_window().into()));
        };
        if !ids.iter().all(|id| self.values.contains_key(id)) {
            self.values.extend(between(previous, latest, ids)?);
        }
        Ok(ids.iter().map(|id| self.values[id].clone()).collect())
    }
}

fn between(
    from: &GpmSample<'static>,
    to: &GpmSample<'static>,
    ids: &[GpmMetricId],
) -> Result<Values, Failure> {
    let results = gpm_metrics_get(to.nvml(), from, to, ids)?;
    let values = results.into_iter().map(|result| match result?.value {
        value if value >= 0.0 => Ok(value),
        _ => Err(GapKind::Reset.because("GPM has no value for this window").into()),
    });
    Ok(ids.iter().copied().zip(values).collect())
}
