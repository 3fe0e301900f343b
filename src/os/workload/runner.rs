//! The command's parent: starts it, forwards signals, stops when it stops, and passes on its status.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use libc::{
    SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU,
};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{
    Pid, Signal, WaitOptions, WaitStatus, getpgid, getpgrp, getppid, kill_process, wait,
};
use signal_hook::low_level::signal_name;

use super::inherited::Inherited;
use super::witness::Witness;
use super::{Job, foreground};
use crate::model::{Error, FAILURE_STATUS, USAGE_STATUS};
use crate::os::privilege::become_ordinary;
use crate::os::shortage::is_shortage;
use crate::os::signal_queue::{Delivery, SignalQueue, raise_unblocked};
use crate::os::stderr::warn;

/// Longer than all the monitor's own deadlines for starting its counters.
const START_TIMEOUT: Duration = Duration::from_secs(120);
/// How long the monitor may take over its report, once a signal has asked us to end.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);
const ENDING_SIGNALS: [i32; 4] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT];

pub struct Runner {
    job: Job,
    inherited: Inherited,
    signals: SignalQueue,
    witness: Option<Witness>,
    monitor: Monitor,
    /// When to give up on the monitor. It does not count while the command runs.
    deadline: Option<Instant>,
    running: Option<Pid>,
    /// That of the last run.
    status: Option<u8>,
    /// The last signal that asked us to end.
    ending: Option<i32>,
    start_error: Option<Error>,
    /// The wait before the next look for a new process group. `None` if there is no terminal to lend.
    look_period: Option<Duration>,
    /// The user has pressed Ctrl-C.
    is_ctrl_c: bool,
}

enum Monitor {
    /// Without a socket, it is about to end.
    Alive(Pid, Option<UnixStream>),
    Ended(u8),
}

impl Runner {
    pub fn new(
        job: Job,
        inherited: Inherited,
        signals: SignalQueue,
        witness: Option<Witness>,
        (monitor, socket): (Pid, UnixStream),
    ) -> Self {
        become_ordinary();
        Self {
            job,
            inherited,
            signals,
            witness,
            monitor: Monitor::Alive(monitor, Some(socket)),
            deadline: Some(Instant::now() + START_TIMEOUT),
            running: None,
            status: None,
            ending: None,
            start_error: None,
            look_period: None,
            is_ctrl_c: false,
        }
    }

    /// Returns our exit status.
    pub fn run(mut self) -> Result<u8, Error> {
        loop {
            let (Monitor::Ended(of_monitor), None) = (&self.monitor, self.running) else {
                self.handle_next_event();
                continue;
            };
            if let Some(error) = self.start_error {
                return Err(error);
            }
            match (self.status, *of_monitor) {
                (None, USAGE_STATUS) => return Ok(USAGE_STATUS),
                (None, _) => {
                    warn("the command runs unmeasured");
                    self.start();
                }
                (Some(0), FAILURE_STATUS) if !self.job.is_result_required => return Ok(0),
                (Some(0), of_monitor) => return Ok(of_monitor),
                (Some(status), _) => return Ok(self.pass_on(status)),
            }
        }
    }

    /// After Ctrl-C, a shell ends its loop or script only if its child died of that signal.
    fn pass_on(mut self, status: u8) -> u8 {
        if self.is_ctrl_c && status == status_for(SIGINT) {
            self.witness = None;
            raise_unblocked(SIGINT);
        }
        status
    }

    fn handle_next_event(&mut self) {
        let deadline = self.deadline.filter(|_| self.running.is_none());
        let time_left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let mut watched = vec![PollFd::new(&self.signals, PollFlags::IN)];
        if let Monitor::Alive(_, Some(socket)) = &self.monitor {
            watched.push(PollFd::new(socket, PollFlags::IN));
        }
        let timeout = time_left.or(self.look_period).and_then(|it| Timespec::try_from(it).ok());
        let is_late = poll(&mut watched, timeout.as_ref()) == Ok(0) && deadline.is_some();
        let has_request = watched.get(1).is_some_and(|socket| !socket.revents().is_empty());

        while let Some(delivery) = self.signals.take() {
            self.handle_signal(delivery);
        }
        if let Some((command, period)) = self.running.zip(self.look_period) {
            foreground::lend_to(command);
            self.look_period = Some((2 * period).min(foreground::MAX_TIME_BETWEEN_LOOKS));
        }
        if has_request {
            self.handle_request();
        } else if is_late {
            warn("the monitor does not answer");
            self.kill_monitor();
        }
    }

    fn handle_request(&mut self) {
        let Monitor::Alive(_, socket) = &mut self.monitor else { return };
        match socket.as_mut().map(|socket| socket.read_exact(&mut [0])) {
            Some(Ok(())) => self.start(),
            _ => *socket = None,
        }
    }

    fn start(&mut self) {
        if let Some(ending) = self.ending {
            return self.finish_run(status_for(ending));
        }
        self.deadline = None;
        let monitor = match self.monitor {
            Monitor::Alive(pid, _) => Some(pid),
            Monitor::Ended(_) => None,
        };
        match self.job.spawn(self.inherited, monitor) {
            Ok(pid) => {
                self.running = Some(pid);
                self.look_period = foreground::may_lend().then_some(foreground::FIRST_LOOK);
            }
            Err(error) if is_shortage(&error) && self.status.is_none() => self.make_way(&error),
            Err(error) => {
                self.start_error = Some(self.job.start_error(&error));
                if let Monitor::Alive(_, socket) = &mut self.monitor {
                    *socket = None;
                }
            }
        }
    }

