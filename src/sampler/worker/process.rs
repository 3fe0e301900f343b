//! One child process, as its parent sees it.

use std::ffi::OsString;
use std::io::{self, PipeReader, Read};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::protocol::{Answer, Call, Target, receive, send};
use super::usage::Usage;
use crate::model::display::printable;
use crate::os::privilege::chosen_path;

/// How much of what a library prints is kept.
const LOG_BYTES: usize = 32 << 10;
const EXIT_LIMIT: Duration = Duration::from_millis(1500);

/// The protocol may change with any version, so both ends must be the same.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const VERSION_VARIABLE: &str = "ROCOUNT_TOP_CALLER";

static IS_OUR_BINARY: AtomicBool = AtomicBool::new(false);

/// Says that this program can be its own worker, which a user of the library cannot.
pub fn serve_from_this_program() {
    IS_OUR_BINARY.store(true, Ordering::Relaxed);
}

fn program() -> PathBuf {
    if IS_OUR_BINARY.load(Ordering::Relaxed) {
        // This path still works after the binary has been replaced on disk.
        return "/proc/self/exe".into();
    }
    chosen_path("ROCOUNT_TOP_WORKER").unwrap_or_else(|| "rocount-top".into())
}

/// How to start a worker, and how long it may take.
#[derive(Debug, Clone, PartialEq)]
pub struct Launch {
    /// The library's name in messages.
    pub title: &'static str,
    /// What follows the worker command.
    pub arguments: Vec<String>,
    /// Variables to set, or with `None` to remove.
    pub environment: Vec<(&'static str, Option<OsString>)>,
    /// For the first call, which includes loading the library.
    pub start_limit: Duration,
    pub call_limit: Duration,
}

pub struct Process {
    child: Child,
    socket: UnixStream,
    /// Its standard output and error, which must never reach ours.
    output: Option<PipeReader>,
    log: Vec<u8>,
    pub usage: Usage,
}

impl Process {
    pub fn spawn(launch: &Launch) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let (output, writer) = io::pipe()?;
        let mut command = Command::new(program());
        command.env(VERSION_VARIABLE, VERSION);
        command.arg0("rocount-top").arg(super::COMMAND).args(&launch.arguments);
        command.stdin(OwnedFd::from(theirs)).stdout(writer.try_clone()?).stderr(writer);
        // Ctrl-C and Ctrl-Z must not reach it in the middle of a call.
        command.process_group(0);
        for (name, value) in &launch.environment {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        socket.set_read_timeout(Some(launch.call_limit))?;
        socket.set_write_timeout(Some(launch.call_limit))?;
        let child = command.spawn()?;
        Ok(Self {
            usage: Usage::of(child.id()),
            child,
            socket,
            output: Some(output),
            log: Vec::new(),
        })
    }

    /// An error says how the child failed, after which it is of no more use.
    pub fn call(&mut self, target: Target, call: &Call, limit: Duration) -> Result<Answer, String> {
        let answer = send(&self.socket, &(target, call))
            .and_then(|()| self.await_answer(Instant::now() + limit))
            .and_then(|()| receive(&self.socket));
        answer.map_err(|error| {
            let how = match error.kind() {
                io::ErrorKind::TimedOut | io::ErrorKind::WouldBlock => {
                    let _ = self.child.kill();
                    format!("did not answer within {}s", limit.as_secs())
                }
                _ => self
                    .await_exit()
                    .map_or("broke off".into(), |status| format!("ended ({status})")),
            };
            match self.printed().lines().rfind(|line| !line.trim().is_empty()) {
                Some(line) => format!("{how}, saying: {:.200}", printable(line.trim())),
                None => how,
            }
        })
    }

    /// The end of what it has printed.
    pub fn printed(&self) -> String {
        String::from_utf8_lossy(&self.log).into_owned()
    }

    /// Collects the child's output meanwhile, so that it cannot block on a full pipe.
    fn await_answer(&mut self, deadline: Instant) -> io::Result<()> {
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            let timeout = Timespec::try_from(left).map_err(io::Error::other)?;
            let mut watched = vec![PollFd::new(&self.socket, PollFlags::IN)];
            watched.extend(self.output.as_ref().map(|pipe| PollFd::new(pipe, PollFlags::IN)));
            match poll(&mut watched, Some(&timeout)) {
                Err(rustix::io::Errno::INTR) => continue,
                other => other?,
            };
            let is_ready = |at: usize| watched.get(at).is_some_and(|fd| !fd.revents().is_empty());
            let (has_answered, has_printed) = (is_ready(0), is_ready(1));
            if has_printed {
                self.take_output();
            }
            if has_answered {
                return Ok(());
            }
            if left.is_zero() {
                return Err(io::ErrorKind::TimedOut.into());
            }
        }
    }

    fn take_output(&mut self) {
        let mut chunk = vec![0; 1 << 16];
        match self.output.as_mut().map(|pipe| pipe.read(&mut chunk)) {
            Some(Ok(length @ 1..)) => self.log.extend(&chunk[..length]),
            _ => self.output = None,
        }
        self.log.drain(..self.log.len().saturating_sub(LOG_BYTES));
    }

    fn await_exit(&mut self) -> Option<ExitStatus> {
        let deadline = Instant::now() + EXIT_LIMIT;
        loop {
            match self.child.try_wait() {
                Ok(None) if Instant::now() < deadline => thread::sleep(Duration::from_millis(1)),
                status => return status.ok().flatten(),
            }
        }
    }
}

impl Drop for Process {
    /// Closing the socket tells the child to stop its counters and exit.
    fn drop(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Both);
        if self.await_exit().is_none() {
            let _ = self.child.kill();
            self.await_exit();
        }
    }
}
