//! Estimates FLOP/s from how busy GPM says each pipe is, the clock, and what a pipe does in a clock.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

use nvml_wrapper::Device;
use nvml_wrapper::enum_wrappers::device::Clock;
use nvml_wrapper::enums::gpm::GpmMetricId as Id;
use serde::Deserialize;

use super::failure::Failure;
use super::gpm::{Gpm, check_percent};
use crate::model::{Gap, GapKind};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Architecture {
    cores_per_sm: u32,
    matrix: MatrixRates,
    vector: VectorRates,
    limited_devices: Vec<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MatrixRates {
    f16: f64,
    f64: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct VectorRates {
    f16: f64,
    f16_on_matrix_pipe: f64,
    f32: f64,
    f64: f64,
}

static ARCHITECTURES: LazyLock<HashMap<String, Architecture>> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../assets/nvidia/flops.toml")).expect("flops.toml is valid")
});

/// The units whose operations a metric counts.
#[derive(Clone, Copy)]
pub enum Units {
    All,
    Matrix,
    Vector,
}

impl Units {
    /// GPM does not tell the matrix types apart, other than FP64, nor one instruction from another.
    pub fn assumption(self) -> &'static str {
        match self {
            Self::All => {
                "matrix work is FP16, BF16 or FP64, and vector work is fused multiply-adds"
            }
            Self::Matrix => "matrix work is FP16, BF16 or FP64",
            Self::Vector => "vector work is fused multiply-adds of FP16, FP32 or FP64",
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Flops {
    matrix: f64,
    vector: f64,
}

/// What one GPU can do.
#[derive(Clone, Copy)]
pub struct Capacity {
    rates: &'static Architecture,
    sms: f64,
    top_hertz: f64,
}

impl Capacity {
    pub fn of(gpu: &Device, arch: Option<&str>) -> Result<Self, Failure> {
        let device_id = gpu.pci_info()?.pci_device_id >> 16;
        let rates = arch.and_then(|arch| ARCHITECTURES.get(arch));
        let rates = rates.filter(|rates| !rates.limited_devices.contains(&device_id)).ok_or(
            GapKind::Unsupported.because("this model's operations per clock are not known"),
        )?;
        let sms = f64::from(gpu.num_cores()? / rates.cores_per_sm);
        Ok(Self { rates, sms, top_hertz: f64::from(gpu.max_clock_info(Clock::SM)?) * 1e6 })
    }

    pub fn peak(&self, units: Units) -> f64 {
        let per_clock = match units {
            Units::All | Units::Matrix => self.rates.matrix.f16,
            Units::Vector => self.rates.vector.f32,
        };
        per_clock * self.sms * self.top_hertz
    }

    /// Between the last two samples of `gpm`, at the clock of now.
    fn rate(&self, gpm: &mut Gpm, gpu: &Device) -> Result<Flops, Failure> {
        let Architecture { matrix, vector, .. } = self.rates;
        let sm_hertz = self.sms * f64::from(gpu.clock_info(Clock::SM)?) * 1e6;
        let mut share = |pipe| Ok::<_, Failure>(check_percent(gpm.max(&[pipe])?)? / 100.0);
        let (matrix_f16, vector_f16) = (share(Id::HmmaTensorUtil)?, share(Id::Fp16Util)?);
        // The compiler gives every second vector instruction on FP16 to the tensor cores, and GPM
        // shows that work in both pipes.
        let borrowed = matrix_f16.min(vector_f16);
        let matrix = (matrix_f16 - borrowed) * matrix.f16 + share(Id::DfmaTensorUtil)? * matrix.f64;
        let vector = vector_f16 * vector.f16
            + borrowed * vector.f16_on_matrix_pipe
            + share(Id::Fp32Util)? * vector.f32
            + share(Id::Fp64Util)? * vector.f64;
        Ok(Flops { matrix: matrix * sm_hertz, vector: vector * sm_hertz })
    }
}

/// Adds a window up from short slices. The clock falls under load, so the product of the window's
/// means would be too high, and one reading of the clock is off by up to a tenth.
pub struct FlopsMeter {
    capacity: Result<Capacity, Failure>,
    gpm: Gpm,
    slice_start: Option<Duration>,
    /// The open window's slices, each with its length in seconds.
    slices: Vec<Result<(Flops, f64), Failure>>,
    /// The mean of the last window that had a slice.
    mean: Result<Flops, Failure>,
}

impl FlopsMeter {
    pub fn new(capacity: Result<Capacity, Failure>) -> Self {
        let mean = Err(Gap::no_window().into());
        Self { capacity, gpm: Gpm::default(), slice_start: None, slices: Vec::new(), mean }
    }

    pub fn is_running(&self) -> bool {
        self.slice_start.is_some()
    }

    /// Does nothing if it is too soon for GPM.
    pub fn end_slice(&mut self, gpu: &Device<'static>, now: Duration) {
        if let Ok(capacity) = &self.capacity
            && self.gpm.sample_if_due(gpu, now)
            && let Some(start) = self.slice_start.replace(now)
        {
            let seconds = now.saturating_sub(start).as_secs_f64();
            self.slices.push(capacity.rate(&mut self.gpm, gpu).map(|rate| (rate, seconds)));
        }
    }

    pub fn end_window(&mut self, gpu: &Device<'static>, now: Duration) {
        self.end_slice(gpu, now);
        if !self.slices.is_empty() {
            let slices: Result<Vec<_>, _> = self.slices.drain(..).collect();
            self.mean = slices.map(|slices| mean(&slices));
        }
    }

    pub fn value(&self, units: Units) -> Result<f64, Failure> {
        self.capacity.clone()?;
        let Flops { matrix, vector } = self.mean.clone()?;
        Ok(match units {
            Units::All => matrix + vector,
            Units::Matrix => matrix,
            Units::Vector => vector,
        })
    }
}

fn mean(slices: &[(Flops, f64)]) -> Flops {
    let window: f64 = slices.iter().map(|(_, seconds)| seconds).sum();
    let mut mean = Flops::default();
    for (rate, seconds) in slices {
        mean.matrix += rate.matrix * seconds / window;
        mean.vector += rate.vector * seconds / window;
    }
    mean
}
