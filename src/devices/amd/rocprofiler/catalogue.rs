//! Joins AMD's counter definitions with our portable metrics, for one kind of chip.

use std::collections::BTreeMap;

use super::assets::{self, Architecture};
use crate::model::display::printable;
use crate::model::formula::parse;
use crate::model::{Claim, Fold, Metric, Origin, Unit};
use crate::sampler::counters::{CounterSetBuilder, derived_metric};
use crate::sampler::worker::Definition;

/// The agent's properties that AMD's expressions name.
const CONSTANTS: [&str; 6] = [
    "simd_count",
    "simd_per_cu",
    "array_count",
    "simd_arrays_per_engine",
    "wave_front_size",
    "num_xcc",
];

/// What formulas and peaks need to know about an agent.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Chip {
    pub arch: String,
    /// KFD's properties, which AMD's expressions use as constants.
    properties: BTreeMap<&'static str, u64>,
}

impl Chip {
    /// `property` gives KFD's value for a key.
    pub fn new(arch: &str, property: impl Fn(&str) -> Option<u64>) -> Self {
        let keys = CONSTANTS.into_iter().chain(["max_engine_clk_fcompute", "device_id"]);
        Self {
            arch: arch.into(),
            properties: keys.filter_map(|key| Some((key, property(key)?))).collect(),
        }
    }

    fn property(&self, name: &str) -> Option<f64> {
        self.properties.get(name).filter(|&&value| value > 0).map(|&value| value as f64)
    }

    pub(super) fn compute_units(&self) -> Option<f64> {
        Some(self.property("simd_count")? / self.property("simd_per_cu")?)
    }

    /// A number, or one of the names in `peaks.toml`.
    fn peak(&self, name: &str) -> Option<f64> {
        match name.strip_suffix("_PEAK") {
            None => name.parse().ok(),
            Some("MEMORY") => {
                let units = self.compute_units().map(|units| units as u32);
                assets::memory_peak(*self.properties.get("device_id")?, units)
            }
            Some(kind) => {
                let per_clock = Architecture::of(&self.arch).per_clock.get(kind)?;
                let clock = self.property("max_engine_clk_fcompute")? * 1e6;
                Some(per_clock * self.compute_units()? * clock)
            }
        }
    }
}

/// The counters that the portable metrics need, for when AMD's full list is not at hand.
pub fn built_in_definitions(arch: &str) -> Vec<Definition> {
    let definition = |(name, description): (&str, &str)| Definition {
        name: name.into(),
        description: description.into(),
        block: name.split('_').next().unwrap_or_default().replace("SQC", "SQ"),
        ..Definition::default()
    };
    assets::counters(arch).map(definition).collect()
}

/// Whether only the hardware can work out this derived counter.
pub fn is_accumulated(expression: &str) -> bool {
    expression.contains("accumulate(")
}

/// The SDK gives such a counter as a mean since the start, so it is restarted for every window.
pub fn is_gauge(metric: &Metric) -> bool {
    metric.expression.as_deref().is_some_and(is_accumulated)
}

/// Whether `assets/amd/metrics.toml` has a formula for `name`.
pub fn has_built_in_formula(arch: &str, name: &str) -> bool {
    assets::metric_formulas(arch).any(|(metric, _)| metric.name == name)
}

/// Our metrics replace AMD's of the same name.
pub fn counter_set(chip: &Chip, definitions: &[Definition]) -> CounterSetBuilder {
    let mut builder = CounterSetBuilder::new(Some(&chip.arch));
    // An unknown constant is NaN, so that what needs it is still listed, and evaluates to a gap.
    for name in CONSTANTS {
        builder.constant(name, chip.property(name).unwrap_or(f64::NAN));
    }
    if !definitions.iter().any(|definition| definition.name == "CU_NUM") {
        builder.constant("CU_NUM", chip.compute_units().unwrap_or(f64::NAN));
    }
    let is_defined = |name: &str| definitions.iter().any(|definition| definition.name == name);
    let has_inputs = |formula: &&str| {
        parse(formula).is_ok_and(|expression| expression.names().into_iter().all(is_defined))
    };
    for (entry, formula) in assets::metric_formulas(&chip.arch) {
        let formula = entry.preferred(&chip.arch).filter(has_inputs).unwrap_or(formula);
        let peak = entry.peak.as_deref().and_then(|name| chip.peak(name));
        let expression = parse(formula).expect("the formulas in metrics.toml are valid");
        builder.derive(Metric { peak, ..entry.metric(formula) }, expression);
    }
    for definition in definitions {
        if !builder.has(&definition.name) {
            add(&mut builder, Architecture::of(&chip.arch), definition, definitions);
        }
    }
    builder
}

fn add(
    builder: &mut CounterSetBuilder,
    architecture: &Architecture,
    definition: &Definition,
    all: &[Definition],
) {
    let name = printable(&definition.name);
    let description = Vec::from_iter(definition.description.split_whitespace()).join(" ");
    let description = printable(&description);
    if definition.expression.is_empty() {
        let block = printable(&definition.block);
        let origin = builder.slot_in(&block, architecture.slots(&block));
        builder.counter(Metric {
            // Every XCC counts the same cycles, so their sum would be several times too high.
            fold: if block == "GRBM" { Fold::Max } else { Fold::Sum },
            dimensions: definition.dimensions.clone(),
            ..Metric::new(&name, Unit::PerSecond, &block, &description, origin)
        });
        return;
    }
    let Ok(expression) = parse(&definition.expression) else { return };
    let formula = printable(&definition.expression);
    let metric = derived_metric(&name, Unit::Count, "Derived", &description, &formula);
    if !is_accumulated(&formula) {
        builder.derive_inferring_unit(metric, expression);
        return;
    }
    // It takes more SQ slots than the SDK checks for, and must not share a pass with the counter
    // that it accumulates. Giving it the whole block rules out both.
    let sq_slots = architecture.slots("SQ");
    let mut claims = vec![Claim { slots: sq_slots, ..builder.claim("SQ", sq_slots) }];
    let is_outside_sq = |input: &&Definition| !input.block.is_empty() && input.block != "SQ";
    for name in expression.names() {
        if let Some(input) = all.iter().filter(is_outside_sq).find(|input| input.name == name) {
            claims.push(builder.claim(&input.block, architecture.slots(&input.block)));
        }
    }
    builder.counter(Metric { origin: Origin::Counter(claims), fold: Fold::Mean, ..metric });
}
