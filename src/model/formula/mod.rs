//! AMD's expression language for derived counters.
//!
//! Text is parsed into an [`Expression`], which a [`Compiler`] turns into a [`Formula`] over one
//! agent's counters. A formula is compiled once and evaluated on every window.

mod comparison;
mod compile;
mod defines;
mod evaluate;
mod names;
mod parse;
#[cfg(test)]
mod tests;

pub use comparison::Comparison;
pub use compile::{Compiler, Formula, Symbol};
pub use defines::{BoundDefines, Defines};
pub use evaluate::Values;
pub use names::{check_names, check_survey};
pub use parse::{Expression, dimension_named, parse};

/// A fault in an expression, and where it is.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("column {column}: {message}")]
pub struct FormulaError {
    /// Counted in characters, from 1.
    pub column: usize,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
}
