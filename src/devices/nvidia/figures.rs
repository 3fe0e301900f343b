//! Each NVIDIA sensor, and the call that gives it.

use nvml_wrapper::Device;
use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::{
    Clock, EccCounter, MemoryError, TemperatureSensor, TemperatureThreshold,
};
use nvml_wrapper::enums::device::SampleValue;
use nvml_wrapper::enums::gpm::GpmMetricId as Gpm;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::structs::device::FieldId;

use crate::model::Unit;

const MEMORY_TEMPERATURE: u32 = 82;
const NVLINK_MEGABYTES_PER_SECOND: u32 = 90;
/// The same, which newer drivers give in its place.
const NVLINK_SPEED_OF_PORT: u32 = 164;
const NVLINK_COUNT: u32 = 91;
const MEBIBYTE: f64 = (1 << 20) as f64;

pub type Query = fn(&Device) -> Result<f64, NvmlError>;

pub enum From {
    Nvml(Query),
    /// The largest of these metrics, times a factor.
    Gpm(&'static [Gpm], f64),
    /// The state of each NVLink port.
    LinkStates,
    /// A sensor that every frame names, and that NVIDIA's GPUs lack.
    Nowhere,
}

pub struct Figure {
    pub name: &'static str,
    /// The unit, block and description, where AMD's sensor of the same name does not give them.
    pub about: Option<(Unit, &'static str, &'static str)>,
    pub from: From,
    pub limit: Option<Query>,
    /// It seldom changes, or costs the hardware a query.
    pub is_slow: bool,
    /// GPM's metric for port 0, where there is one for each port at every second id.
    pub by_port: Option<Gpm>,
}

impl Figure {
    const fn slow(self) -> Self {
        Self { is_slow: true, ..self }
    }

