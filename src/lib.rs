//! GPU and CPU hardware counters: a terminal monitor, and a small API for measuring your own code.
//!
//! ```
//! # fn main() -> Result<(), rocount_top::Error> {
//! let machine = rocount_top::Machine::local();
//! for agent in machine.agents()? {
//!     println!("{} is a {} with {} metrics", agent.id, agent.name, agent.metrics.len());
//! }
//!
//! let (block, counts) = machine.collect(&["cpu.page_faults"], || vec![1_u8; 1 << 20])?;
//! match &counts["cpu"]["cpu.page_faults"] {
//!     Ok(faults) => println!("{} bytes took {faults} page faults", block.len()),
//!     Err(missing) => println!("not counted: {missing}"),
//! }
//!
//! let measurement = machine.start(&["cpu.page_faults"])?;
//! // Launch kernels here, and wait for them.
//! for (id, agent) in measurement.stop()?.agents {
//!     for (name, total) in &agent.metrics {
//!         println!("{id} {name}: {:?} {}", total.value, total.unit);
//!     }
//!     agent.findings.iter().for_each(|finding| println!("{id}: {finding}"));
//! }
//! # Ok(())
//! # }
//! ```
//!
//! Of vendors' libraries, only NVML is loaded into your program. The others run in the `rocount-top`
//! binary of the same version, which must be on `PATH` or named by the variable `ROCOUNT_TOP_WORKER`.
//!
//! With `default-features = false` the command line, the terminal and HTTP are left out.
#![warn(missing_docs)]
// Much of the lower layers serves only the command line.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod analysis;
mod api;
#[cfg(feature = "cli")]
mod cli;
mod devices;
mod feed;
#[cfg(feature = "cli")]
mod formats;
mod model;
mod os;
mod sampler;
#[cfg(any(test, feature = "internals"))]
#[doc(hidden)]
pub mod testing;
#[cfg(feature = "cli")]
mod ui;

pub use crate::api::{
    Agent, AgentTotals, Counts, Error, Finding, Machine, Measurement, Metric, Missing, Total,
    Totals, Verdict,
};

/// Runs the `rocount-top` command line, and returns its exit status.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub fn main() -> std::process::ExitCode {
    cli::main()
}

#[cfg(doctest)]
#[doc = include_str!("../docs/rust.md")]
struct Manual;
