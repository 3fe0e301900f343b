//! What is kept of the rows of a file while they are sorted.

use serde::{Deserialize, Serialize};

use crate::model::Gap;

/// Rows that follow one another, and are of one dispatch and one pass.
#[derive(Default, Serialize, Deserialize)]
pub struct Part {
    pub head: Head,
    pub cells: Vec<Cell>,
}

/// What the first row says of the dispatch.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Head {
    pub line: u64,
    pub id: String,
    pub kernel: String,
    pub agent: String,
    pub pass: String,
    /// `None` if the file has no times.
    pub seconds: Option<Result<f64, Gap>>,
}

#[derive(Serialize, Deserialize)]
pub struct Cell {
    /// An index into the file's labels, which are names such as `TCC_HIT[3]`.
    pub label: usize,
    pub lines_after_head: u64,
    pub value: Value,
}

/// A whole number is stored apart, since it takes far fewer bytes than a float.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Value {
    Empty,
    Whole(u32),
    Float(f64),
}

impl Value {
    pub fn new(count: Option<f64>) -> Self {
        match count {
            None => Self::Empty,
            Some(count) if f64::from(count as u32).to_bits() == count.to_bits() => {
                Self::Whole(count as u32)
            }
            Some(count) => Self::Float(count),
        }
    }

    pub fn count(self) -> Option<f64> {
        match self {
            Self::Empty => None,
            Self::Whole(count) => Some(count.into()),
            Self::Float(count) => Some(count),
        }
    }
}
