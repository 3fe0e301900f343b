//! The command line: its arguments, the config file, and a module for each command.

mod args;
pub mod config;
mod describe;
mod doctor;
mod eval;
mod export;
mod list;
mod live;
mod notes;
pub mod output;
mod record;
mod selftest;
mod serve;
mod settings;
mod snapshot;
mod stat;
mod stream;
mod worker;

use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::ExitCode;

use clap::Parser;

use self::args::{Cli, Command, Options};
use self::settings::Settings;
use crate::feed::ssh;
use crate::formats::Format;
use crate::model::Error;
use crate::os::output::{Destination, is_same_file};
use crate::os::stderr::warn;
use crate::os::{logging, privilege, signals};

pub fn main() -> ExitCode {
    crate::sampler::worker::serve_from_this_program();
    match run() {
        Ok(status) => status,
        Err(Error::OutputClosed) => ExitCode::SUCCESS,
        Err(error) => {
            warn(&error.to_string());
            ExitCode::from(error.exit_status())
        }
    }
}

fn run() -> Result<ExitCode, Error> {
    privilege::drop_privileges().map_err(|error| Error::io("give up privileges", error))?;
    let Cli { command, options } = Cli::parse();
    if let Some(path) = &options.log {
        check_log_is_apart(path, command.as_ref(), &options)?;
        logging::log_to(path)?;
    }
    check_flags(command.as_ref(), &options)?;
    let settings = || {
        signals::survive_file_size_limit();
        Settings::resolve(&options)
    };
    let wants_export = options.format.is_some() || options.output.is_some();
    match command {
        None if io::stdout().is_terminal() && !wants_export => live::run(settings()?)?,
        None => snapshot::run(settings()?, snapshot::DEFAULT_WINDOW, Format::Text)?,
        Some(Command::Snapshot { window }) => snapshot::run(settings()?, window, Format::Json)?,
        Some(Command::Stream(limits)) => stream::run(settings()?, limits.into())?,
        Some(Command::Record { file, append, limits }) => {
            record::run(settings()?, &file, limits.into(), append)?
        }
        Some(Command::Replay { file, from }) => live::replay(settings()?, &file, from)?,
        Some(Command::Export { file, from, to }) => export::run(&settings()?, &file, from, to)?,
        Some(Command::Serve { listen }) => serve::run(settings()?, listen)?,
        Some(Command::List(list)) => list::run(settings()?, &list)?,
        Some(Command::Eval(eval)) => eval::run(&settings()?, &eval)?,
        Some(Command::Stat(stat)) => return stat::run(settings()?, &stat),
        Some(Command::Selftest(selftest)) => return selftest::run(settings()?, selftest),
        Some(Command::Doctor(doctor)) => return doctor::run(settings()?, &doctor),
        Some(Command::Completions { shell }) => {
            Destination::Stdout.write(&describe::completions(shell))?
        }
        Some(Command::Man) => Destination::Stdout.write(&describe::man_page())?,
        Some(Command::Schema) => Destination::Stdout.write(describe::SCHEMA.as_bytes())?,
        Some(Command::Worker { service, arguments }) => worker::run(&service, &arguments)?,
        Some(Command::Remote) => ssh::serve()?,
    }
    Ok(ExitCode::SUCCESS)
}

/// A log that is appended to a recording, or to any other file of the command, would ruin it.
fn check_log_is_apart(
    log: &Path,
    command: Option<&Command>,
    options: &Options,
) -> Result<(), Error> {
    use Command::*;
    let of_command = match command {
        Some(Record { file, .. } | Replay { file, .. } | Export { file, .. }) => Some(file),
        Some(Eval(eval)) => Some(&eval.file),
        Some(Doctor(doctor)) => doctor.bundle.as_ref(),
        _ => None,
    };
    let files =
        [of_command, options.output.as_ref(), options.pmc_file.as_ref(), options.config.as_ref()];
    if files.into_iter().flatten().any(|file| is_same_file(file, log)) {
        return Err(Error::usage(format!("--log: the command itself uses {}", log.display())));
    }
    Ok(())
}

/// Refuses global flags that contradict the command.
fn check_flags(command: Option<&Command>, options: &Options) -> Result<(), Error> {
    use Command::*;
    let Some(command) = command else { return Ok(()) };
    let problem = match command {
        Snapshot { .. } | Stream(_) | Record { .. } => return Ok(()),
        Completions { .. } | Man | Schema | Worker { .. } | Remote => return Ok(()),
        _ if options.is_remote() => {
            "--host and --prometheus are only for the live view, snapshot, stream and record"
        }
        Export { .. } | Replay { .. } if options.asks_to_measure() => {
            "a recording holds what was measured; give --pmc, --preset, --define and --alert to `record`"
        }
        Doctor(_) if options.demo.is_some() => "doctor examines real hardware, so it has no --demo",
        Selftest(_) if options.demo.is_some() => {
            "selftest examines real hardware, so it has no --demo"
        }
        _ => return Ok(()),
    };
    Err(Error::usage(problem))
}

fn status_of_check(has_passed: bool) -> ExitCode {
    if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
