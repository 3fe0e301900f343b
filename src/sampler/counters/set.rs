use std::collections::HashMap;
use std::sync::Arc;

use crate::model::formula::{Compiler, Expression, Formula, FormulaError, Symbol};
use crate::model::{Catalogue, Claim, Metric, MetricIndex, Origin, SlotPool};

/// An agent's counters and the metrics derived from them.
#[derive(Debug, Default)]
pub struct CounterSet {
    pub catalogue: Arc<Catalogue>,
    pub formulas: HashMap<MetricIndex, Formula>,
}

/// Counters keep the order in which they were added, ahead of all derived metrics.
pub struct CounterSetBuilder {
    /// All of it but the metrics.
    catalogue: Catalogue,
    counters: Vec<Metric>,
    /// Each with whether its unit is to be inferred.
    derived: Vec<(Metric, bool)>,
    symbols: HashMap<String, Symbol>,
}

impl CounterSetBuilder {
    pub fn new(arch: Option<&str>) -> Self {
        Self {
            catalogue: Catalogue { arch: arch.map(String::from), ..Catalogue::default() },
            counters: Vec::new(),
            derived: Vec::new(),
            symbols: HashMap::new(),
        }
    }

    pub fn cost_note(&mut self, cost: &'static str) {
        self.catalogue.cost_note = Some(cost.into());
    }

    /// For counters of which only the vendor's library knows what fits one pass.
    pub fn hide_limits(&mut self) {
        self.catalogue.has_hidden_limits = true;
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
        self.derived.push((metric, false));
    }

    /// Like `derive`, for a definition that states no unit. That too follows from the expression.
    pub fn derive_with_unit(&mut self, metric: Metric, expression: Expression) {
        self.symbols.insert(metric.name.clone(), Symbol::Defined(expression));
        self.derived.push((metric, true));
    }

    pub fn collect_by_default(&mut self, names: &[&str]) {
        let derived = self.derived.iter_mut().map(|(metric, _)| metric);
        for metric in self.counters.iter_mut().chain(derived) {
            metric.default |= names.contains(&metric.name.as_str());
        }
    }

    /// A derived metric that does not compile on this agent is left out.
    pub fn build(self) -> CounterSet {
        self.compile(false).0
    }

    /// Also gives those that were left out, and why.
    pub fn build_with_refusals(self) -> (CounterSet, Vec<(String, FormulaError)>) {
        self.compile(true)
    }

    fn compile(self, suggests: bool) -> (CounterSet, Vec<(String, FormulaError)>) {
        let mut compiler = Compiler::new(&self.symbols);
        compiler.suggests = suggests;
        let mut metrics = self.counters;
        let mut formulas = HashMap::new();
        let mut refused = Vec::new();
        for (mut metric, infers_unit) in self.derived {
            match compiler.compile(&metric.name) {
                Ok(formula) => {
                    if infers_unit {
                        (metric.unit, metric.fold) = formula.unit();
                    }
                    let (inputs, is_coupled) = (formula.inputs.clone(), formula.is_coupled);
                    metric.origin = Origin::Derived { inputs, is_coupled };
                    metric.dimensions.clone_from(&formula.dimensions);
                    formulas.insert(metrics.len(), formula);
                    metrics.push(metric);
                }
                Err(error) => refused.push((metric.name, error)),
            }
        }
        let metrics = metrics.into_iter().map(Arc::new).collect();
        (
            CounterSet { catalogue: Arc::new(Catalogue { metrics, ..self.catalogue }), formulas },
            refused,
        )
    }
}
