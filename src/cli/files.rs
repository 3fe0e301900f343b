//! Keeps the files that a command writes apart from each other, and from those that it reads.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::args::{Cli, Command, EvalOptions};
use super::config;
use super::report::recordings_in;
use crate::devices::amd::profile::SystemInfo;
use crate::formats::recording::is_recording;
use crate::model::Error;
use crate::os::output::{is_device, is_same_file, is_stdout, names};

/// A file, with what it is to the command.
type Role = (&'static str, PathBuf);

/// Replaces `%h` and `%j` in the name of each output.
pub fn expand_names(Cli { command, options }: &mut Cli) -> Result<(), Error> {
    let of_command = match command {
        Some(Command::Record(record)) => Some(&mut record.file),
        Some(Command::Doctor(doctor)) => doctor.bundle.as_mut(),
        _ => None,
    };
    for path in [options.output.as_mut(), options.log.as_mut(), of_command].into_iter().flatten() {
        *path = names::expand(path)?;
    }
    Ok(())
}

pub fn check(cli: &Cli) -> Result<(), Error> {
    if let Some(Command::Record(record)) = &cli.command {
        check_stdout_has_one_use(&record.file, cli)?;
    }
    check_apart(cli)?;
    match cli.options.log.as_deref().filter(|log| log.is_file() && is_recording(log)) {
        Some(log) => Err(Error::usage(format!("--log: {} is a recording", log.display()))),
        None => Ok(()),
    }
}

fn check_apart(cli: &Cli) -> Result<(), Error> {
    let outputs = outputs(cli);
    let read_whole = match &cli.command {
        Some(Command::Export { file, .. } | Command::Eval(EvalOptions { file, .. })) => vec![file],
        Some(Command::Report(report)) => report.files.iter().chain(&report.against).collect(),
        _ => Vec::new(),
    };
    let is_stdout_too =
        |file: &&PathBuf| file.is_file() && is_same_file(file, Path::new("/dev/stdout"));
    if let Some(file) = read_whole.into_iter().find(is_stdout_too) {
        return Err(Error::usage(format!(
            "standard output goes to the input itself: {}",
            file.display()
        )));
    }
    if outputs.is_empty() {
        return Ok(());
    }
    let inputs = inputs(cli);
    for (index, (role, path)) in outputs.iter().enumerate() {
        // A log is only appended to, so it can share a file with the standard streams.
        let streams = if *role == "--log" { Vec::new() } else { standard_streams() };
        let mut others = outputs[index + 1..].iter().chain(&inputs).chain(&streams);
        if let Some((other, _)) = others.find(|(_, other)| is_same_file(path, other)) {
            let other =
                if other.starts_with("--") { &format!("the file of {other}") } else { *other };
            return Err(Error::usage(format!(
                "{role} would overwrite {other} itself: {}",
                path.display()
            )));
        }
    }
    Ok(())
}

/// `record -` writes its recording where frames would be printed.
fn check_stdout_has_one_use(recording: &Path, cli: &Cli) -> Result<(), Error> {
    let prints_to_stdout = match &cli.options.output {
        Some(path) => is_stdout(path),
        None => cli.options.format.is_some(),
    };
    if is_stdout(recording) && prints_to_stdout {
        return Err(Error::usage(
            "the recording takes standard output, so frames need --output FILE",
        ));
    }
    Ok(())
}

fn outputs(Cli { command, options }: &Cli) -> Vec<Role> {
    let mut files = vec![("--log", options.log.clone()), ("--output", options.output.clone())];
    match command {
        Some(Command::Record(record)) => files.push(("the recording", Some(record.file.clone()))),
        Some(Command::Doctor(doctor)) => files.push(("--bundle", doctor.bundle.clone())),
        _ => {}
    }
    present(files).filter(|(_, path)| !is_device(path)).collect()
}

fn inputs(Cli { command, options }: &Cli) -> Vec<Role> {
    let config = options.config.clone().or_else(config::default_path);
    let mut files = vec![("the config", config), ("--pmc-file", options.pmc_file.clone())];
    match command {
        Some(Command::Replay { file, .. } | Command::Export { file, .. }) => {
            files.push(("the recording", Some(file.clone())));
        }
        Some(Command::Jobs(jobs)) => files.push(("the recording", jobs.recording.clone())),
        Some(Command::Eval(eval)) => files.extend([
            ("the profiler's file", Some(eval.file.clone())),
            ("the description of its GPUs", SystemInfo::path_beside(&eval.file)),
            ("--defs", eval.defs.clone()),
        ]),
        Some(Command::Why(why)) => {
            files.push(("the recording", why.recording.clone()));
            files
                .extend(files_named_in(&why.command).map(|it| ("a file of the command", Some(it))));
        }
        Some(Command::Record(record)) => {
            files.extend(
                files_named_in(&record.command).map(|it| ("a file of the command", Some(it))),
            );
        }
        Some(Command::Report(report)) => {
            let recordings = [&report.files, &report.against].into_iter().flatten();
            let recordings =
                recordings.flat_map(|path| recordings_in(std::slice::from_ref(path))).flatten();
            files.extend(recordings.map(|it| ("the recording", Some(it))));
            files.extend(
                report
                    .expectations
                    .expect_file
                    .iter()
                    .map(|it| ("--expect-file", Some(it.clone()))),
            );
        }
        Some(Command::List(list)) => files.push(("--defs", list.defs.clone())),
        Some(Command::Selftest(test)) => files.push(("--code-object", test.code_object.clone())),
        Some(Command::Stat(stat)) => {
            files.extend(
                stat.expectations.expect_file.iter().map(|it| ("--expect-file", Some(it.clone()))),
            );
            files.extend(
                files_named_in(&stat.command).map(|it| ("a file of the command", Some(it))),
            );
        }
        _ => {}
    }
    present(files).collect()
}

/// As a word, or after the `=` in one.
fn files_named_in(words: &[OsString]) -> impl Iterator<Item = PathBuf> {
    let values = words.iter().filter_map(|word| Some(word.to_str()?.split_once('=')?.1.into()));
    words.iter().map(PathBuf::from).chain(values).filter(|path| path.is_file())
}

fn standard_streams() -> Vec<Role> {
    let streams = [("standard input", 0), ("standard output", 1), ("standard error", 2)];
    streams.map(|(name, number)| (name, format!("/dev/fd/{number}").into())).into()
}

fn present(files: Vec<(&'static str, Option<PathBuf>)>) -> impl Iterator<Item = Role> {
    files.into_iter().filter_map(|(role, path)| Some((role, path?)))
}
