//! The files of `assets/amd` that describe counters. Each explains its own keys.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::devices::amd::arch_matches;
use crate::model::{Metric, Unit};
use crate::sampler::counters::{derived_metric, portable_metric};

const COUNTERS: &str = include_str!("../../../../assets/amd/counters.tsv");

static METRICS: LazyLock<MetricsFile> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../../assets/amd/metrics.toml"))
        .expect("metrics.toml is valid")
});
static PEAKS: LazyLock<PeaksFile> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../../assets/amd/peaks.toml")).expect("peaks.toml is valid")
});

#[derive(Deserialize)]
struct MetricsFile {
    metric: Vec<MetricFormula>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MetricFormula {
    pub name: String,
    unit: Option<Unit>,
    block: Option<String>,
    description: Option<String>,
    pub peak: Option<String>,
    formula: BTreeMap<String, String>,
    #[serde(default)]
    preferred: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct PeaksFile {
    arch: Vec<Architecture>,
    instances: BTreeMap<String, BTreeMap<String, usize>>,
    memory: Memory,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Architecture {
    names: String,
    slots: BTreeMap<String, usize>,
    #[serde(default)]
    pub per_clock: BTreeMap<String, f64>,
    /// The blocks whose counters have only 32 bits.
    #[serde(default)]
    pub narrow: Vec<String>,
    #[serde(default)]
    pub units_per_instance: BTreeMap<String, usize>,
    pub warning: Option<String>,
}

#[derive(Deserialize)]
struct Memory {
    products: Vec<Product>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Product {
    devices: Vec<u64>,
    compute_units: Option<u32>,
    peak: f64,
}

/// The names and descriptions of the counters that the portable metrics need on `arch`.
pub fn counters(arch: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    COUNTERS.lines().skip(1).filter_map(move |line| {
        let mut cells = line.split('\t');
        let (name, globs, description) = (cells.next()?, cells.next()?, cells.next()?);
        arch_matches(arch, globs).then_some((name, description))
    })
}

/// The metrics that have a formula for `arch`, each with that formula.
pub fn metric_formulas(arch: &str) -> impl Iterator<Item = (&'static MetricFormula, &'static str)> {
    METRICS
        .metric
        .iter()
        .filter_map(move |metric| Some((metric, formula_for(arch, &metric.formula)?)))
}

fn formula_for<'f>(arch: &str, formulas: &'f BTreeMap<String, String>) -> Option<&'f str> {
    formulas
        .iter()
        .find(|(globs, _)| arch_matches(arch, globs))
        .map(|(_, formula)| formula.as_str())
}

impl MetricFormula {
    /// A better formula, for an SDK or a file that has its counters.
    pub fn preferred(&self, arch: &str) -> Option<&str> {
        formula_for(arch, &self.preferred)
    }

    pub fn metric(&self, formula: &str) -> Metric {
        match (self.unit, &self.block, self.description.as_deref()) {
            (Some(unit), Some(block), Some(about)) => {
                derived_metric(&self.name, unit, block, about, formula)
            }
            (.., description) => portable_metric(&self.name, description, formula),
        }
    }
}

impl Architecture {
    pub fn of(arch: &str) -> &'static Self {
        PEAKS
            .arch
            .iter()
            .find(|known| arch_matches(arch, &known.names))
            .expect("the last entry is *")
    }

    pub fn slots(&self, block: &str) -> usize {
        self.slots.get(block).copied().unwrap_or(1)
    }
}

/// How many instances of `block` the chip has, where some SDK is known to read fewer.
pub fn instance_count(arch: &str, block: &str) -> Option<usize> {
    PEAKS.instances.get(arch)?.get(block).copied()
}

/// In bytes per second.
pub fn memory_peak(device: u64, compute_units: Option<u32>) -> Option<f64> {
    let matches = |product: &&Product| {
        product.devices.contains(&device)
            && product.compute_units.is_none_or(|n| Some(n) == compute_units)
    };
    PEAKS.memory.products.iter().find(matches).map(|product| product.peak * 1e9)
}
