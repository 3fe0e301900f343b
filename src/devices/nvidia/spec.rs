//! How each sensor of an NVIDIA GPU is read. `assets/metrics.toml` declares its unit and meaning.

use nvml_wrapper::Device;
use nvml_wrapper::bitmasks::device::ThrottleReasons as Reasons;
use nvml_wrapper::enum_wrappers::device::{
    Clock, EccCounter, MemoryError, TemperatureSensor, TemperatureThreshold,
};
use nvml_wrapper::enums::gpm::GpmMetricId as Id;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::structs::device::FieldId;

use super::flops::{Capacity, Units};
use super::means::number;
use crate::model::Metric;
use crate::model::portable::{self, *};

// NVML's field ids. Newer drivers give the second speed in place of the first, both in MB/s.
const FIELD_MEMORY_TEMPERATURE: u32 = 82;
const FIELD_NVLINK_COMMON_SPEED: u32 = 90;
const FIELD_NVLINK_PORT_SPEED: u32 = 164;
const FIELD_NVLINK_COUNT: u32 = 91;
const FIELD_POWER_AVERAGE: u32 = 185;

type Query = fn(&Device) -> Result<f64, NvmlError>;

pub struct Spec {
    name: &'static str,
    /// Replaces the portable description.
    description: Option<&'static str>,
    pub method: Method,
    pub limit: Option<Query>,
    /// It seldom changes, or is costly to read.
    pub is_slow: bool,
}

pub enum Method {
    Nvml(Query),
    // These three are means over the window where the GPU can give one, and else its latest value.
    Busy,
    MemoryActive,
    Power,
    MemoryUsed,
    MemoryTotal,
    Flops(Units),
    /// The largest of these percentages.
    GpmShare(&'static [Id]),
    /// The total, and the metric of port 0 if each port has one.
    GpmTraffic(Id, Option<Id>),
    LinkStates,
    /// Every frame has this sensor, but NVIDIA's GPUs do not.
    Unsupported,
}

impl Spec {
    const fn new(name: &'static str, method: Method) -> Self {
        Self { name, description: None, method, limit: None, is_slow: false }
    }

    const fn nvml(name: &'static str, query: Query) -> Self {
        Self::new(name, Method::Nvml(query))
    }

    const fn describe(self, description: &'static str) -> Self {
        Self { description: Some(description), ..self }
    }

    const fn limit(self, query: Query) -> Self {
        Self { limit: Some(query), ..self }
    }

    const fn slow(self) -> Self {
        Self { is_slow: true, ..self }
    }

    pub fn uses_gpm(&self) -> bool {
        matches!(self.method, Method::Busy | Method::GpmShare(_) | Method::GpmTraffic(..))
    }

    /// Whether it tells of the work on the GPU, which MIG keeps apart by instance.
    pub fn is_of_work(&self) -> bool {
        self.uses_gpm() || matches!(self.method, Method::MemoryActive | Method::Flops(_))
    }

    pub fn is_of_pcie(&self) -> bool {
        [PCIE_TX, PCIE_RX, PCIE_WIDTH, PCIE_SPEED].contains(&self.name)
    }

