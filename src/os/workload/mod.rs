//! Runs a command beside a monitor, in such a way that no fault of the monitor can reach it.
//!
//! ```text
//! runner ─┬─ the command
//!         ├─ monitor   measures, and asks the runner for each run
//!         └─ witness   tells the runner which signals the command has had already
//! ```
//!
//! The runner is the process that the user started. It loads no library, starts no thread and
//! changes no limit, so the command inherits what it would have without us.

mod foreground;
mod inherited;
mod job;
pub mod marks;
mod runner;
pub mod witness;

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

use self::inherited::Inherited;
pub use self::job::Job;
use self::runner::Runner;
use self::witness::Witness;
use super::panic::exit_on_panic;
use super::perf::Task;
use super::signal_queue::SignalQueue;
use super::tether::{Fork, fork_tethered};
use crate::model::Error;

/// The monitor's name in `ps`.
const MONITOR_NAME: &std::ffi::CStr = c"rocount-monitor";

/// The monitor's means to have the command run.
pub struct Workload {
    runner: UnixStream,
    /// Perf events that follow this task count the command and its children.
    pub task: Task,
    /// The command's parent.
    pub runner_pid: u32,
}

/// How one run of the command ended.
#[derive(Debug, Clone, Copy, Default)]
pub struct Exit {
    /// As a shell would give it.
    pub status: u8,
    /// A signal has asked us to end.
    pub is_interrupted: bool,
}

impl Exit {
    pub fn allows_another_run(self) -> bool {
        self.status == 0 && !self.is_interrupted
    }
}

impl Workload {
    /// Runs the command once.
    pub fn run(&mut self) -> Result<Exit, Error> {
        let mut reply = [0; 2];
        // The runner closes the socket if the command cannot be started, and says why itself.
        let exchange =
            self.runner.write_all(&[0]).and_then(|()| self.runner.read_exact(&mut reply));
        exchange.map_err(|_| Error::OutputClosed)?;
        Ok(Exit { status: reply[0], is_interrupted: reply[1] != 0 })
    }
}

/// Calls `monitor` in a process of its own. If that ends without having asked for a run, and not
/// for bad usage, the command runs all the same. No thread may have been started yet.
pub fn wrap(
    job: Job,
    monitor: impl FnOnce(Workload) -> Result<ExitCode, Error>,
) -> Result<ExitCode, Error> {
    let inherited = Inherited::take_over();
    let task = Task::programs_of_this_thread();
    let runner_pid = std::process::id();
    let split = || {
        let signals = SignalQueue::open()?;
        let sockets = UnixStream::pair()?;
        // Before the monitor opens its perf events, so that they do not count the witness.
        let witness = Witness::spawn(&job.words).ok();
        io::Result::Ok((fork_tethered()?, signals, sockets, witness))
    };
    match split() {
        Ok((Fork::Child, _, (runner_end, monitor_end), witness)) => {
            drop(runner_end);
            witness.into_iter().for_each(Witness::disown);
            let _ = rustix::thread::set_name(MONITOR_NAME);
            exit_on_panic();
            monitor(Workload { runner: monitor_end, task, runner_pid })
        }
        Ok((Fork::Parent(pid), signals, (runner_end, monitor_end), witness)) => {
            drop(monitor_end);
            let runner = Runner::new(job, inherited, signals, witness, (pid, runner_end));
            runner.run().map(ExitCode::from)
        }
        Err(error) => Err(job.replace_this_process(inherited, &error)),
    }
}
