//! AMD's hardware performance counters.

mod assets;
mod catalogue;

pub use catalogue::{Chip, built_in_definitions, counter_set};
