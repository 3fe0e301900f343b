//! The command line: its arguments, the config file, and a module for each command.

mod args;
mod command_events;
pub mod config;
mod describe;
mod doctor;
pub mod encoder;
mod eval;
mod export;
mod files;
mod flags;
mod focus;
mod jobs;
mod list;
mod live;
mod measure;
mod mine;
mod notes;
mod output;
mod record;
mod report;
mod selftest;
mod serve;
mod settings;
mod snapshot;
mod stat;
mod stream;
mod why;
mod worker;
mod wrapped;

use std::env;
use std::io::{self, IsTerminal};
use std::process::ExitCode;

use self::args::{Cli, Command};
use self::settings::Settings;
use crate::feed::ssh;
use crate::formats::Format;
use crate::model::Error;
use crate::os::output::Destination;
use crate::os::stderr::warn;
use crate::os::workload::{marks, witness};
use crate::os::{logging, privilege};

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
    if env::args_os().nth(1).is_some_and(|first| first == witness::COMMAND) {
        witness::serve();
        return Ok(ExitCode::SUCCESS);
    }
    let (mut cli, matches) = flags::parse();
    flags::check(&cli)?;
    files::expand_names(&mut cli)?;
    files::check(&cli)?;
    if let Some(path) = &cli.options.log {
        logging::log_to(path)?;
    }
    let wants_export = cli.options.format.is_some() || cli.options.output.is_some();
    let is_live = io::stdout().is_terminal() && !wants_export;
    let name =
        matches.subcommand_name().unwrap_or(if is_live { flags::LIVE_VIEW } else { "snapshot" });
    flags::warn_of_unused(name, &cli, &matches);

    let Cli { command, options } = cli;
    let settings = || Settings::resolve(&options);
    match command {
        None if is_live => live::run(settings()?)?,
        None => snapshot::run(settings()?, None, Format::Text)?,
        Some(Command::Snapshot { window }) => snapshot::run(settings()?, window, Format::Json)?,
        Some(Command::Stream(limits)) => stream::run(settings()?, limits.into())?,
        Some(Command::Record(record)) => return record::run(&options, &record),
        Some(Command::Mark { name }) => marks::send(&name),
        Some(Command::Report(report)) => return report::run(&settings()?, &report),
        Some(Command::Replay { file, from }) => live::replay(settings()?, &file, from)?,
        Some(Command::Export { file, from, to }) => export::run(&settings()?, &file, from, to)?,
        Some(Command::Serve { listen }) => serve::run(settings()?, listen)?,
        Some(Command::List(list)) => list::run(settings()?, &list)?,
        Some(Command::Eval(eval)) => eval::run(&settings()?, &eval)?,
        Some(Command::Stat(stat)) => return stat::run(&options, &stat),
        Some(Command::Why(why)) => return why::run(&options, &why),
        Some(Command::Jobs(jobs)) => jobs::run(settings()?, &jobs)?,
        Some(Command::Selftest(selftest)) => return selftest::run(settings()?, selftest),
        Some(Command::Doctor(doctor)) => return doctor::run(settings()?, &doctor),
        Some(Command::Completions { shell }) => {
            Destination::Stdout.write(&describe::completions(shell))?
        }
        Some(Command::Man) => Destination::Stdout.write(&describe::man_page())?,
        Some(Command::Schema { of }) => Destination::Stdout.write(of.text().as_bytes())?,
        Some(Command::Worker { service, arguments }) => worker::run(&service, &arguments)?,
        Some(Command::Measure { pid }) => measure::run(settings()?, pid)?,
        Some(Command::Remote) => ssh::serve()?,
    }
    Ok(ExitCode::SUCCESS)
}

fn status_of_check(has_passed: bool) -> ExitCode {
    if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
