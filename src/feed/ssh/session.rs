//! One run of ssh.

use std::io::{self, BufReader, Read};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::Duration;

use super::wire::Request;
use super::{Transport, protocol};
use crate::formats::recording::v1::{Decoder, MAX_RECORD_BYTES, pack};
use crate::model::Frame;
use crate::model::display::printable;
use crate::os::framing;
use crate::os::tether::tether;

/// No prompt can be answered from inside the view. The user's own options come first, and so win.
const OPTIONS: [&str; 4] =
    ["BatchMode=yes", "ConnectTimeout=10", "ServerAliveInterval=5", "ClearAllForwardings=yes"];
const MAX_STDERR_BYTES: usize = 2048;
/// A shell's exit status for a command that it cannot find.
const NOT_FOUND: i32 = 127;
const EXIT_TIMEOUT: Duration = Duration::from_millis(500);

pub struct Session {
    ssh: Child,
    input: ChildStdin,
    /// Gives the end of what ssh printed, once it has ended.
    stderr: Receiver<Vec<u8>>,
}

impl Session {
    /// `receive` gets each frame, and finally the error that ended them.
    pub fn open(
        transport: &Transport,
        host: &str,
        receive: impl Fn(io::Result<Frame>) + Send + 'static,
    ) -> io::Result<Self> {
        let mut words = transport.ssh.split_whitespace();
        let mut command = Command::new(words.next().unwrap_or("ssh"));
        command.args(words).args(OPTIONS.iter().flat_map(|option| ["-o", option]));
        command.args(["-T", "--", host, &transport.program, protocol::COMMAND]);
        let mut ssh = tether(&mut command)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let (Some(input), Some(output), Some(errors)) =
            (ssh.stdin.take(), ssh.stdout.take(), ssh.stderr.take())
        else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let (sender, stderr) = mpsc::sync_channel(1);
        let session = Self { ssh, input, stderr };
        // A host that reads nothing must not hold up the thread that would notice.
        rustix::io::ioctl_fionbio(&session.input, true)?;
        thread::Builder::new().spawn(move || keep_tail(errors, &sender))?;
        thread::Builder::new().spawn(move || {
            let Err(error) = read_frames(output, |frame| receive(Ok(frame)));
            receive(Err(error));
        })?;
        Ok(session)
    }

    pub fn send(&mut self, request: &Request) -> io::Result<()> {
        let mut message = Vec::new();
        pack(request, &mut message);
        framing::send(&mut self.input, &message)
    }

    /// Why it ended with `error`, quoting ssh or the host if they printed a reason.
    pub fn explain(mut self, error: &io::Error) -> String {
        if !matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::BrokenPipe) {
            return printable(&error.to_string()).into();
        }
        let printed =
            String::from_utf8_lossy(&self.stderr.recv_timeout(EXIT_TIMEOUT).unwrap_or_default())
                .into_owned();
        let mut lines = printed.lines().map(str::trim).filter(|line| !line.is_empty());
        let line =
            lines.clone().find_map(|line| line.strip_prefix("rocount-top: ")).or(lines.next_back());
        let is_missing = self
            .ssh
            .try_wait()
            .is_ok_and(|status| status.and_then(|status| status.code()) == Some(NOT_FOUND));
        let fix = if is_missing { "; install it there, or give --remote-command" } else { "" };
        format!("{:.200}{fix}", printable(line.unwrap_or("the connection was closed")))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.ssh.kill();
        let _ = self.ssh.wait();
    }
}

pub fn read_frames(
    from: impl Read,
    mut receive: impl FnMut(Frame),
) -> io::Result<std::convert::Infallible> {
    let mut from = BufReader::new(from);
    let mut decoder = Decoder::default();
    protocol::await_greeting(&mut from)?;
    loop {
        let record = framing::receive(&mut from, MAX_RECORD_BYTES)?;
        receive(decoder.decode(&mut &record[..]).map_err(io::Error::other)?);
    }
}

fn keep_tail(mut from: impl Read, to: &SyncSender<Vec<u8>>) {
    let mut kept = Vec::new();
    let mut chunk = [0; MAX_STDERR_BYTES];
    while let Ok(length @ 1..) = from.read(&mut chunk) {
        kept.extend(&chunk[..length]);
        kept.drain(..kept.len().saturating_sub(MAX_STDERR_BYTES));
    }
    let _ = to.send(kept);
}