    /// Our own processes and descriptors have left the command none.
    fn make_way(&mut self, cause: &io::Error) {
        self.witness = None;
        if let Monitor::Alive(pid, _) = self.monitor {
            self.kill_monitor();
            let _ = rustix::process::waitpid(Some(pid), WaitOptions::empty());
        }
        self.start_error = Some(self.job.replace_this_process(self.inherited, cause));
    }

    fn finish_run(&mut self, status: u8) {
        self.running = None;
        self.look_period = None;
        self.status = Some(status);
        self.deadline = self.ending.map(|_| Instant::now() + STOP_TIMEOUT);
        if let Monitor::Alive(_, Some(socket)) = &mut self.monitor {
            let _ = socket.write_all(&[status, self.ending.is_some().into()]);
        }
    }

    /// It is not waited for, since it may be stuck in a driver.
    fn kill_monitor(&mut self) {
        if let Monitor::Alive(pid, _) = self.monitor {
            let _ = kill_process(pid, Signal::KILL);
            self.monitor = Monitor::Ended(FAILURE_STATUS);
        }
    }

    fn handle_signal(&mut self, delivery: Delivery) {
        let Delivery { signal, sender, .. } = delivery;
        if signal == SIGCHLD {
            self.reap();
            if delivery.is_from_kernel() {
                return;
            }
        }
        // Our own failed write raises SIGPIPE or SIGXFSZ, and the witness sends SIGCONT.
        if sender == std::process::id()
            || self.witness.as_ref().and_then(Witness::pid) == Some(sender)
        {
            return;
        }
        let is_ending = ENDING_SIGNALS.contains(&signal) && !self.inherited.is_immune_to(signal);
        let is_from_command = self.running.is_some_and(|pid| sender == pid.as_raw_pid() as u32);
        if is_ending && !is_from_command {
            self.ending = Some(signal);
            self.is_ctrl_c |= signal == SIGINT && delivery.is_from_kernel();
        }
        let was_for_group = self.was_for_group(delivery);
        match self.running {
            Some(pid) if was_for_group && getpgid(Some(pid)) == Ok(getpgrp()) => {}
            Some(pid) if was_for_group && foreground::leads_a_group(pid) => {
                delivery.forward_to_group(pid);
            }
            // It is meant for whoever started the command, as a sign that it is ready.
            Some(_) if is_from_command => {
                getppid().into_iter().for_each(|parent| delivery.forward_to(parent));
            }
            Some(pid) => delivery.forward_to(pid),
            None if is_ending && self.status.is_none() => {
                self.kill_monitor();
                self.status = Some(status_for(signal));
            }
            None if is_ending => self.deadline = Some(Instant::now() + STOP_TIMEOUT),
            None if [SIGTSTP, SIGTTIN, SIGTTOU].contains(&signal) => self.stop_while_idle(signal),
            None => {}
        }
    }

    fn was_for_group(&mut self, delivery: Delivery) -> bool {
        match self.witness.as_mut().map(|witness| witness.has_had(delivery)) {
            Some(Ok(answer)) => answer,
            _ => {
                self.witness = None;
                // These come from the terminal's keys.
                delivery.is_from_kernel() && [SIGINT, SIGQUIT, SIGTSTP].contains(&delivery.signal)
            }
        }
    }

    fn stop_while_idle(&mut self, signal: i32) {
        let began = Instant::now();
        raise_unblocked(signal);
        self.deadline = self.deadline.map(|deadline| deadline + began.elapsed());
    }

    fn reap(&mut self) {
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
            match status.stopping_signal() {
                Some(signal) if self.running == Some(pid) => self.stop_with(pid, signal),
                Some(_) => {}
                None if self.running == Some(pid) => self.command_ended(pid, status),
                None if matches!(self.monitor, Monitor::Alive(monitor, _) if monitor == pid) => {
                    self.monitor = Monitor::Ended(monitor_status(status));
                }
                None => {}
            }
        }
    }

    fn command_ended(&mut self, command: Pid, status: WaitStatus) {
        let had_terminal = self.look_period.is_some() && foreground::take_back_from(command);
        match status.terminating_signal() {
            Some(SIGINT) => self.is_ctrl_c |= had_terminal,
            // A shell would say so, and it sees only our exit status.
            Some(signal) if signal != SIGPIPE && self.ending != Some(signal) => {
                warn(&format!("the command died of {}", signal_name(signal).unwrap_or("a signal")));
            }
            _ => {}
        }
        self.finish_run(shell_status(status));
    }

    /// The shell sees only us, so we stop when the command does.
    fn stop_with(&mut self, command: Pid, signal: i32) {
        let is_watched = self.witness.as_mut().is_some_and(|it| it.watch_stopped(command).is_ok());
        // Whoever sent SIGSTOP to the command alone will continue the command alone.
        if is_watched || signal != SIGSTOP {
            raise_unblocked(signal);
        }
    }
}

fn monitor_status(status: WaitStatus) -> u8 {
    if let Some(signal) = status.terminating_signal() {
        warn(&format!("the monitor died of signal {signal}; the command is not affected"));
    }
    shell_status(status).min(FAILURE_STATUS)
}

fn shell_status(status: WaitStatus) -> u8 {
    let of_signal = status.terminating_signal().map(status_for);
    of_signal.or(status.exit_status().map(|code| code as u8)).unwrap_or(FAILURE_STATUS)
}

fn status_for(signal: i32) -> u8 {
    128 + signal as u8
}
