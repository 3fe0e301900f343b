//! The user's own metrics. They are computed from readings, so they can mix any sources.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Compiler, Expression, Formula, FormulaError, Symbol, Values, parse};
use crate::model::{
    AgentFrame, Catalogue, Dependency, Gap, GapKind, Metric, Origin, Reading, Selection,
};

const BLOCK: &str = "Your own";
const MAX_DEFINES: usize = 256;
/// The length of the window. It is 1 wherever counters are rates.
const ELAPSED: &str = "SECONDS";

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Defines(Vec<Define>);

#[derive(Debug, Clone, PartialEq)]
struct Define {
    name: String,
    text: String,
    expression: Expression,
}

impl Defines {
    /// Checks all that can be checked without knowing the agents. Of two with one name, the last wins.
    pub fn new(definitions: impl IntoIterator<Item = (String, String)>) -> Result<Self, String> {
        let mut defines = Self::default();
        for (name, text) in definitions {
            let (name, text) = (name.trim().to_owned(), text.trim().to_owned());
            if !parse(&name).is_ok_and(|parsed| parsed.names() == [&name]) {
                return Err(format!(
                    "'{name}' is no name: use letters, digits, _ and ., a letter first"
                ));
            }
            let expression = parse(&text).map_err(|error| error.shown_in(&name, &text))?;
            defines.0.retain(|define| define.name != name);
            defines.0.push(Define { name, text, expression });
            if defines.0.len() > MAX_DEFINES {
                return Err(format!("at most {MAX_DEFINES} metrics can be defined"));
            }
        }
        defines.dependencies().map(|_| defines)
    }

    /// These and `more`.
    pub fn with(&self, more: impl IntoIterator<Item = (String, String)>) -> Result<Self, String> {
        Self::new(self.definitions().chain(more))
    }

