use std::collections::HashMap;
use std::sync::Arc;

use crate::formula::{Compiler, Expression, Formula, FormulaError, Symbol};
use crate::model::{Catalogue, Fold, Metric, MetricIndex, Origin, Pool, Unit};

/// An agent's counters and the metrics derived from them.
#[derive(Debug, Default)]
pub struct CounterSet {
    pub catalogue: Arc<Catalogue>,
    pub(super) formulas: HashMap<MetricIndex, Formula>,
}

/// Counters keep the order in which they were added, ahead of all derived metrics.
pub struct CounterSetBuilder {
    arch: Option<String>,
    pools: Vec<Pool>,
    counters: Vec<Metric>,
    /// Each with whether its unit is to be inferred.
    derived: Vec<(Metric, bool)>,
    symbols: HashMap<String, Symbol>,
}

impl CounterSetBuilder {
    pub fn new(arch: Option<&str>) -> Self {
        let symbols = HashMap::from([("SECONDS".to_owned(), Symbol::Elapsed)]);
        let arch = arch.map(String::from);
        Self { arch, pools: Vec::new(), counters: Vec::new(), derived: Vec::new(), symbols }
    }

    /// The origin of a counter that takes one of the `slots` of the pool `name`.
    pub fn slot_in(&mut self, name: &str, slots: usize) -> Origin {
        let pool = self.pools.iter().position(|pool| pool.name == name).unwrap_or_else(|| {
            self.pools.push(Pool { name: name.into(), slots });
            self.pools.len() - 1
        });
        Origin::Counter { pool, slots: 1 }
    }

    pub fn counter(&mut self, metric: Metric) {
        let dimensions = metric.dimensions.clone();
        let symbol = Symbol::Counter { index: self.counters.len(), dimensions };
        self.symbols.insert(metric.name.clone(), symbol);
        self.counters.push(metric);
    }

    /// Gives formulas a name that is no metric.
    pub fn symbol(&mut self, name: &str, symbol: Symbol) {
        self.symbols.insert(name.into(), symbol);
    }

    pub fn has(&self, name: &str) -> bool {
        self.symbols.contains_key(name)
    }

    /// The metric's origin and dimensions follow from the expression.
    pub fn derive(&mut self, metric: Metric, expression: Expression) {
        self.symbol(&metric.name, Symbol::Defined(expression));
        self.derived.push((metric, false));
    }

    /// Like `derive`, for a definition that states no unit. That too follows from the expression.
    pub fn derive_with_unit(&mut self, metric: Metric, expression: Expression) {
        self.symbol(&metric.name, Symbol::Defined(expression));
        self.derived.push((metric, true));
    }

    pub fn collect_by_default(&mut self, names: &[&str]) {
        let derived = self.derived.iter_mut().map(|(metric, _)| metric);
        for metric in self.counters.iter_mut().chain(derived) {
            metric.default |= names.contains(&metric.name.as_str());
        }
    }

    /// A derived metric that does not compile on this agent is left out, and returned.
    pub fn build(self) -> (CounterSet, Vec<(String, FormulaError)>) {
        let mut compiler = Compiler::new(&self.symbols);
        let mut metrics = self.counters;
        let mut formulas = HashMap::new();
        let mut refused = Vec::new();
        for (mut metric, infers_unit) in self.derived {
            match compiler.compile(&metric.name) {
                Ok(formula) => {
                    if infers_unit {
                        (metric.unit, metric.fold) = match formula.degree {
                            1 => (Unit::PerSecond, Fold::Sum),
                            0 if formula.times_hundred => (Unit::Percent, Fold::Mean),
                            _ => (Unit::Count, Fold::Mean),
                        };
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
        let catalogue = Arc::new(Catalogue { metrics, pools: self.pools, arch: self.arch });
        (CounterSet { catalogue, formulas }, refused)
    }
}
