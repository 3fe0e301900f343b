//! GPU and CPU hardware counters: a terminal monitor, and a small API for counting around a closure.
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
//! # Ok(())
//! # }
//! ```
//!
//! Of vendors' libraries, only NVML is loaded into your program. The others run in the `rocount-top`
//! binary of the same version, which must be on `PATH` or named by the variable `ROCOUNT_TOP_WORKER`.
#![warn(missing_docs)]

mod analysis;
mod api;
mod cli;
mod devices;
mod feed;
mod formats;
mod model;
mod os;
mod sampler;
#[cfg(any(test, feature = "internals"))]
#[doc(hidden)]
pub mod testing;
mod ui;

use std::process::ExitCode;

use clap::Parser;

pub use crate::api::{Agent, Counts, Error, Machine, Metric, Missing};

/// Runs the `rocount-top` command line, and returns its exit status.
pub fn main() -> ExitCode {
    sampler::worker::serve_from_this_program();
    let shed =
        os::privilege::shed().map_err(|error| model::Failure::io("give up privileges", &error));
    match shed.and_then(|()| cli::run(cli::args::Cli::parse())) {
        Ok(status) => status,
        Err(model::Failure::OutputClosed) => ExitCode::SUCCESS,
        Err(failure) => {
            os::stderr::warn(&failure.to_string());
            ExitCode::from(failure.exit_status())
        }
    }
}