    /// Each name with its expression.
    pub fn definitions(&self) -> impl Iterator<Item = (String, String)> {
        self.0.iter().map(|define| (define.name.clone(), define.text.clone()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes every other name for a counter.
    pub fn dependencies(&self) -> Result<Vec<Dependency>, String> {
        let mut names: Vec<_> =
            self.0.iter().flat_map(|define| define.expression.names()).collect();
        names.sort_unstable();
        names.dedup();
        let input =
            |index| Symbol::Counter { index, dimensions: Vec::new(), is_amount: true, fold: None };
        let symbols =
            self.over(names.iter().enumerate().map(|(at, name)| ((*name).into(), input(at))));
        let mut compiler = Compiler::new(&symbols);
        let need = |Define { name, text, .. }: &Define| {
            let formula = compiler.compile(name).map_err(|error| error.shown_in(name, text))?;
            let inputs = formula.inputs.iter().map(|&at| names[at].to_owned()).collect();
            Ok(Dependency { metric: name.clone(), inputs, is_coupled: formula.is_coupled })
        };
        self.0.iter().map(need).collect()
    }

    fn over(&self, others: impl Iterator<Item = (String, Symbol)>) -> HashMap<String, Symbol> {
        let own = self.0.iter().map(|d| (d.name.clone(), Symbol::Defined(d.expression.clone())));
        others.chain([(ELAPSED.into(), Symbol::Elapsed)]).chain(own).collect()
    }

    /// Compiles them over one agent's catalogues.
    pub fn bind(&self, catalogues: &[Arc<Catalogue>]) -> BoundDefines {
        let offered: Vec<_> = catalogues.iter().flat_map(|catalogue| &catalogue.metrics).collect();
        let metrics = offered.iter().enumerate().map(|(at, m)| (m.name.clone(), Symbol::of(m, at)));
        let constants = catalogues.iter().flat_map(|catalogue| &catalogue.constants);
        let constants = constants.map(|(name, value)| (name.clone(), Symbol::Constant(*value)));
        let symbols = self.over(metrics.chain(constants));
        let mut compiler = Compiler::new(&symbols);

        let (mut bound, mut metrics) = (BoundDefines::default(), Vec::new());
        for Define { name, text, .. } in &self.0 {
            let compiled = if offered.iter().any(|metric| metric.name == *name) {
                Err(FormulaError { column: 1, message: "a metric of this name exists".into() })
            } else {
                compiler.compile(name)
            };
            match compiled {
                Ok(formula) => {
                    let (unit, fold) = formula.unit();
                    let origin = Origin::Derived { inputs: Vec::new(), is_coupled: false };
                    metrics.push(Arc::new(Metric {
                        expression: Some(text.clone()),
                        dimensions: formula.dimensions.clone(),
                        fold,
                        ..Metric::new(
                            name,
                            unit,
                            BLOCK,
                            "Defined with --define or in the config.",
                            origin,
                        )
                    }));
                    bound.formulas.push(formula);
                }
                Err(error) => {
                    bound.refused.push((name.clone(), error.column, error.shown_in(name, text)))
                }
            }
        }
        BoundDefines {
            catalogue: Arc::new(Catalogue {
                metrics,
                is_user_defined: true,
                ..Catalogue::default()
            }),
            offered: offered.into_iter().cloned().collect(),
            bound_to: catalogues.to_vec(),
            ..bound
        }
    }

    /// Fails if the metric `name` works on none of `agents`, with the error that got furthest.
    pub fn check(name: &str, agents: &[BoundDefines]) -> Result<(), String> {
        let refusal =
            |bound: &BoundDefines| bound.refused.iter().find(|(own, ..)| own == name).cloned();
        let refusals: Option<Vec<_>> = agents.iter().rev().map(refusal).collect();
        let furthest = refusals.into_iter().flatten().max_by_key(|&(_, column, _)| column);
        furthest.map_or(Ok(()), |(.., message)| Err(message))
    }
}

/// Those of the user's metrics that one agent has the inputs for.
#[derive(Clone, Default)]
pub struct BoundDefines {
    pub catalogue: Arc<Catalogue>,
    /// In the order of the catalogue. Their inputs are places in `offered`.
    formulas: Vec<Formula>,
    offered: Vec<Arc<Metric>>,
    bound_to: Vec<Arc<Catalogue>>,
    refused: Vec<(String, usize, String)>,
}

impl BoundDefines {
    /// Adds the selected ones to `frame`.
    pub fn extend(
        &mut self,
        frame: &mut AgentFrame,
        defines: &Defines,
        selection: &Selection,
        elapsed: f64,
    ) {
        self.follow(&frame.catalogues, defines);
        for at in self.catalogue.choice(frame.id(), selection).metrics {
            frame.readings.push(self.reading(at, &frame.readings, elapsed));
        }
        frame.catalogues.push(self.catalogue.clone());
    }

    /// Binds anew if `catalogues` are not those that it was bound to.
    pub fn follow(&mut self, catalogues: &[Arc<Catalogue>], defines: &Defines) {
        if self.bound_to.iter().map(Arc::as_ptr).ne(catalogues.iter().map(Arc::as_ptr)) {
            *self = defines.bind(catalogues);
        }
    }

    /// The metric at this place in the catalogue, from `readings` over `elapsed` seconds.
    pub fn reading(&self, at: usize, readings: &[Reading], elapsed: f64) -> Reading {
        let (metric, formula) = (&self.catalogue.metrics[at], &self.formulas[at]);
        let input =
            |index: usize| readings.iter().find(|r| r.metric.name == self.offered[index].name);
        let gap = |&index: &usize| -> Option<Gap> {
            let name = &self.offered[index].name;
            let Some(reading) = input(index) else {
                return Some(GapKind::Unsupported.because(format!("there is no value of {name}")));
            };
            let is_lumped = reading.instances.is_empty() && reading.metric.instance_count() > 1;
            let lumped =
                || GapKind::Unsupported.because(format!("only the total of {name} is known"));
            reading
                .value
                .clone()
                .err()
                .or((is_lumped && formula.spread_inputs.contains(&index)).then(lumped))
        };
        let missing = formula.inputs.iter().find_map(gap);
        let values = |index| input(index).map_or(Values::One(f64::NAN), Values::of);
        let figure = |index| input(index).and_then(Reading::measured).unwrap_or(f64::NAN);
        let mut reading = match (formula.evaluate_on_figures(elapsed, &values, &figure), missing) {
            (_, Some(gap)) | (Err(gap), _) => return Reading::new(metric, Err(gap)),
            (Ok(whole), None) => whole.reading(metric, None),
        };
        if let Ok(instances) = formula.evaluate(elapsed, &values) {
            reading.instances = instances.reading(metric, None).instances;
        }
        let coverages = formula.inputs.iter().filter_map(|&index| input(index)?.coverage);
        reading.coverage = coverages.reduce(f64::min).filter(|_| reading.value.is_ok());
        reading
    }
}

impl FormulaError {
    /// The message, then the expression with a caret under the fault.
    pub fn shown_in(&self, name: &str, text: &str) -> String {
        const CONTEXT: usize = 60;
        let skipped = self.column.saturating_sub(CONTEXT);
        let excerpt = text.chars().skip(skipped).take(2 * CONTEXT);
        let excerpt: String = excerpt.map(|c| if c.is_whitespace() { ' ' } else { c }).collect();
        format!("{name}: {self}\n{excerpt}\n{:>1$}", '^', self.column - skipped)
    }
}
