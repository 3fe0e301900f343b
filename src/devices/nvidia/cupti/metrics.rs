//! What CUPTI's names mean, and the metrics that `assets/nvidia/metrics.toml` builds on them.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::model::Unit;
use crate::sampler::worker::Definition;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MetricsFile {
    product: Vec<Product>,
    metric: Vec<MetricFormula>,
}

/// A counter of our own, whose value in each sample is the product of two of CUPTI's.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Product {
    name: String,
    description: String,
    factors: [String; 2],
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MetricFormula {
    pub name: String,
    pub description: Option<String>,
    formula: String,
}

static FILE: LazyLock<MetricsFile> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../../assets/nvidia/metrics.toml"))
        .expect("metrics.toml is valid")
});

pub fn formulas() -> &'static [MetricFormula] {
    &FILE.metric
}

impl MetricFormula {
    /// The formula with each counter under the name that it has among a chip's `counters`.
    pub fn for_chip(&self, counters: &[Definition]) -> String {
        let in_group = |word| {
            let suffix = format!(".{word}");
            let mut names = counters.iter().map(|counter| counter.name.as_str());
            names.find(|name| name.ends_with(&suffix)).unwrap_or(word)
        };
        self.formula.split(' ').map(in_group).collect::<Vec<_>>().join(" ")
    }
}

/// The counters that the formulas name, which stand in for a chip's until CUPTI has listed those.
pub fn built_in_counters() -> Vec<Definition> {
    let words = formulas().iter().flat_map(|metric| metric.formula.split(' '));
    let counters = words.filter(|word| word.contains("__"));
    counters.map(|name| Definition { name: name.into(), ..Definition::default() }).collect()
}

/// Our products, in each group of `listed` that has their factors.
pub fn products_of(listed: &[Definition]) -> Vec<Definition> {
    let is_listed = |name: &String| listed.iter().any(|counter| counter.name == *name);
    let mut products = Vec::new();
    for Product { name, description, factors: [first, _] } in &FILE.product {
        for group in listed.iter().filter_map(|counter| counter.name.strip_suffix(first)) {
            let name = format!("{group}{name}");
            if factors(&name).iter().all(is_listed) {
                let description = description.clone();
                products.push(Definition { name, description, ..Definition::default() });
            }
        }
    }
    products
}

/// What CUPTI must sample for `counter`: the factors of a product, and otherwise the counter itself.
pub fn factors(counter: &str) -> Vec<String> {
    let of_product = FILE.product.iter().find_map(|product| {
        let group = counter.strip_suffix(&product.name)?;
        Some(product.factors.iter().map(|factor| format!("{group}{factor}")).collect())
    });
    of_product.unwrap_or_else(|| vec![counter.into()])
}

/// Whether a counter adds up over time, as opposed to being a share or a ratio.
pub fn is_amount(counter: &str) -> bool {
    counter.ends_with(".sum") || counter.ends_with(".avg")
}

pub fn unit_of(counter: &str) -> Unit {
    if !is_amount(counter) {
        return if counter.contains(".pct") { Unit::Percent } else { Unit::Count };
    }
    // A TPC's bytes are those allocated, summed over cycles.
    let is_traffic = counter.contains("_bytes") && !counter.contains("tpc__");
    if is_traffic { Unit::BytesPerSecond } else { Unit::PerSecond }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_formula_takes_the_counter_from_whichever_group_the_chip_has() {
        let launches = formulas().iter().find(|metric| metric.name == "kernel.launches").unwrap();
        let on_chip_with = |groups: &[&str]| {
            let name = |group| format!("{group}gr__dispatch_count.sum");
            let define = |group| Definition { name: name(group), ..Definition::default() };
            launches.for_chip(&groups.iter().map(define).collect::<Vec<_>>())
        };
        assert_eq!(on_chip_with(&["", "FE_A.TriageAC."]), "FE_A.TriageAC.gr__dispatch_count.sum");
        assert_eq!(on_chip_with(&["OTHER.Triage.sys", ""]), "gr__dispatch_count.sum");
    }
}
