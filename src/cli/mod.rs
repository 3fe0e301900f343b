//! One module for each command. They wire the layers together, and hold no logic of their own.

pub mod args;
pub mod config;
mod describe;
mod doctor;
mod eval;
mod export;
mod list;
mod live;
mod record;
mod selftest;
mod serve;
mod setup;
mod snapshot;
mod start_feed;
mod stat;
mod stream;

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::Duration;

use self::args::{Cli, Command};
use self::setup::Setup;
use crate::devices::amd;
use crate::devices::amd::{hsa, rocprofiler, xgmi};
use crate::devices::nvidia::cupti;
use crate::feed::ssh;
use crate::formats::Format;
use crate::model::{Failure, GapKind};
use crate::os::output::Destination;
use crate::os::signals;
use crate::sampler::worker;

const DEFAULT_WINDOW: Duration = Duration::from_millis(100);

pub fn run(Cli { command, options }: Cli) -> Result<ExitCode, Failure> {
    match &command {
        Some(Command::Worker { vendor, arguments }) => {
            return work(vendor, arguments).map(|()| ExitCode::SUCCESS);
        }
        Some(Command::Remote) => return ssh::serve().map(|()| ExitCode::SUCCESS),
        Some(Command::Completions { shell }) => return print(&describe::completions(*shell)),
        Some(Command::Man) => return print(&describe::man_page()),
        Some(Command::Schema) => return print(describe::SCHEMA.as_bytes()),
        None | Some(Command::Snapshot { .. } | Command::Stream(_) | Command::Record { .. }) => {}
        _ if options.is_remote() => {
            return Err(Failure::Usage(
                "--host and --prometheus are only for the live view, snapshot, stream and record"
                    .into(),
            ));
        }
        Some(Command::Export { .. } | Command::Replay { .. }) if options.asks_to_measure() => {
            return Err(Failure::Usage(
                "a recording holds what was measured; give --pmc, --preset, --define and --alert to `record`".into(),
            ));
        }
        _ => {}
    }
    signals::survive_file_size_limit();
    let wants_export = options.format.is_some() || options.output.is_some();
    let mut setup = Setup::new(options)?;
    match command {
        None if io::stdout().is_terminal() && !wants_export => live::run(setup)?,
        None => snapshot::run(&mut setup, DEFAULT_WINDOW, Format::Text)?,
        Some(Command::Snapshot { window }) => snapshot::run(&mut setup, window, Format::Json)?,
        Some(Command::Stream(extent)) => stream::stream(&mut setup, extent)?,
        Some(Command::Record { file, append, extent }) => {
            record::run(&mut setup, &file, extent, append)?
        }
        Some(Command::Replay { file, from }) => live::replay(setup, &file, from)?,
        Some(Command::Export { file, from, to }) => export::run(&setup, &file, from, to)?,
        Some(Command::Serve { listen }) => serve::run(&mut setup, listen)?,
        Some(Command::List { pattern, defs, arch }) => {
            list::run(&mut setup, pattern.as_deref(), defs.as_deref(), arch.as_deref())?;
        }
        Some(Command::Stat(options)) => return stat::run(&setup, &options),
        Some(Command::Selftest(options)) => {
            return selftest::run(&mut setup, &options).map(status_of_check);
        }
        Some(Command::Eval(options)) => eval::run(&setup, &options)?,
        Some(Command::Doctor) => return doctor::run(&mut setup).map(status_of_check),
        Some(
            Command::Worker { .. }
            | Command::Remote
            | Command::Completions { .. }
            | Command::Man
            | Command::Schema,
        ) => {}
    }
    Ok(ExitCode::SUCCESS)
}

fn print(bytes: &[u8]) -> Result<ExitCode, Failure> {
    Destination::Stdout.write(bytes).map(|()| ExitCode::SUCCESS)
}

fn status_of_check(has_passed: bool) -> ExitCode {
    ExitCode::from(u8::from(!has_passed))
}

fn work(vendor: &str, arguments: &[String]) -> Result<(), Failure> {
    let load = || match vendor {
        xgmi::WORKER => xgmi::load_library(),
        hsa::WORKER => hsa::load(arguments),
        cupti::WORKER => cupti::load(),
        amd::EVENT_WORKER => amd::load_event_stream(arguments),
        rocprofiler::WORKER => rocprofiler::load_sdk(arguments),
        _ => Err(GapKind::Unsupported.because("the worker knows no such library")),
    };
    worker::serve(load).map_err(|error| Failure::io("serve as a worker", &error))
}
