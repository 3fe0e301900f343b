//! A terminal monitor for GPU hardware counters. `docs/architecture.md` is the map of this crate.

#[cfg(feature = "bench")]
#[doc(hidden)]
pub mod bench;
mod cli;
mod commands;
mod config;
mod counting;
mod doctor;
mod error;
mod eval;
mod export;
mod formula;
mod model;
mod sampler;
mod signals;
mod sources;
#[cfg(test)]
mod testing;
mod text;
mod ui;
mod worker;

use std::process::ExitCode;

use clap::Parser;

/// Runs the `rocount-top` command line, and returns its exit status.
pub fn main() -> ExitCode {
    match commands::run(cli::Cli::parse()) {
        Ok(status) => status,
        Err(error::Failure::OutputClosed) => ExitCode::SUCCESS,
        Err(failure) => {
            text::warn(&failure.to_string());
            ExitCode::from(failure.exit_status())
        }
    }
}
