//! The sensors that describe a window rather than a moment, each from the best source that it has.

use std::time::Duration;

use nvml_wrapper::Device;
use nvml_wrapper::enum_wrappers::device::Sampling;
use nvml_wrapper::enums::gpm::GpmMetricId;

use super::flops::FlopsMeter;
use super::gpm::Gpm;
use super::means::{COLLECT_PERIOD, Energy, Samples};
use super::spec::averages_power;
use super::{Failure, Gpu};
use crate::model::GapKind;
use crate::sampler::{FIRMWARE_PERIOD, Request};

#[derive(Clone, Copy)]
pub enum Value {
    Sample(f64),
    /// The hardware has integrated it, however long the window was.
    WindowMean(f64),
}

impl Value {
    pub fn number(self) -> f64 {
        let (Self::Sample(number) | Self::WindowMean(number)) = self;
        number
    }
}

/// All that is carried from one read to the next.
pub struct Window {
    pub gpm: Gpm,
    pub flops: FlopsMeter,
    energy: Energy,
    busy: Samples,
    memory_active: Samples,
    power: Samples,
}

impl Window {
    pub fn new(gpu: &Gpu) -> Self {
        Self {
            gpm: Gpm::default(),
            flops: FlopsMeter::new(gpu.flops.clone()),
            energy: Energy::default(),
            busy: Samples::default(),
            memory_active: Samples::default(),
            power: Samples::default(),
        }
    }

    /// Drops what a new selection may no longer read, or has not read for some time.
    pub fn reselect(&mut self, gpu: &Gpu) {
        *self = Self { gpm: std::mem::take(&mut self.gpm), ..Self::new(gpu) };
    }

    /// How often it must be read between ticks.
    pub fn read_period(&self) -> Option<Duration> {
        if self.flops.is_running() {
            return Some(FIRMWARE_PERIOD);
        }
        let samples = [&self.busy, &self.memory_active, &self.power];
        samples.into_iter().any(Samples::is_running).then_some(COLLECT_PERIOD)
    }

    pub fn read_between_ticks(&mut self, gpu: &Device<'static>, now: Duration) {
        if self.flops.is_running() {
            self.flops.end_slice(gpu, now);
        }
        for samples in [&mut self.busy, &mut self.memory_active, &mut self.power] {
            samples.collect(gpu);
        }
    }

    pub fn busy(&mut self, gpu: &Device) -> Result<Value, Failure> {
        let mean = match self.gpm.max(&[GpmMetricId::GraphicsUtil]) {
            Ok(percent) => return Ok(Value::WindowMean(percent)),
            Err(Failure::Other(gap)) if gap.kind == GapKind::Unsupported => {
                self.busy.take_mean(gpu, Sampling::GpuUtilization)
            }
            Err(_) => None,
        };
        mean_or_latest(mean, || Ok(gpu.utilization_rates()?.gpu))
    }

    pub fn memory_active(&mut self, gpu: &Device) -> Result<Value, Failure> {
        let mean = self.memory_active.take_mean(gpu, Sampling::MemoryUtilization);
        mean_or_latest(mean, || Ok(gpu.utilization_rates()?.memory))
    }

    pub fn power(&mut self, gpu: &Device, request: &Request) -> Result<Value, Failure> {
        if let Some(watts) = self.energy.take_mean(gpu, request.at, request.next_tick) {
            self.power = Samples::default();
            return Ok(Value::WindowMean(watts));
        }
        let mean =
            if averages_power(gpu) { None } else { self.power.take_mean(gpu, Sampling::Power) };
        let milliwatts = mean_or_latest(mean, || Ok(gpu.power_usage()?))?.number();
        Ok(Value::Sample(milliwatts / 1e3))
    }
}

fn mean_or_latest(
    mean: Option<f64>,
    latest: impl FnOnce() -> Result<u32, Failure>,
) -> Result<Value, Failure> {
    mean.map_or_else(|| latest().map(f64::from), Ok).map(Value::Sample)
}
