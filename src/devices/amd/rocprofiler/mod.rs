//! AMD's hardware performance counters, through rocprofiler-sdk in a worker.
//!
//! Nothing here touches a GPU until a counter is selected on it.

mod access;
mod assets;
mod backend;
mod catalogue;
mod counters;
mod defs;
mod false_zeros;
mod instances;
mod sdk;
mod shared_worker;
mod takeover;
#[cfg(test)]
mod tests;

pub use access::{check_order, has_perfmon, level_fix, needs_stable_level};
pub use assets::Architecture;
pub use catalogue::{Chip, built_in_definitions, counter_set, has_built_in_formula};
pub use defs::definitions_for;
pub use sdk::load;
pub use shared_worker::{SERVICE, SharedWorker, listing_worker};
