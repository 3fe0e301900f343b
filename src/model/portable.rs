//! The portable metrics, which `assets/metrics.toml` declares once for all vendors.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::{Fold, Metric, Origin, Unit};

macro_rules! names {
    ($($constant:ident = $name:literal,)*) => {
        $(pub const $constant: &str = $name;)*

        #[test]
        fn every_constant_names_a_declared_metric() {
            $(assert!(is_declared($constant), $name);)*
        }
    };
}

// The names that code refers to. A mistyped constant does not compile, while a string would.
names! {
    GPU_BUSY = "gpu.busy",
    CU_BUSY = "cu.busy",
    OCCUPANCY = "occupancy",
    MATRIX_BUSY = "matrix.busy",
    VECTOR_BUSY = "vector.busy",
    FLOPS = "flops",
    FLOPS_MATRIX = "flops.matrix",
    FLOPS_VECTOR = "flops.vector",
    KERNEL_LAUNCHES = "kernel.launches",
    L1_BUSY = "l1.busy",
    L2_BUSY = "l2.busy",
    MEM_BUSY = "mem.busy",
    MEM_ACTIVE = "mem.active",
    MEM_READ = "mem.read",
    MEM_WRITE = "mem.write",
    MEM_TOTAL = "mem.total",
    VRAM_USED = "vram.used",
    VRAM_TOTAL = "vram.total",
    VRAM_PEAK = "vram.peak",
    GTT_USED = "gtt.used",
    GTT_TOTAL = "gtt.total",
    POWER_DRAW = "power.draw",
    POWER_CAP = "power.cap",
    POWER_CAP_DEFAULT = "power.cap.default",
    ENERGY = "energy",
    TEMP_EDGE = "temp.edge",
    TEMP_JUNCTION = "temp.junction",
    TEMP_MEMORY = "temp.memory",
    FAN_SPEED = "fan.speed",
    CLOCK_GFX = "clock.gfx",
    CLOCK_MEMORY = "clock.memory",
    XGMI_TX = "xgmi.tx",
    XGMI_RX = "xgmi.rx",
    XGMI_UP = "xgmi.up",
    XGMI_LINK_PEAK = "xgmi.link_peak",
    NVLINK_TX = "nvlink.tx",
    NVLINK_RX = "nvlink.rx",
    NVLINK_UP = "nvlink.up",
    NVLINK_LINK_PEAK = "nvlink.link_peak",
    PCIE_TX = "pcie.tx",
    PCIE_RX = "pcie.rx",
    PCIE_BANDWIDTH = "pcie.bandwidth",
    PCIE_WIDTH = "pcie.width",
    PCIE_SPEED = "pcie.speed",
    PCIE_REPLAYS = "pcie.replays",
    THROTTLE_POWER = "throttle.power",
    THROTTLE_THERMAL = "throttle.thermal",
    THROTTLE_MEMORY = "throttle.memory",
    THROTTLED_POWER = "throttled.power",
    THROTTLED_CURRENT = "throttled.current",
    THROTTLED_THERMAL = "throttled.thermal",
    ECC_CORRECTED = "ecc.corrected",
    ECC_UNCORRECTED = "ecc.uncorrected",
    DISK_READ = "disk.read",
    DISK_WRITE = "disk.write",
    NET_RX = "net.rx",
    NET_TX = "net.tx",
    RDMA_RX = "rdma.rx",
    RDMA_TX = "rdma.tx",
    PRESSURE_CPU = "pressure.cpu",
    PRESSURE_IO = "pressure.io",
    PRESSURE_MEMORY = "pressure.memory",
}

/// The metrics that a whole run has, and no single frame.
pub const OF_WHOLE_RUN: [&str; 2] = [ENERGY, VRAM_PEAK];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Declaration {
    unit: Unit,
    description: String,
    fold: Option<Fold>,
    #[serde(default)]
    cumulative: bool,
    #[serde(default)]
    throughput: bool,
    #[serde(default)]
    flag: bool,
    #[serde(default)]
    constant: bool,
}

static METRICS: LazyLock<HashMap<String, Metric>> = LazyLock::new(|| {
    let blocks: HashMap<String, HashMap<String, Declaration>> =
        toml::from_str(include_str!("../../assets/metrics.toml")).expect("metrics.toml is valid");
    let mut metrics = HashMap::new();
    for (block, declarations) in blocks {
        for (name, declared) in declarations {
            let metric = Metric {
                fold: declared.fold.unwrap_or(sensor_fold(declared.unit)),
                is_cumulative: declared.cumulative,
                is_throughput: declared.throughput,
                is_flag: declared.flag,
                is_constant: declared.constant,
                ..Metric::new(&name, declared.unit, &block, &declared.description, Origin::Sensor)
            };
            metrics.insert(name, metric);
        }
    }
    metrics
});

/// The metric as a sensor. A vendor that derives it from counters changes its origin.
pub fn find(name: &str) -> Option<&'static Metric> {
    METRICS.get(name)
}

/// For a name from our own code or assets.
pub fn metric(name: &str) -> Metric {
    find(name).expect("the name is declared in metrics.toml").clone()
}

pub fn is_declared(name: &str) -> bool {
    find(name).is_some()
}

/// How the instances of a sensor combine, unless it is declared otherwise.
pub fn sensor_fold(unit: Unit) -> Fold {
    match unit {
        Unit::Percent => Fold::Mean,
        Unit::Celsius | Unit::Hertz | Unit::Count => Fold::Max,
        _ => Fold::Sum,
    }
}
