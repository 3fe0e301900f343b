//! AMD's hardware performance counters, through rocprofiler-sdk in a worker.
//!
//! Nothing here touches a GPU until a counter is selected on it.

mod assets;
mod catalogue;
mod counters;
mod defs;
mod offer;
mod sdk;
mod shared_worker;
#[cfg(test)]
mod tests;
mod visibility;

pub use catalogue::{Chip, built_in_definitions, counter_set, is_ours};
pub use defs::definitions_for;
pub use sdk::load as load_sdk;
pub use shared_worker::{Fleet, WORKER, listing_worker};
pub use visibility::{has_perfmon, level_fix, needs_stable_level};
