//! A process that gets the signals that the command gets, but for those that the runner forwards.
//!
//! A signal does not say whether it was sent to one process, to its group or to its cgroup. If the
//! witness has it too, then so has the command. The witness has the command's words in its command
//! line and not our name, so that the same holds for a pattern of `pkill`.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, getppid, kill_process};

use crate::os::privilege::become_ordinary;
use crate::os::process::is_stopped;
use crate::os::signal_queue::{Delivery, take_sender_of};

/// The first argument that makes this program a witness.
pub const COMMAND: &str = "__witness";
const NAME: &std::ffi::CStr = c"signal-witness";
/// systemd and Slurm signal the processes of a cgroup one after another.
const GRACE: Duration = Duration::from_millis(10);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);
const WATCH_PERIOD: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
/// A request is a signal and its sender, or else this and the pid of the command.
const WATCH: u32 = 0;

pub(super) struct Witness {
    /// `None` in a process that is not its parent.
    child: Option<Child>,
    socket: UnixStream,
}

impl Witness {
    /// Every signal must be blocked, so that it is in the witness too.
    pub fn spawn(words: &[OsString]) -> io::Result<Self> {
        let (socket, other_end) = UnixStream::pair()?;
        socket.set_read_timeout(Some(ANSWER_TIMEOUT))?;
        let mut command = Command::new("/proc/self/exe");
        command.arg0(&*NAME.to_string_lossy()).arg(COMMAND).args(words);
        command.stdin(OwnedFd::from(other_end)).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self { child: Some(command.spawn()?), socket })
    }

    pub fn pid(&self) -> Option<u32> {
        self.child.as_ref().map(Child::id)
    }

    pub fn disown(mut self) {
        self.child = None;
    }

    pub fn has_had(&mut self, delivery: Delivery) -> io::Result<bool> {
        self.send(delivery.signal as u32, delivery.sender)?;
        let mut answer = [0];
        loop {
            match self.socket.read_exact(&mut answer) {
                // A read with a timeout fails so once a stopped process is continued.
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                outcome => return outcome.map(|()| answer == [1]),
            }
        }
    }

    /// Has it continue this process, should `command` alone be continued or killed.
    pub fn watch_stopped(&mut self, command: Pid) -> io::Result<()> {
        self.send(WATCH, command.as_raw_pid() as u32)
    }

    fn send(&mut self, first: u32, second: u32) -> io::Result<()> {
        self.socket.write_all([first, second].map(u32::to_ne_bytes).as_flattened())
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        // `try_wait` fails if it has been reaped already, and its pid may then be another's.
        if let Some(child) = &mut self.child
            && matches!(child.try_wait(), Ok(None))
        {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

/// The witness's own side. It ends when the runner does.
pub fn serve() {
    become_ordinary();
    let _ = rustix::thread::set_name(NAME);
    let socket = io::stdin();
    let mut request = [[0; 4]; 2];
    // Requests are read unbuffered, so that `poll` sees the next one.
    while rustix::io::read(&socket, request.as_flattened_mut()) == Ok(8) {
        match request.map(u32::from_ne_bytes) {
            [WATCH, command] => continue_runner_with(command),
            [signal, sender] => {
                let mut senders = std::iter::from_fn(|| take_sender_of(signal as i32, GRACE));
                let _ = rustix::io::write(&socket, &[senders.any(|it| it == sender).into()]);
            }
        }
    }
}

/// Returns once the runner has been continued, by us or by another.
fn continue_runner_with(command: u32) {
    let Some(runner) = getppid() else { return };
    while poll(&mut [PollFd::new(&io::stdin(), PollFlags::IN)], Some(&WATCH_PERIOD)) == Ok(0) {
        if is_stopped(runner.as_raw_pid() as u32) && !is_stopped(command) {
            let _ = kill_process(runner, Signal::CONT);
            return;
        }
    }
}
