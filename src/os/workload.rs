//! The command that `stat` runs.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{io, thread};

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
    /// A signal that has asked us to end.
    ending: Option<i32>,
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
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
        forward_signals(Arc::clone(&state))
            .map_err(|error| Error::io("watch for signals", error))?;
        Ok(Self { command, state })
    }

    /// Its exit status, as a shell would give it.
    pub fn run(&mut self) -> Result<u8, Error> {
        let mut state = lock(&self.state);
        if let Some(signal) = state.ending {
            return Ok(128 + signal as u8);
        }
        let program = self.command.get_program().display().to_string();
        let mut child =
            self.command.spawn().map_err(|e| Error::usage(format!("cannot run {program}: {e}")))?;
        let pid = *state.running.insert(Pid::from_child(&child));
        drop(state);
        // It is reaped only once no signal can be sent to its pid, which could then be another's.
        while waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).err()
            == Some(rustix::io::Errno::INTR)
        {}
        lock(&self.state).running = None;
        let status = child.wait().map_err(|error| Error::io("wait for the command", error))?;
        Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
    }

    pub fn is_told_to_end(&self) -> bool {
        lock(&self.state).ending.is_some()
    }
}

fn forward_signals(state: Arc<Mutex<State>>) -> io::Result<()> {
    let mut signals =
        SignalsInfo::<WithRawSiginfo>::new([SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2])?;
    let forward = move || {
        for info in signals.forever() {
            let mut state = lock(&state);
            if ![SIGUSR1, SIGUSR2].contains(&info.si_signo) {
                state.ending = Some(info.si_signo);
            }
            // The terminal sends its keys' signals to the command too, and twice could mean "now".
            let is_from_a_key = info.si_code > 0 && info.si_signo != SIGHUP;
            if let (Some(pid), Some(signal), false) =
                (state.running, Signal::from_named_raw(info.si_signo), is_from_a_key)
            {
                let _ = kill_process(pid, signal);
            }
        }
    };
    thread::Builder::new().name("signals".into()).spawn(forward).map(drop)
}
