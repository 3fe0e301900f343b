//! How `mark` reaches the monitor of a command that it runs within.
//!
//! The monitor listens on an abstract socket that is named after the command's parent, and `mark`
//! tries the name of each of its own ancestors. So the command needs no variable and no descriptor.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::Path;
use std::thread;
use std::time::{Duration, SystemTime};

use rustix::net::sockopt::socket_peercred;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, connect, socket_with};

use crate::model::display::printable;
use crate::os::process::{ancestors, start_time};

pub const MAX_NAME_BYTES: usize = 200;
/// Neither side holds up the other for longer.
const TIMEOUT: Duration = Duration::from_millis(500);

/// The start time tells it from a process of the same number in another pid namespace.
fn socket_name(runner: u32) -> String {
    let started = start_time(&Path::new("/proc").join(runner.to_string())).unwrap_or(0);
    format!("rocount-top/marks/{runner}/{started}")
}

/// Calls `on_mark`, on a thread of its own, with each mark from a descendant of `runner`.
pub fn listen(
    runner: u32,
    on_mark: impl Fn(String, SystemTime) + Send + 'static,
) -> io::Result<()> {
    let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(socket_name(runner))?)?;
    let receive = move |stream: &UnixStream| {
        let time = SystemTime::now();
        let sender = socket_peercred(stream)?.pid.as_raw_pid() as u32;
        // Any process of the machine can connect.
        if ancestors(Path::new("/proc"), sender).any(|it| it == runner) {
            stream.set_read_timeout(Some(TIMEOUT))?;
            let mut name = String::new();
            stream.take(MAX_NAME_BYTES as u64).read_to_string(&mut name)?;
            on_mark(printable(&name).into(), time);
        }
        io::Result::Ok(())
    };
    let serve = move || {
        loop {
            match listener.accept() {
                Ok((stream, _)) => drop(receive(&stream)),
                Err(_) => thread::sleep(TIMEOUT),
            }
        }
    };
    thread::Builder::new().name("marks".into()).spawn(serve).map(drop)
}

/// To every monitor that this process runs within. No failure here may fail the job.
pub fn send(name: &str) {
    for ancestor in ancestors(Path::new("/proc"), std::process::id()) {
        let _ = send_to(ancestor, name);
    }
}

fn send_to(runner: u32, name: &str) -> io::Result<()> {
    // A plain connect would wait without end for a monitor that is stopped.
    let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
    let socket = socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    connect(&socket, &SocketAddrUnix::new_abstract_name(socket_name(runner).as_bytes())?)?;
    let mut stream = UnixStream::from(socket);
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.write_all(name.as_bytes())?;
    stream.shutdown(Shutdown::Write)?;
    // The monitor looks up our ancestors, so we must live until it has closed the socket.
    stream.read(&mut [0]).map(drop)
}
