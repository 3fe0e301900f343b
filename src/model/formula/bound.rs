//! User-defined metrics on one agent. They are computed from readings, so they can mix sources.

use std::collections::HashMap;
use std::sync::Arc;

use super::defines::Define;
use super::{Compiler, Defines, Formula, FormulaError, Symbol, Values};
use crate::model::{AgentFrame, Catalogue, Gap, GapKind, Metric, Origin, Reading, Selection};

const BLOCK: &str = "Your own";
const DESCRIPTION: &str = "Defined with --define or in the config.";

/// The user-defined metrics for which one agent has the inputs.
#[derive(Clone, Default)]
pub struct BoundDefines {
    pub catalogue: Arc<Catalogue>,
    /// In the order of the catalogue. Their inputs are indices into `available`.
    formulas: Vec<Formula>,
    available: Vec<Arc<Metric>>,
    bound_to: Vec<Arc<Catalogue>>,
    /// The definitions that did not compile, by name.
    pub(super) errors: HashMap<String, FormulaError>,
}

impl Defines {
    /// Compiles them against one agent's catalogues.
    pub fn bind(&self, catalogues: &[Arc<Catalogue>]) -> BoundDefines {
        let available: Vec<_> = catalogues.iter().flat_map(|c| &c.metrics).cloned().collect();
        let metrics =
            available.iter().enumerate().map(|(at, m)| (m.name.clone(), Symbol::of(m, at)));
        let constants = catalogues.iter().flat_map(|catalogue| &catalogue.constants);
        let constants = constants.map(|(name, value)| (name.clone(), Symbol::Constant(*value)));
        let symbols = self.symbols(metrics.chain(constants));
        let mut compiler = Compiler::new(&symbols);

        let mut catalogue = Catalogue { is_user_defined: true, ..Catalogue::default() };
        let mut bound =
            BoundDefines { available, bound_to: catalogues.to_vec(), ..Default::default() };
        for define @ Define { name, .. } in &self.0 {
            let compiled = if bound.available.iter().any(|metric| metric.name == *name) {
                Err(FormulaError::new(1, "a metric of this name exists"))
            } else {
                compiler.compile(name)
            };
            match compiled {
                Ok(formula) => {
                    catalogue.metrics.push(Arc::new(metric_for(define, &formula)));
                    bound.formulas.push(formula);
                }
                Err(error) => {
                    bound.errors.insert(name.clone(), error);
                }
            }
        }
        BoundDefines { catalogue: Arc::new(catalogue), ..bound }
    }
}

fn metric_for(define: &Define, formula: &Formula) -> Metric {
    let (unit, fold) = formula.unit();
    let origin = Origin::Derived { inputs: Vec::new(), is_coupled: false };
    Metric {
        expression: Some(define.text.clone()),
        dimensions: formula.dimensions.clone(),
        fold,
        ..Metric::new(&define.name, unit, BLOCK, DESCRIPTION, origin)
    }
}

impl BoundDefines {
    /// Adds the readings of the selected ones to `frame`.
    pub fn extend(
        &mut self,
        frame: &mut AgentFrame,
        defines: &Defines,
        selection: &Selection,
        elapsed: f64,
    ) {
        self.rebind_if_changed(&frame.catalogues, defines);
        for index in self.catalogue.choice(frame.id(), selection).metrics {
            frame.readings.push(self.reading(index, &frame.readings, elapsed));
        }
        frame.catalogues.push(self.catalogue.clone());
    }

    /// Binds again if the agent's catalogues have changed.
    pub fn rebind_if_changed(&mut self, catalogues: &[Arc<Catalogue>], defines: &Defines) {
        if self.bound_to.iter().map(Arc::as_ptr).ne(catalogues.iter().map(Arc::as_ptr)) {
            *self = defines.bind(catalogues);
        }
    }

    /// The metrics that they read, by their place in the catalogues that they are bound to.
    pub fn inputs(&self) -> impl Iterator<Item = usize> {
        self.formulas.iter().flat_map(|formula| formula.inputs.iter().copied())
    }

    /// The metric at `index` in the catalogue, computed from `readings` over `elapsed` seconds.
    pub fn reading(&self, index: usize, readings: &[Reading], elapsed: f64) -> Reading {
        let reading = self.evaluate(index, readings, elapsed);
        reading.unwrap_or_else(|gap| Reading::new(&self.catalogue.metrics[index], Err(gap)))
    }

    fn evaluate(&self, index: usize, readings: &[Reading], elapsed: f64) -> Result<Reading, Gap> {
        let metric = &self.catalogue.metrics[index];
        let formula = &self.formulas[index];
        let input = |at: usize| readings.iter().find(|r| r.metric.name == self.available[at].name);
        for &index in &formula.inputs {
            let name = &self.available[index].name;
            let missing = || GapKind::Unsupported.because(format!("there is no value of {name}"));
            let reading = input(index).ok_or_else(missing)?;
            reading.value.clone()?;
            let lacks_parts = reading.instances.is_empty() && reading.metric.instance_count() > 1;
            if lacks_parts && formula.per_instance_inputs.contains(&index) {
                let cause = format!("only the total of {name} is known");
                return Err(GapKind::Unsupported.because(cause));
            }
        }
        let values = |index| input(index).map_or(Values::One(f64::NAN), Values::of);
        // The value of `A / B` is the ratio of two totals, whatever instances they have.
        let total = |at| Values::One(input(at).and_then(Reading::measured).unwrap_or(f64::NAN));
        let mut reading = formula.evaluate_with(elapsed, &values, &total)?.reading(metric, None);
        if let Ok(instances) = formula.evaluate(elapsed, &values) {
            reading.instances = instances.reading(metric, None).instances;
        }
        if reading.value.is_ok() {
            let coverages = formula.inputs.iter().filter_map(|&index| input(index)?.coverage);
            reading.coverage = coverages.reduce(f64::min);
        }
        Ok(reading)
    }
}
