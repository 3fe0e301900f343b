//! The metrics that the user defines, with `--define` or in the config.

use std::collections::BTreeSet;

use super::compile::Symbols;
use super::{Comparison, Compiler, Expression, Symbol, parse};
use crate::model::{Dependency, InputError};

const MAX_DEFINES: usize = 256;
/// The name for the length of the window. It is 1 wherever counters are rates.
const ELAPSED: &str = "SECONDS";
pub(super) const SIDE_PREFIX: char = '#';

/// A name, and the text of its expression.
type Source = (String, String);

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Defines(pub(super) Vec<Define>);

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Define {
    pub name: String,
    /// What messages call it.
    pub title: String,
    pub text: String,
    expression: Expression,
}

impl Defines {
    /// Checks all that does not depend on the agents. Of two with the same name, the last wins.
    pub fn new(definitions: impl IntoIterator<Item = Source>) -> Result<Self, InputError> {
        Self::default().with(definitions)
    }

    /// These definitions, followed by `more`.
    pub fn with(&self, more: impl IntoIterator<Item = Source>) -> Result<Self, InputError> {
        let mut defines = self.clone();
        for (name, text) in more {
            let name = name.trim();
            if !parse(name).is_ok_and(|parsed| parsed.names() == [name]) {
                let rule = "use letters, digits, _ and ., with a letter first";
                return Err(format!("'{name}' is not a valid name: {rule}").into());
            }
            defines.add(name.into(), name.into(), text.trim())?;
        }
        // This finds cycles, and definitions that expand too far.
        defines.dependencies()?;
        Ok(defines)
    }

    /// Defines both sides of `comparison` as metrics, and returns their names, which no user can type.
    pub fn add_sides(&mut self, comparison: &Comparison) -> Result<[String; 2], InputError> {
        let names = [0, 1].map(|side| format!("{SIDE_PREFIX}{}", self.0.len() + side));
        for (name, text) in names.iter().zip(&comparison.sides) {
            self.add(name.clone(), format!("'{}'", comparison.text), text)?;
        }
        self.dependencies()?;
        Ok(names)
    }

    fn add(&mut self, name: String, title: String, text: &str) -> Result<(), InputError> {
        let expression = parse(text).map_err(|error| error.shown_in(&title, text))?;
        self.0.retain(|define| define.name != name);
        self.0.push(Define { name, title, text: text.into(), expression });
        if self.0.len() > MAX_DEFINES {
            return Err(format!("at most {MAX_DEFINES} metrics can be defined").into());
        }
        Ok(())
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
        let dependency = |Define { name, title, text, .. }: &Define| {
            let formula = compiler.compile(name).map_err(|error| error.shown_in(title, text))?;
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
