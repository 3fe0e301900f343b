//! The child's side: answers requests until the parent goes.

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;
use std::{env, io, thread};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Resource, Rlimit, Signal, getpid, kill_process, setrlimit};

use super::protocol::{Protocol, Reply, Target, VERSION, VERSION_VARIABLE, receive, send};
use crate::model::Gap;
use crate::os::privilege;

/// How long an orphaned child may spend stopping its counters.
const ORPHAN_TIMEOUT: Duration = Duration::from_secs(1);

/// What a worker does for its parent. It is dropped when the parent goes.
pub trait Service {
    type Request: Protocol;

    /// The file that it has loaded, with the version if that is known.
    fn library(&self) -> String;

    fn handle(&mut self, target: Target, request: Self::Request) -> Reply;
}

/// Serves the socket that is standard input.
pub fn serve<S: Service>(load: impl FnOnce() -> Result<S, Gap>) -> io::Result<()> {
    if env::var(VERSION_VARIABLE).as_deref() != Ok(VERSION) {
        return Err(io::Error::other(format!("this is version {VERSION}, and its caller is not")));
    }
    privilege::clear_environment_of_worker();
    setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
    rustix::thread::set_name(super::PROCESS_NAME)?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let watched = socket.try_clone()?;
    thread::Builder::new().spawn(move || die_with_parent(&watched))?;

    let service = load();
    send(&socket, &service.as_ref().map(S::library))?;
    let Ok(mut service) = service else {
        wait_for_hangup(&socket);
        return Ok(());
    };
    while let Ok((target, request)) = receive(&socket) {
        if service.handle(target, request).send(&socket).is_err() {
            break;
        }
    }
    Ok(())
}

/// The main thread may be stuck in the library, where it cannot notice that the parent has gone.
fn die_with_parent(socket: &UnixStream) {
    wait_for_hangup(socket);
    thread::sleep(ORPHAN_TIMEOUT);
    let _ = kill_process(getpid(), Signal::KILL);
}

fn wait_for_hangup(socket: &UnixStream) {
    while poll(&mut [PollFd::new(socket, PollFlags::RDHUP)], None).is_err() {}
}
