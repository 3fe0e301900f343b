//! Joins AMD's counter definitions with our portable metrics, for one kind of chip.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::assets::{self, Architecture};
use crate::counting::CounterSetBuilder;
use crate::formula::{Symbol, parse};
use crate::model::{Dimension, Fold, Metric, Origin, Unit};

/// One counter as AMD defines it for one architecture.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub name: String,
    pub description: String,
    /// Empty for a derived counter.
    pub block: String,
    /// Empty for a raw counter.
    pub expression: String,
    pub dimensions: Vec<(Dimension, usize)>,
}

/// What formulas and peaks need to know about an agent.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Chip {
    pub arch: String,
    /// KFD's properties, which AMD's expressions use as constants.
    pub properties: BTreeMap<String, u64>,
}

impl Chip {
    fn property(&self, name: &str) -> Option<f64> {
        self.properties.get(name).filter(|&&value| value > 0).map(|&value| value as f64)
    }

    fn compute_units(&self) -> Option<f64> {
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

/// The counters that our own metrics need, for when AMD's full list is not at hand.
pub fn built_in_definitions(arch: &str) -> Vec<Definition> {
    let definition = |(name, description): (&str, &str)| Definition {
        name: name.into(),
        description: description.into(),
        block: name.split('_').next().unwrap_or_default().replace("SQC", "SQ"),
        ..Definition::default()
    };
    assets::counters(arch).map(definition).collect()
}

/// Raw counters keep the order of `definitions`.
pub fn counter_set(chip: &Chip, definitions: &[Definition]) -> CounterSetBuilder {
    let mut builder = CounterSetBuilder::new(Some(&chip.arch));
    for (name, &value) in &chip.properties {
        builder.symbol(name, Symbol::Constant(value as f64));
    }
    builder.symbol("CU_NUM", Symbol::Constant(chip.compute_units().unwrap_or(f64::NAN)));

    let architecture = Architecture::of(&chip.arch);
    for Definition { name, description, block, dimensions, .. } in definitions {
        let origin = builder.slot_in(block, architecture.slots(block));
        builder.counter(Metric {
            dimensions: dimensions.clone(),
            // Every XCC counts the same cycles, so their sum would be several times too high.
            fold: if block == "GRBM" { Fold::Max } else { Fold::Sum },
            ..Metric::new(name, Unit::PerSecond, block, description, origin)
        });
    }
    for (ours, formula) in assets::portable_metrics(&chip.arch) {
        let metric = Metric {
            expression: Some(formula.into()),
            peak: ours.peak.as_deref().and_then(|name| chip.peak(name)),
            ..Metric::new(&ours.name, ours.unit, &ours.block, &ours.description, Origin::Sensor)
        };
        builder.derive(metric, parse(formula).expect("the formulas in metrics.toml are valid"));
    }
    builder
}
