//! AMD's expression language for derived counters.
//!
//! Text is parsed into an [`Expression`], which a [`Compiler`] turns into a [`Formula`] over one
//! agent's counters. A formula is compiled once and evaluated on every window.

mod bound;
mod comparison;
mod compile;
mod condition;
mod defines;
mod error;
mod evaluate;
mod names;
mod parse;
#[cfg(test)]
mod tests;
mod units;

pub use bound::BoundDefines;
pub use comparison::Comparison;
pub use compile::{Compiler, Formula, Symbol};
pub use defines::Defines;
pub use error::FormulaError;
pub use evaluate::Values;
pub use names::{check_in_frame, check_names, unknown_metric, unknown_names};
pub use parse::{Expression, dimension_named, parse};

pub use self::condition::{Condition, Logic, Term};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
}
