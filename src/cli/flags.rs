//! Which of the global flags each command uses. Its help lists those, and any other gets a warning.

use std::env;

use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory, FromArgMatches};

use super::args::{Cli, Command};
use crate::formats::Format;
use crate::model::Error;
use crate::os::stderr::warn;

const MACHINE: &[&str] = &["root", "agent", "mine", "smi"];
const DEMO: &[&str] = &["demo", "seed"];
const METRICS: &[&str] = &["pmc", "preset", "pmc_file", "define", "all"];
const EVENTS: &[&str] = &["events", "alert"];
const STACKS: &[&str] = &["stacks"];
const REMOTE: &[&str] = &["host", "ssh", "remote_command", "prometheus", "prometheus_header"];
const OUTPUT: &[&str] = &["format", "output", "force"];
const APPEARANCE: &[&str] = &["theme", "ascii", "utc"];
const INTERVAL: &[&str] = &["interval"];
const NAMES: &[&str] = &["metric_names"];

/// Stands for the command where none is given and there is a terminal.
pub const LIVE_VIEW: &str = "the live view";

fn is_used(command: &str, flag: &str) -> bool {
    let groups: &[&[&str]] = match command {
        LIVE_VIEW => &[MACHINE, DEMO, METRICS, STACKS, EVENTS, REMOTE, INTERVAL, APPEARANCE],
        "snapshot" => &[MACHINE, DEMO, METRICS, STACKS, EVENTS, REMOTE, OUTPUT, NAMES],
        "stream" | "record" => {
            &[MACHINE, DEMO, METRICS, STACKS, EVENTS, REMOTE, INTERVAL, OUTPUT, NAMES]
        }
        "serve" => &[MACHINE, DEMO, METRICS, EVENTS, INTERVAL, NAMES],
        "stat" => &[MACHINE, DEMO, METRICS, STACKS, EVENTS, INTERVAL, OUTPUT],
        super::measure::COMMAND => &[MACHINE, DEMO, METRICS, STACKS, EVENTS, INTERVAL],
        "why" => &[MACHINE, DEMO, INTERVAL, STACKS, &["events"], OUTPUT],
        "jobs" => &[MACHINE, DEMO, REMOTE, INTERVAL, OUTPUT],
        "replay" => &[&["mine"], APPEARANCE],
        "export" => &[&["agent", "mine"], INTERVAL, OUTPUT, NAMES],
        "report" => &[&["agent", "mine"], OUTPUT],
        "list" => &[MACHINE, DEMO, &["define"], OUTPUT],
        "eval" => &[METRICS, OUTPUT],
        "selftest" | "doctor" => &[MACHINE, OUTPUT],
        _ => return flag == "log",
    };
    ["log", "config"].contains(&flag) || groups.iter().any(|group| group.contains(&flag))
}

/// The command line without the hidden commands, which only the program and its Python package run.
pub fn public_command() -> clap::Command {
    let all = Cli::command();
    let public = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    clap::Command::new("rocount-top")
        .version(env!("CARGO_PKG_VERSION"))
        .max_term_width(100)
        .about(all.get_about().cloned().unwrap_or_default())
        .long_about(all.get_long_about().cloned().unwrap_or_default())
        .after_help(all.get_after_help().cloned().unwrap_or_default())
        .args(all.get_arguments().cloned())
        .subcommands(public)
}

/// Ends the process on a mistake, or once it has printed help.
pub fn parse() -> (Cli, ArgMatches) {
    let parsed = Cli::command()
        .try_get_matches()
        .and_then(|matches| Ok((Cli::from_arg_matches(&matches)?, matches)));
    parsed.unwrap_or_else(|error| {
        if env::args_os().nth(1).is_some_and(|first| first == super::measure::COMMAND) {
            error.exit()
        }
        // Parsed again, so that no help or suggestion names what is not for this command.
        command_for_help().try_get_matches_from(env::args_os()).err().unwrap_or(error).exit()
    })
}

