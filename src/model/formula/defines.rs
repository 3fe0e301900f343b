//! The metrics that the user defines, with `--define` or in the config.

use std::collections::BTreeSet;

use super::compile::Symbols;
use super::{Compiler, Expression, Symbol, parse};
use crate::model::{Dependency, InputError};

const MAX_DEFINES: usize = 256;
/// The name for the length of the window. It is 1 wherever counters are rates.
const ELAPSED: &str = "SECONDS";

/// A name, and the text of its expression.
type Source = (String, String);

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Defines(pub(super) Vec<Define>);

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Define {
    pub name: String,
    pub text: String,
    expression: Expression,
}

impl Defines {
    /// Checks all that does not depend on the agents. Of two with the same name, the last wins.
    pub fn new(definitions: impl IntoIterator<Item = Source>) -> Result<Self, InputError> {
        let mut defines = Self::default();
        for (name, text) in definitions {
            let name = name.trim().to_owned();
            let text = text.trim().to_owned();
            if !parse(&name).is_ok_and(|parsed| parsed.names() == [&name]) {
                let rule = "use letters, digits, _ and ., with a letter first";
                return Err(format!("'{name}' is not a valid name: {rule}").into());
            }
            let expression = parse(&text).map_err(|error| error.shown_in(&name, &text))?;
            defines.0.retain(|define| define.name != name);
            defines.0.push(Define { name, text, expression });
            if defines.0.len() > MAX_DEFINES {
                return Err(format!("at most {MAX_DEFINES} metrics can be defined").into());
            }
        }
        // This finds cycles, and definitions that expand too far.
        defines.dependencies()?;
        Ok(defines)
    }

    /// These definitions, followed by `more`.
    pub fn with(&self, more: impl IntoIterator<Item = Source>) -> Result<Self, InputError> {
        Self::new(self.definitions().chain(more))
    }

    pub fn definitions(&self) -> impl Iterator<Item = Source> {
        self.0.iter().map(|define| (define.name.clone(), define.text.clone()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The inputs of each definition. Every name that is not defined here is taken for a counter.
    pub fn dependencies(&self) -> Result<Vec<Dependency>, InputError> {
        let names = self.0.iter().flat_map(|define| define.expression.names());
        let names = Vec::from_iter(BTreeSet::from_iter(names));
        let symbols = self.symbols(names.iter().enumerate().map(|(index, &name)| {
            let dimensions = Vec::new();
            (name.into(), Symbol::Counter { index, dimensions, is_amount: true, fold: None })
        }));
        let mut compiler = Compiler::new(&symbols);
        let dependency = |Define { name, text, .. }: &Define| {
            let formula = compiler.compile(name).map_err(|error| error.shown_in(name, text))?;
            let inputs = formula.inputs.iter().map(|&index| names[index].to_owned()).collect();
            Ok(Dependency { metric: name.clone(), inputs, is_coupled: formula.is_coupled })
        };
        self.0.iter().map(dependency).collect()
    }

    /// `inputs` and these definitions, which hide any input of the same name.
    pub(super) fn symbols(&self, inputs: impl Iterator<Item = (String, Symbol)>) -> Symbols {
        let defined =
            self.0.iter().map(|d| (d.name.clone(), Symbol::Defined(d.expression.clone())));
        inputs.chain([(ELAPSED.into(), Symbol::Elapsed)]).chain(defined).collect()
    }
}