    const fn by_port(self, first: Gpm) -> Self {
        Self { by_port: Some(first), ..self }
    }
}

const fn shared(name: &'static str, from: From, limit: Option<Query>) -> Figure {
    Figure { name, about: None, from, limit, is_slow: false, by_port: None }
}

const fn own(
    name: &'static str,
    about: (Unit, &'static str, &'static str),
    from: From,
    limit: Option<Query>,
) -> Figure {
    Figure { about: Some(about), ..shared(name, from, limit) }
}

const fn share(name: &'static str, description: &'static str, of: &'static [Gpm]) -> Figure {
    own(name, (Unit::Percent, "Compute", description), From::Gpm(of, 1.0), None)
}

const fn flow(
    name: &'static str,
    description: &'static str,
    of: &'static [Gpm],
    limit: Query,
) -> Figure {
    own(name, (Unit::BytesPerSecond, "Links", description), From::Gpm(of, MEBIBYTE), Some(limit))
}

const VRAM_TOTAL: Query = |gpu| Ok(gpu.memory_info()?.total as f64);
const POWER_CAP: Query = |gpu| Ok(f64::from(gpu.enforced_power_limit()?) / 1e3);
const NVLINK_PEAK: Query = |gpu| Ok(field(gpu, NVLINK_COUNT)? * nvlink_speed(gpu)?);
const PCIE_PEAK: Query = |gpu| {
    // From the third generation on, a lane carries about 985 MB/s, and twice that in each next one.
    let generation = gpu.max_pcie_link_gen()?.checked_sub(3).ok_or(NvmlError::NotSupported)?;
    Ok(f64::from(gpu.current_pcie_link_width()?) * 985e6 * f64::from(generation).exp2())
};

#[rustfmt::skip]
pub static FIGURES: [Figure; 34] = [
    shared("gpu.busy", From::Nvml(|gpu| Ok(gpu.utilization_rates()?.gpu.into())), None),
    share("cu.busy", "Share of SMs that hold a warp.", &[Gpm::SmUtil]),
    share("occupancy", "Resident warps as a share of the most that fit.", &[Gpm::SmOccupancy]),
    share("matrix.busy", "Use of the tensor cores.", &[Gpm::AnyTensorUtil]),
    share("vector.busy", "Use of the busiest of the FP64, FP32, FP16 and integer pipes.",
          &[Gpm::Fp64Util, Gpm::Fp32Util, Gpm::Fp16Util, Gpm::IntegerUtil]),
    own("mem.busy", (Unit::Percent, "Activity", "Share of peak memory bandwidth."), From::Gpm(&[Gpm::DramBwUtil], 1.0), None),
    own("mem.active", (Unit::Percent, "Activity", "Time with any access to memory, however small."),
        From::Nvml(|gpu| Ok(gpu.utilization_rates()?.memory.into())), None),
    shared("vram.used", From::Nvml(|gpu| Ok(gpu.memory_info()?.used as f64)), Some(VRAM_TOTAL)),
    shared("vram.total", From::Nvml(VRAM_TOTAL), None).slow(),
    shared("gtt.used", From::Nowhere, None),
    shared("gtt.total", From::Nowhere, None),
    own("power.draw", (Unit::Watts, "Power", "Board power; from Ampere on, the mean of the last second."),
        From::Nvml(|gpu| Ok(f64::from(gpu.power_usage()?) / 1e3)), Some(POWER_CAP)),
    shared("power.cap", From::Nvml(POWER_CAP), None).slow(),
    own("temp.edge", (Unit::Celsius, "Temperature", "Temperature of the die, as nvidia-smi shows it."),
        From::Nvml(|gpu| Ok(gpu.temperature(TemperatureSensor::Gpu)?.into())),
        Some(|gpu| Ok(gpu.temperature_threshold(TemperatureThreshold::Slowdown)?.into()))),
    shared("temp.junction", From::Nowhere, None),
    // A card without this sensor answers 0.
    shared("temp.memory", From::Nvml(|gpu| Some(field(gpu, MEMORY_TEMPERATURE)?).filter(|&c| c > 0.0).ok_or(NvmlError::NotSupported)), None),
    shared("fan.speed", From::Nvml(fan_speed), None),
    shared("clock.gfx", From::Nvml(|gpu| Ok(f64::from(gpu.clock_info(Clock::SM)?) * 1e6)),
           Some(|gpu| Ok(f64::from(gpu.max_clock_info(Clock::SM)?) * 1e6))),
    shared("clock.memory", From::Nvml(|gpu| Ok(f64::from(gpu.clock_info(Clock::Memory)?) * 1e6)), None),
    flow("nvlink.tx", "Data sent over all NVLinks.", &[Gpm::NvlinkTotalTxPerSec], NVLINK_PEAK).by_port(Gpm::NvlinkL0TxPerSec),
    flow("nvlink.rx", "Data received over all NVLinks.", &[Gpm::NvlinkTotalRxPerSec], NVLINK_PEAK).by_port(Gpm::NvlinkL0RxPerSec),
    own("nvlink.up", (Unit::Count, "Links", "NVLinks that are up, by port."), From::LinkStates, None),
    own("nvlink.link_peak", (Unit::BytesPerSecond, "Links", "What one NVLink can carry in one direction."),
        From::Nvml(nvlink_speed), None).slow(),
    flow("pcie.tx", "Data sent over PCIe.", &[Gpm::PcieTxPerSec], PCIE_PEAK),
    flow("pcie.rx", "Data received over PCIe.", &[Gpm::PcieRxPerSec], PCIE_PEAK),
    shared("pcie.width", From::Nvml(|gpu| Ok(gpu.current_pcie_link_width()?.into())), Some(|gpu| Ok(gpu.max_pcie_link_width()?.into()))),
    shared("pcie.speed", From::Nvml(|gpu| transfer_rate(gpu.current_pcie_link_gen()?)), Some(|gpu| transfer_rate(gpu.max_pcie_link_gen()?))),
    shared("pcie.replays", From::Nvml(|gpu| Ok(gpu.pcie_replay_counter()?.into())), None).slow(),
    shared("xgmi.tx", From::Nowhere, None),
    shared("xgmi.rx", From::Nowhere, None),
    shared("throttled.power", From::Nvml(|gpu| throttled(gpu, ThrottleReasons::SW_POWER_CAP | ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN)), None),
    shared("throttled.thermal", From::Nvml(|gpu| throttled(gpu, ThrottleReasons::SW_THERMAL_SLOWDOWN | ThrottleReasons::HW_THERMAL_SLOWDOWN)), None),
    shared("ecc.corrected", From::Nvml(|gpu| Ok(gpu.total_ecc_errors(MemoryError::Corrected, EccCounter::Volatile)? as f64)), None).slow(),
    shared("ecc.uncorrected", From::Nvml(|gpu| Ok(gpu.total_ecc_errors(MemoryError::Uncorrected, EccCounter::Volatile)? as f64)), None).slow(),
];

fn nvlink_speed(gpu: &Device) -> Result<f64, NvmlError> {
    let megabytes =
        field(gpu, NVLINK_MEGABYTES_PER_SECOND).or_else(|_| field(gpu, NVLINK_SPEED_OF_PORT))?;
    Some(megabytes * 1e6).filter(|&rate| rate > 0.0).ok_or(NvmlError::NotSupported)
}

/// Per second, on one lane of this generation of PCIe.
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

fn throttled(gpu: &Device, reasons: ThrottleReasons) -> Result<f64, NvmlError> {
    Ok(gpu.current_throttle_reasons()?.intersects(reasons).into())
}

fn field(gpu: &Device, id: u32) -> Result<f64, NvmlError> {
    let sample = gpu.field_values_for(&[FieldId(id)])?.pop().ok_or(NvmlError::NotSupported)?;
    Ok(match sample?.value? {
        SampleValue::F64(value) => value,
        SampleValue::U32(value) => value.into(),
        SampleValue::U64(value) => value as f64,
        SampleValue::I64(value) => value as f64,
    })
}