fn command_for_help() -> clap::Command {
    let command = public_command();
    let global: Vec<_> = command.get_arguments().cloned().collect();
    command.mut_subcommands(|subcommand| {
        let name = subcommand.get_name().to_owned();
        let unused = global.iter().filter(|flag| !is_used(&name, flag.get_id().as_str()));
        subcommand.args(unused.map(|flag| flag.clone().hide(true)))
    })
}

/// Refuses global flags that contradict the command.
pub fn check(Cli { command, options }: &Cli) -> Result<(), Error> {
    use Command::*;
    let Some(command) = command else { return Ok(()) };
    let problem = match command {
        Jobs(jobs)
            if jobs.recording.is_some() && (options.is_remote() || options.demo.is_some()) =>
        {
            "--recording takes the place of --host, --prometheus and --demo"
        }
        Snapshot { .. } | Stream(_) | Record(_) | Jobs(_) => return Ok(()),
        Completions { .. } | Man | Mark { .. } | Schema { .. } | Worker { .. } | Remote => {
            return Ok(());
        }
        _ if options.is_remote() => {
            "--host and --prometheus are only for the live view, snapshot, stream, record and jobs"
        }
        Export { .. } | Replay { .. } | Report(_) if options.asks_to_measure() => {
            "a recording holds what was measured; give --pmc, --preset, --define and --alert to `record`"
        }
        Why(why) if why.phase.is_some() && why.command.is_empty() && why.recording.is_none() => {
            "--phase needs a command after --, or --recording"
        }
        Doctor(_) if options.demo.is_some() => "doctor examines real hardware, so it has no --demo",
        Selftest(_) if options.demo.is_some() => {
            "selftest examines real hardware, so it has no --demo"
        }
        _ => return Ok(()),
    };
    Err(Error::usage(problem))
}

/// `name` is that of the command, as it is run.
pub fn warn_of_unused(name: &str, cli: &Cli, matches: &ArgMatches) {
    let given = matches.ids().map(|id| id.as_str());
    let given = given.filter(|&id| matches.value_source(id) == Some(ValueSource::CommandLine));
    // Clap has an id for each flattened structure too.
    for flag in given.filter(|id| !id.starts_with(char::is_uppercase)) {
        let when = match is_used(name, flag) {
            true => unmet_condition(flag, cli).map(String::from),
            false if (name, flag) == ("snapshot", "interval") => {
                Some("on snapshot; see --window".into())
            }
            false => Some(format!("on {name}")),
        };
        if let Some(when) = when {
            warn(&format!("--{} has no effect {when}", flag.replace('_', "-")));
        }
    }
}

fn unmet_condition(flag: &str, Cli { command, options }: &Cli) -> Option<&'static str> {
    let (is_met, otherwise) = match (flag, command) {
        ("seed", _) => (options.demo.is_some(), "without --demo"),
        ("prometheus_header", _) => (options.prometheus.is_some(), "without --prometheus"),
        ("ssh" | "remote_command", _) => (!options.host.is_empty(), "without --host"),
        ("metric_names", Some(Command::Serve { .. })) => return None,
        ("metric_names", _) => {
            (options.format == Some(Format::Prometheus), "without --format prometheus")
        }
        ("force", Some(Command::Record(_) | Command::Selftest(_))) => return None,
        ("force", Some(Command::Doctor(doctor))) if doctor.bundle.is_some() => return None,
        ("force", _) => (options.output.is_some(), "without --output"),
        ("root" | "demo" | "agent" | "smi" | "mine", Some(Command::List(list))) => {
            (list.arch.is_none(), "with --arch")
        }
        ("stacks", Some(Command::Why(why))) => (why.recording.is_none(), "with --recording"),
        ("smi", _) => (options.demo.is_none(), "with --demo"),
        _ => return None,
    };
    (!is_met).then_some(otherwise)
}
