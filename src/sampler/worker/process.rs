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
use serde::Serialize;
use serde::de::DeserializeOwned;
use tracing::{info, warn};

use super::protocol::{VERSION, VERSION_VARIABLE, receive, send};
use super::usage::Usage;
use crate::model::Gap;
use crate::os::privilege::chosen_path;

/// Room for a few warnings about each of 64 partitions.
const MAX_PRINTED_BYTES: usize = 128 << 10;
const EXIT_TIMEOUT: Duration = Duration::from_millis(1500);

static IS_OUR_BINARY: AtomicBool = AtomicBool::new(false);

/// Says that this program can be its own worker, which a user of the library cannot.
pub fn serve_from_this_program() {
    IS_OUR_BINARY.store(true, Ordering::Relaxed);
}

pub fn is_our_binary() -> bool {
    IS_OUR_BINARY.load(Ordering::Relaxed)
}

fn program() -> PathBuf {
    if is_our_binary() {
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
    /// The service's name, then its arguments.
    pub arguments: Vec<String>,
    /// Variables to set, or with `None` to remove.
    pub environment: Vec<(&'static str, Option<OsString>)>,
    /// For loading the library and answering the first call.
    pub start_timeout: Duration,
    pub call_timeout: Duration,
}

/// The outer error means that the child is of no more use. The inner one is its own answer.
pub type Exchange<T> = io::Result<Result<T, Gap>>;

pub struct Process {
    pub child: Child,
    socket: UnixStream,
    /// Its standard output and error, which must never reach ours.
    output: Option<PipeReader>,
    printed: Vec<u8>,
    /// Its first message, once that has come.
    library: Option<Result<String, Gap>>,
    pub started: Instant,
    /// Whether it has done the slow work of a library's first call.
    pub has_worked: bool,
    pub usage: Usage,
}

impl Process {
    pub fn spawn(launch: &Launch) -> io::Result<Self> {
        let (socket, child_socket) = UnixStream::pair()?;
        socket.set_read_timeout(Some(launch.call_timeout))?;
        socket.set_write_timeout(Some(launch.call_timeout))?;
        let (output, writer) = io::pipe()?;
        let mut command = Command::new(program());
        command.arg0("rocount-top").arg(super::COMMAND).args(&launch.arguments);
        command.stdin(OwnedFd::from(child_socket)).stdout(writer.try_clone()?).stderr(writer);
        // Ctrl-C and Ctrl-Z must not reach it in the middle of a call.
        command.process_group(0);
        command.env(VERSION_VARIABLE, VERSION);
        for (name, value) in &launch.environment {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        let child = command.spawn()?;
        info!(pid = child.id(), ?launch, "started a worker");
        Ok(Self {
            usage: Usage::of(child.id()),
            started: Instant::now(),
            has_worked: false,
            child,
            socket,
            output: Some(output),
            printed: Vec::new(),
            library: None,
        })
    }

    /// Waits until the child has loaded its library.
    pub fn library(&mut self, deadline: Instant) -> Exchange<String> {
        if let Some(library) = &self.library {
            return Ok(library.clone());
        }
        let library = self.receive(deadline)?;
        let pid = self.child.id();
        match &library {
            Ok(library) => info!(pid, library, "a worker has loaded its library"),
            Err(gap) => warn!(pid, ?gap, printed = self.printed(), "a worker has no library"),
        }
        Ok(self.library.insert(library).clone())
    }

    pub fn has_no_library(&self) -> bool {
        matches!(self.library, Some(Err(_)))
    }

    pub fn call<T: DeserializeOwned>(&mut self, call: impl Serialize, by: Instant) -> Exchange<T> {
        if let Err(gap) = self.library(by)? {
            return Ok(Err(gap));
        }
        send(&self.socket, &call)?;
        self.receive(by)
    }

    /// The end of what it has printed.
    pub fn printed(&self) -> String {
        String::from_utf8_lossy(&self.printed).into_owned()
    }

    /// Collects the child's output meanwhile, so that it cannot block on a full pipe.
    fn receive<T: DeserializeOwned>(&mut self, deadline: Instant) -> Exchange<T> {
        loop {
            let time_left = deadline.saturating_duration_since(Instant::now());
            let timeout = Timespec::try_from(time_left).map_err(io::Error::other)?;
            let mut watched = vec![PollFd::new(&self.socket, PollFlags::IN)];
            watched.extend(self.output.as_ref().map(|pipe| PollFd::new(pipe, PollFlags::IN)));
            match poll(&mut watched, Some(&timeout)) {
                Err(rustix::io::Errno::INTR) => continue,
                other => other?,
            };
            let is_ready = |fd: &PollFd| !fd.revents().is_empty();
            let has_answered = is_ready(&watched[0]);
            if watched.get(1).is_some_and(is_ready) {
                self.read_output();
            }
            if has_answered {
                return receive(&self.socket);
            }
            if time_left.is_zero() {
                return Err(io::ErrorKind::TimedOut.into());
            }
        }
    }

    fn read_output(&mut self) {
        let mut chunk = vec![0; 1 << 16];
        match self.output.as_mut().map(|pipe| pipe.read(&mut chunk)) {
            Some(Ok(length @ 1..)) => self.printed.extend(&chunk[..length]),
            _ => self.output = None,
        }
        self.printed.drain(..self.printed.len().saturating_sub(MAX_PRINTED_BYTES));
    }

    /// `None` if it does not end soon.
    pub fn await_exit(&mut self) -> Option<ExitStatus> {
        let deadline = Instant::now() + EXIT_TIMEOUT;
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
