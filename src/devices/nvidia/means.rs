//! Means over a window, for sensors whose latest value says little about a job that works in steps.

use std::time::{Duration, Instant};

use nvml_wrapper::Device;
use nvml_wrapper::enum_wrappers::device::Sampling;
use nvml_wrapper::enums::device::SampleValue;

/// The driver keeps its samples of power, the most frequent, for 2.4 s.
pub const COLLECT_PERIOD: Duration = Duration::from_secs(2);
/// The energy counter moves in steps of 100 ms, which would be too much of a shorter window.
const MIN_ENERGY_WINDOW: Duration = Duration::from_secs(2);

pub fn number(value: &SampleValue) -> f64 {
    match *value {
        SampleValue::F64(value) => value,
        SampleValue::U32(value) => value.into(),
        SampleValue::U64(value) => value as f64,
        SampleValue::I64(value) => value as f64,
    }
}

/// The samples that the driver takes of one sensor, at even intervals.
#[derive(Default)]
pub struct Samples {
    /// Their kind, and the timestamp of the newest. `None` until the driver has given any.
    newest: Option<(Sampling, u64)>,
    sum: f64,
    count: u32,
}

impl Samples {
    pub fn is_running(&self) -> bool {
        self.newest.is_some()
    }

    /// Takes in the new samples, before the driver drops them.
    pub fn collect(&mut self, gpu: &Device) {
        let Some((kind, newest)) = &mut self.newest else { return };
        let seen = *newest;
        let samples = gpu.samples(*kind, seen).unwrap_or_default();
        for sample in samples.iter().filter(|sample| sample.timestamp > seen) {
            *newest = sample.timestamp.max(*newest);
            self.sum += number(&sample.value);
            self.count += 1;
        }
    }

    /// The mean of those since the last call, if there are any.
    pub fn take_mean(&mut self, gpu: &Device, kind: Sampling) -> Option<f64> {
        if !self.is_running() {
            let before = gpu.samples(kind, None).ok()?;
            self.newest = Some((kind, before.iter().map(|sample| sample.timestamp).max()?));
            return None;
        }
        self.collect(gpu);
        let (sum, count) = (std::mem::take(&mut self.sum), std::mem::take(&mut self.count));
        (count > 0).then(|| sum / f64::from(count))
    }
}

/// Power from the counter of energy. A read takes 4 ms, so it is read only around long windows.
#[derive(Default)]
pub struct Energy(Option<EnergyRead>);

#[derive(Clone, Copy)]
struct EnergyRead {
    millijoules: u64,
    scheduled: Duration,
    at: Instant,
}

impl Energy {
    /// Mean watts in the window that ends `now`, if that was long enough.
    pub fn take_mean(
        &mut self,
        gpu: &Device,
        now: Duration,
        next: Option<Duration>,
    ) -> Option<f64> {
        let start = self.0.take().filter(|start| now >= start.scheduled + MIN_ENERGY_WINDOW);
        let is_next_long = next.is_some_and(|next| next >= now + MIN_ENERGY_WINDOW);
        if start.is_none() && !is_next_long {
            return None;
        }
        let millijoules = gpu.total_energy_consumption().ok()?;
        let end = EnergyRead { millijoules, scheduled: now, at: Instant::now() };
        self.0 = Some(end);
        let start = start?;
        // It starts again from 0 when the driver is reloaded.
        let joules = end.millijoules.checked_sub(start.millijoules)? as f64 / 1e3;
        Some(joules / (end.at - start.at).as_secs_f64())
    }
}
