//! What the commands that run a command of the user's have in common.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};

use super::args::Options;
use crate::formats::Format;
use crate::model::Error;
use crate::os::output::is_stdout;
use crate::os::shortage::is_shortage;
use crate::os::workload::Job;

pub fn job(words: &[OsString], options: &Options, has_expectations: bool) -> Job {
    let is_for_a_program = options.format.is_some_and(|format| format != Format::Text);
    Job {
        words: words.into(),
        keeps_stdout_clean: is_for_a_program && options.output.as_deref().is_none_or(is_stdout),
        is_result_required: has_expectations || is_for_a_program || options.output.is_some(),
        is_read_by_monitor: options.wants_stacks(),
    }
}

/// A file that may not be written is bad usage. A lack of room must not keep the command back.
pub fn refuse_unwritable(error: Error) -> Error {
    let is_lack_of_room = |source: &io::Error| {
        is_shortage(source)
            || matches!(source.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
    };
    match &error {
        Error::Io { source, .. } if !is_lack_of_room(source) => Error::usage(error.to_string()),
        _ => error,
    }
}

/// The run cannot be measured again, so a result that could not be written goes to standard error.
pub fn print_instead(result: &[u8], error: Error) -> Error {
    let _ = io::stderr().write_all(result);
    error
}
