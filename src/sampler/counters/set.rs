//! An agent's counters, and the metrics derived from them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::model::formula::{Compiler, Expression, Formula, FormulaError, Symbol};
use crate::model::{Catalogue, Claim, Metric, MetricIndex, Origin, SlotPool, Unit, portable};

#[derive(Debug, Default)]
pub struct CounterSet {
    pub catalogue: Arc<Catalogue>,
    pub formulas: HashMap<MetricIndex, Formula>,
}

/// A metric for [`CounterSetBuilder::derive`], which fills in its inputs.
pub fn derived_metric(name: &str, unit: Unit, block: &str, about: &str, formula: &str) -> Metric {
    let origin = Origin::Derived { inputs: Vec::new(), is_coupled: false };
    Metric { expression: Some(formula.into()), ..Metric::new(name, unit, block, about, origin) }
}

/// The same for a portable metric. A vendor gives a `description` only where its own differs.
pub fn portable_metric(name: &str, description: Option<&str>, formula: &str) -> Metric {
    let declared = portable::metric(name);
    let description = description.unwrap_or(&declared.description);
    derived_metric(name, declared.unit, &declared.block, description, formula)
}

/// Counters keep the order in which they were added, ahead of all derived metrics.
#[derive(Default)]
pub struct CounterSetBuilder {
    /// Its metrics are filled in last.
    pub catalogue: Catalogue,
    counters: Vec<Metric>,
    derived: Vec<Metric>,
    /// The names of the derived metrics whose unit follows from their expression.
    inferred: HashSet<String>,
    symbols: HashMap<String, Symbol>,
}

impl CounterSetBuilder {
    pub fn new(arch: Option<&str>) -> Self {
        let catalogue = Catalogue { arch: arch.map(String::from), ..Catalogue::default() };
        Self { catalogue, ..Self::default() }
    }

    /// A claim on one of the `slots` of the pool `name`.
    pub fn claim(&mut self, name: &str, slots: usize) -> Claim {
        let pools = &mut self.catalogue.pools;
        let pool = pools.iter().position(|pool| pool.name == name).unwrap_or_else(|| {
            pools.push(SlotPool { name: name.into(), slots });
            pools.len() - 1
        });
        Claim { pool, slots: 1 }
    }

    /// The origin of a counter that takes one slot.
    pub fn slot_in(&mut self, name: &str, slots: usize) -> Origin {
        Origin::Counter(vec![self.claim(name, slots)])
    }

    pub fn counter(&mut self, metric: Metric) {
        self.symbols.insert(metric.name.clone(), Symbol::of(&metric, self.counters.len()));
        self.counters.push(metric);
    }

    pub fn constant(&mut self, name: &str, value: f64) {
        self.symbols.insert(name.into(), Symbol::Constant(value));
        self.catalogue.constants.push((name.into(), value));
    }

    pub fn has(&self, name: &str) -> bool {
        self.symbols.contains_key(name)
    }

    /// The metric's origin and dimensions follow from the expression.
    pub fn derive(&mut self, metric: Metric, expression: Expression) {
        self.symbols.insert(metric.name.clone(), Symbol::Defined(expression));
        self.derived.push(metric);
    }

    /// Like `derive`, but the metric's unit and fold follow from the expression too.
    pub fn derive_inferring_unit(&mut self, metric: Metric, expression: Expression) {
        self.inferred.insert(metric.name.clone());
        self.derive(metric, expression);
    }

    pub fn collect_by_default(&mut self, names: &[&str]) {
        for metric in self.counters.iter_mut().chain(&mut self.derived) {
            metric.default |= names.contains(&metric.name.as_str());
        }
    }

    /// A derived metric that does not compile on this agent is left out.
    pub fn build(self) -> CounterSet {
        self.build_with_refusals().0
    }

    /// Also gives those that were left out, and why.
    pub fn build_with_refusals(self) -> (CounterSet, Vec<(String, FormulaError)>) {
        let mut compiler = Compiler::new(&self.symbols);
        let mut metrics = self.counters;
        let mut formulas = HashMap::new();
        let mut refused = Vec::new();
        for mut metric in self.derived {
            match compiler.compile(&metric.name) {
                Ok(formula) => {
                    if self.inferred.contains(&metric.name) {
                        (metric.unit, metric.fold) = formula.unit();
                    }
                    let inputs = formula.inputs.clone();
                    metric.origin = Origin::Derived { inputs, is_coupled: formula.is_coupled };
                    metric.dimensions.clone_from(&formula.dimensions);
                    formulas.insert(metrics.len(), formula);
                    metrics.push(metric);
                }
                Err(error) => refused.push((metric.name, error)),
            }
        }
        let metrics = metrics.into_iter().map(Arc::new).collect();
        let catalogue = Arc::new(Catalogue { metrics, ..self.catalogue });
        (CounterSet { catalogue, formulas }, refused)
    }
}
