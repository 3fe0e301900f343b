//! Starts the user's command.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::Pid;

use super::inherited::Inherited;
use crate::model::Error;
use crate::os::privilege::become_ordinary;
use crate::os::stderr::warn;
use crate::os::tether::{allow_reader, tether};

pub struct Job {
    /// The program and its arguments.
    pub words: Vec<OsString>,
    /// What it prints goes to standard error, since a program reads our standard output.
    pub keeps_stdout_clean: bool,
    /// A script relies on our result, so to have none is a failure even if the command succeeds.
    pub is_result_required: bool,
    /// The monitor reads its stacks.
    pub is_read_by_monitor: bool,
}

impl Job {
    pub(super) fn spawn(&self, inherited: Inherited, monitor: Option<Pid>) -> io::Result<Pid> {
        let mut command = self.command(inherited);
        if let Some(monitor) = monitor.filter(|_| self.is_read_by_monitor) {
            allow_reader(&mut command, monitor);
        }
        tether(&mut command).spawn().map(|child| Pid::from_child(&child))
    }

    /// The last resort, which takes no process and no descriptor. It returns only if it fails.
    pub(super) fn replace_this_process(&self, inherited: Inherited, cause: &io::Error) -> Error {
        warn(&format!("the command runs unmeasured: {cause}"));
        self.start_error(&self.command(inherited).exec())
    }

    pub(super) fn start_error(&self, error: &io::Error) -> Error {
        Error::usage(format!("cannot run {}: {error}", self.program().display()))
    }

    fn program(&self) -> OsString {
        self.words.first().cloned().unwrap_or_default()
    }

    fn command(&self, inherited: Inherited) -> Command {
        let mut command = Command::new(self.program());
        command.args(self.words.iter().skip(1)).envs(become_ordinary());
        if self.keeps_stdout_clean {
            command.stdout(io::stderr());
        }
        inherited.pass_on_to(&mut command);
        command
    }
}
