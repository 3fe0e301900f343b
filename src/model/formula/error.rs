//! A mistake in an expression, and where it is.

use std::sync::Arc;

use super::defines::SIDE_PREFIX;
use crate::model::InputError;

/// How much of the expression is shown on each side of the mistake.
const CONTEXT_CHARS: usize = 60;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("column {column}: {prefix}{problem}")]
pub struct FormulaError {
    /// Counted in characters, from 1.
    pub column: usize,
    /// `in NAME: ` if the mistake is inside a definition that is named at `column`.
    prefix: String,
    problem: Problem,
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
enum Problem {
    #[error("{0}")]
    Invalid(String),
    /// Finding the nearest name is slow, so it is done only if the error is shown.
    #[error("{}", InputError::unknown("name", .name, .known.iter().filter(|it| !it.starts_with(SIDE_PREFIX))))]
    UnknownName { name: String, known: Arc<[String]> },
}

impl FormulaError {
    pub(super) fn new(column: usize, message: impl ToString) -> Self {
        Self { column, prefix: String::new(), problem: Problem::Invalid(message.to_string()) }
    }

    pub(super) fn unknown_name(column: usize, name: &str, known: Arc<[String]>) -> Self {
        let problem = Problem::UnknownName { name: name.into(), known };
        Self { column, prefix: String::new(), problem }
    }

    pub(super) fn within(self, definition: &str, column: usize) -> Self {
        Self { column, prefix: format!("in {definition}: "), ..self }
    }

    /// The message, then the expression `text` with a caret under the mistake.
    pub fn shown_in(&self, name: &str, text: &str) -> InputError {
        let skipped = self.column.saturating_sub(CONTEXT_CHARS);
        let excerpt = text.chars().skip(skipped).take(2 * CONTEXT_CHARS);
        let excerpt: String = excerpt.map(|c| if c.is_whitespace() { ' ' } else { c }).collect();
        InputError::from(format!("{self}\n{excerpt}\n{:>1$}", '^', self.column - skipped)).at(name)
    }
}
