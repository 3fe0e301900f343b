//! Runs the command that `stat` measures, and forwards signals to it.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::Arc;
use std::{io, thread};

use parking_lot::Mutex;
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::tether::tether;
use crate::model::Error;

pub struct Workload {
    command: Command,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    running: Option<Pid>,
    /// The last signal that asked us to end.
    ending: Option<i32>,
}

impl Workload {
    /// From now on signals go to the command, so that we live to stop the counters and report.
    /// With `keep_stdout_clean`, what it prints goes to standard error.
    pub fn new(words: &[OsString], keep_stdout_clean: bool) -> Result<Self, Error> {
        let (program, arguments) =
            words.split_first().ok_or_else(|| Error::usage("no command was given"))?;
        let mut command = Command::new(program);
        command.args(arguments);
        if keep_stdout_clean {
            command.stdout(io::stderr());
        }
        tether(&mut command);
        let state = Arc::default();
        forward_signals(Arc::clone(&state)).map_err(|e| Error::io("watch for signals", e))?;
        Ok(Self { command, state })
    }

    /// Runs it once, and returns its exit status as a shell would give it.
    pub fn run(&mut self) -> Result<u8, Error> {
        let mut state = self.state.lock();
        if let Some(signal) = state.ending {
            return Ok(128 + signal as u8);
        }
        let mut child = self.command.spawn().map_err(|error| {
            Error::usage(format!("cannot run {}: {error}", self.command.get_program().display()))
        })?;
        let pid = Pid::from_child(&child);
        state.running = Some(pid);
        drop(state);
        // Reaping frees the pid for reuse, so it must wait until signals are no longer forwarded.
        let without_reaping = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        let _ = retry_on_intr(|| waitid(WaitId::Pid(pid), without_reaping));
        self.state.lock().running = None;
        let status = child.wait().map_err(|error| Error::io("wait for the command", error))?;
        Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
    }

    pub fn is_interrupted(&self) -> bool {
        self.state.lock().ending.is_some()
    }
}

fn forward_signals(state: Arc<Mutex<State>>) -> io::Result<()> {
    let mut signals =
        SignalsInfo::<WithRawSiginfo>::new([SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2])?;
    let forward = move || {
        for info in signals.forever() {
            let mut state = state.lock();
            if ![SIGUSR1, SIGUSR2].contains(&info.si_signo) {
                state.ending = Some(info.si_signo);
            }
            // The command gets Ctrl-C from the terminal too, and may take a second one as an abort.
            let is_from_terminal = info.si_code > 0 && info.si_signo != SIGHUP;
            if !is_from_terminal
                && let Some(pid) = state.running
                && let Some(signal) = Signal::from_named_raw(info.si_signo)
            {
                let _ = kill_process(pid, signal);
            }
        }
    };
    thread::Builder::new().name("signals".into()).spawn(forward).map(drop)
}
