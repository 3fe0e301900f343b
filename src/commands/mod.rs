//! One module for each command. They wire the layers together, and hold no logic of their own.

mod list;
mod live;
mod setup;
mod snapshot;
mod stream;

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::Duration;

use self::setup::Setup;
use crate::cli::{Cli, Command};
use crate::error::Failure;
use crate::export::Format;
use crate::model::GapKind;
use crate::sources::smi;
use crate::{signals, worker};

const DEFAULT_WINDOW: Duration = Duration::from_millis(100);

pub fn run(Cli { command, options }: Cli) -> Result<ExitCode, Failure> {
    if let Some(Command::Worker { vendor, arguments }) = &command {
        return serve(vendor, arguments).map(|()| ExitCode::SUCCESS);
    }
    signals::survive_file_size_limit();
    let wants_export = options.format.is_some() || options.output.is_some();
    let setup = Setup::new(options)?;
    match command {
        None if io::stdout().is_terminal() && !wants_export => live::run(setup),
        None => snapshot::run(&setup, DEFAULT_WINDOW, Format::Text),
        Some(Command::Snapshot { window }) => snapshot::run(&setup, window, Format::Json),
        Some(Command::Stream { count, duration }) => stream::run(&setup, count, duration),
        Some(Command::List { pattern }) => list::run(&setup, pattern.as_deref()),
        Some(Command::Worker { .. }) => Ok(()),
    }
    .map(|()| ExitCode::SUCCESS)
}

fn serve(vendor: &str, _arguments: &[String]) -> Result<(), Failure> {
    let load = || match vendor {
        smi::WORKER => smi::load_library(),
        _ => Err(GapKind::Unsupported.because("the worker knows no such library")),
    };
    worker::serve(load).map_err(|error| Failure::io("serve as a worker", &error))
}