    pub fn metric(&self, flops: Option<&Capacity>) -> Metric {
        let mut metric = portable::metric(self.name);
        metric.default = self.name != MEM_ACTIVE;
        // A sensor that is never measured has no total.
        metric.is_throughput &= !matches!(self.method, Method::Unsupported);
        if let Method::Flops(units) = self.method {
            // It takes ten reads a second.
            metric.default = false;
            metric.is_throughput = true;
            metric.assumes = Some(units.assumption().into());
            metric.peak = flops.map(|capacity| capacity.peak(units));
        }
        if let Some(description) = self.description {
            metric.description = description.into();
        }
        metric
    }
}

#[rustfmt::skip]
pub static SPECS: &[Spec] = &[
    Spec::new(GPU_BUSY, Method::Busy),
    Spec::new(CU_BUSY, Method::GpmShare(&[Id::SmUtil])).describe("Share of SMs that hold a warp."),
    Spec::new(OCCUPANCY, Method::GpmShare(&[Id::SmOccupancy])).describe("Resident warps as a share of the most that fit."),
    Spec::new(MATRIX_BUSY, Method::GpmShare(&[Id::AnyTensorUtil])).describe("Use of the tensor cores."),
    Spec::new(VECTOR_BUSY, Method::GpmShare(&[Id::Fp64Util, Id::Fp32Util, Id::Fp16Util, Id::IntegerUtil]))
        .describe("Use of the busiest of the FP64, FP32, FP16 and integer pipes."),
    Spec::new(FLOPS, Method::Flops(Units::All)),
    Spec::new(FLOPS_MATRIX, Method::Flops(Units::Matrix)),
    Spec::new(FLOPS_VECTOR, Method::Flops(Units::Vector)),
    Spec::new(MEM_BUSY, Method::GpmShare(&[Id::DramBwUtil])).describe("Share of peak memory bandwidth."),
    Spec::new(MEM_ACTIVE, Method::MemoryActive),
    Spec::new(VRAM_USED, Method::MemoryUsed),
    Spec::new(VRAM_TOTAL, Method::MemoryTotal),
    Spec::new(GTT_USED, Method::Unsupported),
    Spec::new(GTT_TOTAL, Method::Unsupported),
    Spec::new(POWER_DRAW, Method::Power).limit(power_cap)
        .describe("Board power: the mean over the window, or over the last second if the window is under 2 s."),
    Spec::nvml(POWER_CAP, power_cap).slow(),
    Spec::nvml(POWER_CAP_DEFAULT, |gpu| Ok(f64::from(gpu.power_management_limit_default()?) / 1e3)).slow(),
    Spec::nvml(TEMP_EDGE, |gpu| Ok(gpu.temperature(TemperatureSensor::Gpu)?.into()))
        .limit(|gpu| Ok(gpu.temperature_threshold(TemperatureThreshold::Slowdown)?.into()))
        .describe("Temperature of the die, as nvidia-smi shows it."),
    Spec::new(TEMP_JUNCTION, Method::Unsupported),
    Spec::nvml(TEMP_MEMORY, |gpu| positive(field(gpu, FIELD_MEMORY_TEMPERATURE)?)),
    Spec::nvml(FAN_SPEED, fan_speed),
    Spec::nvml(CLOCK_GFX, |gpu| Ok(f64::from(gpu.clock_info(Clock::SM)?) * 1e6))
        .limit(|gpu| Ok(f64::from(gpu.max_clock_info(Clock::SM)?) * 1e6)),
    Spec::nvml(CLOCK_MEMORY, |gpu| Ok(f64::from(gpu.clock_info(Clock::Memory)?) * 1e6)),
    Spec::new(NVLINK_TX, Method::GpmTraffic(Id::NvlinkTotalTxPerSec, Some(Id::NvlinkL0TxPerSec))).limit(nvlink_peak),
    Spec::new(NVLINK_RX, Method::GpmTraffic(Id::NvlinkTotalRxPerSec, Some(Id::NvlinkL0RxPerSec))).limit(nvlink_peak),
    Spec::new(NVLINK_UP, Method::LinkStates),
    Spec::nvml(NVLINK_LINK_PEAK, nvlink_speed).slow(),
    Spec::new(PCIE_TX, Method::GpmTraffic(Id::PcieTxPerSec, None)).limit(pcie_peak),
    Spec::new(PCIE_RX, Method::GpmTraffic(Id::PcieRxPerSec, None)).limit(pcie_peak),
    Spec::nvml(PCIE_WIDTH, |gpu| Ok(gpu.current_pcie_link_width()?.into())).limit(|gpu| Ok(gpu.max_pcie_link_width()?.into())),
    Spec::nvml(PCIE_SPEED, |gpu| transfer_rate(gpu.current_pcie_link_gen()?)).limit(|gpu| transfer_rate(gpu.max_pcie_link_gen()?)),
    Spec::nvml(PCIE_REPLAYS, |gpu| Ok(gpu.pcie_replay_counter()?.into())).slow(),
    Spec::new(XGMI_TX, Method::Unsupported),
    Spec::new(XGMI_RX, Method::Unsupported),
    Spec::nvml(THROTTLED_POWER, throttled_by_power),
    Spec::nvml(THROTTLED_THERMAL, throttled_by_heat),
    Spec::nvml(ECC_CORRECTED, |gpu| Ok(gpu.total_ecc_errors(MemoryError::Corrected, EccCounter::Volatile)? as f64)).slow(),
    Spec::nvml(ECC_UNCORRECTED, |gpu| Ok(gpu.total_ecc_errors(MemoryError::Uncorrected, EccCounter::Volatile)? as f64)).slow(),
];

fn power_cap(gpu: &Device) -> Result<f64, NvmlError> {
    Ok(f64::from(gpu.enforced_power_limit()?) / 1e3)
}

fn nvlink_peak(gpu: &Device) -> Result<f64, NvmlError> {
    Ok(field(gpu, FIELD_NVLINK_COUNT)? * nvlink_speed(gpu)?)
}

fn nvlink_speed(gpu: &Device) -> Result<f64, NvmlError> {
    let speed =
        field(gpu, FIELD_NVLINK_COMMON_SPEED).or_else(|_| field(gpu, FIELD_NVLINK_PORT_SPEED));
    positive(speed? * 1e6)
}

/// A lane of PCIe 3 carries about 985 MB/s, and each later generation doubles that.
fn pcie_peak(gpu: &Device) -> Result<f64, NvmlError> {
    let doublings = gpu.max_pcie_link_gen()?.checked_sub(3).ok_or(NvmlError::NotSupported)?;
    Ok(f64::from(gpu.current_pcie_link_width()?) * 985e6 * f64::from(doublings).exp2())
}

/// For a field that reads 0 on a card that lacks it.
fn positive(value: f64) -> Result<f64, NvmlError> {
    if value > 0.0 { Ok(value) } else { Err(NvmlError::NotSupported) }
}

/// Transfers per second on one lane of this generation of PCIe.
fn transfer_rate(generation: u32) -> Result<f64, NvmlError> {
    let rates = [2.5e9, 5e9, 8e9, 16e9, 32e9, 64e9, 128e9];
    rates.get((generation as usize).wrapping_sub(1)).copied().ok_or(NvmlError::NotSupported)
}

fn fan_speed(gpu: &Device) -> Result<f64, NvmlError> {
    match gpu.fan_speed_rpm(0) {
        // A card without fans has no fan 0.
        Err(NvmlError::InvalidArg) => Err(NvmlError::NotSupported),
        speed => speed.map(f64::from),
    }
}

/// Of the causes of a hardware slowdown, only a surge in power has no bit of its own.
fn throttled_by_power(gpu: &Device) -> Result<f64, NvmlError> {
    let reasons = gpu.current_throttle_reasons()?;
    let is_surge =
        reasons.contains(Reasons::HW_SLOWDOWN) && !reasons.contains(Reasons::HW_THERMAL_SLOWDOWN);
    let is_capped = reasons.intersects(Reasons::SW_POWER_CAP | Reasons::HW_POWER_BRAKE_SLOWDOWN);
    Ok((is_surge || is_capped).into())
}

fn throttled_by_heat(gpu: &Device) -> Result<f64, NvmlError> {
    let heat = Reasons::SW_THERMAL_SLOWDOWN | Reasons::HW_THERMAL_SLOWDOWN;
    Ok(gpu.current_throttle_reasons()?.intersects(heat).into())
}

/// Whether the latest power is the mean of a second, as it is on GPUs after the A100.
pub fn averages_power(gpu: &Device) -> bool {
    field(gpu, FIELD_POWER_AVERAGE).is_ok()
}

fn field(gpu: &Device, id: u32) -> Result<f64, NvmlError> {
    let sample = gpu.field_values_for(&[FieldId(id)])?.pop().ok_or(NvmlError::NotSupported)?;
    Ok(number(&sample?.value?))
}
