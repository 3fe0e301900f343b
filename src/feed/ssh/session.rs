//! One ssh process: sends it requests, and reads its frames and its error messages.

use std::convert::Infallible;
use std::io::{self, BufReader, Read};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use super::wire::Request;
use super::{Transport, protocol};
use crate::formats::recording::v1::{Decoder, MAX_RECORD_BYTES, pack};
use crate::model::Frame;
use crate::model::display::printable;
use crate::os::framing;
use crate::os::tether::{tether, without_terminal};

/// A prompt could not be answered from the live view. The user's options come first, and so win.
const OPTIONS: [&str; 5] = [
    "BatchMode=yes",
    "RemoteCommand=none",
    "ConnectTimeout=10",
    "ServerAliveInterval=5",
    "ClearAllForwardings=yes",
];
const MAX_STDERR_BYTES: usize = 2048;
/// A shell's exit status for a command that it cannot find.
const COMMAND_NOT_FOUND: i32 = 127;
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
        let mut command = Command::new(transport.ssh_program());
        command
            .args(transport.ssh.iter().skip(1))
            .args(OPTIONS.iter().flat_map(|option| ["-o", option]));
        command.args(["-T", "--", host, &transport.program, protocol::COMMAND]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // The ssh for a jump host gets none of our options, and would prompt on the live view.
        let mut ssh = tether(without_terminal(&mut command)).spawn()?;
        tracing::debug!(host, pid = ssh.id(), "started ssh");
        let (Some(input), Some(output), Some(errors)) =
            (ssh.stdin.take(), ssh.stdout.take(), ssh.stderr.take())
        else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let (sender, stderr) = mpsc::sync_channel(1);
        let session = Self { ssh, input, stderr };
        // If the host stops reading, a blocked write would keep us from noticing.
        rustix::io::ioctl_fionbio(&session.input, true)?;
        thread::Builder::new().spawn(move || sender.send(read_tail(errors)))?;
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
        let printed = self.stderr.recv_timeout(EXIT_TIMEOUT).unwrap_or_default();
        let printed = String::from_utf8_lossy(&printed);
        let mut lines = printed.lines().map(str::trim).filter(|line| !line.is_empty());
        let our_message = lines.clone().find_map(|line| line.strip_prefix("rocount-top: "));
        let line = our_message.or(lines.next_back());
        let status = self.ssh.try_wait().ok().flatten();
        let is_missing = status.and_then(|status| status.code()) == Some(COMMAND_NOT_FOUND);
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

pub fn read_frames(from: impl Read, mut receive: impl FnMut(Frame)) -> io::Result<Infallible> {
    let mut from = BufReader::new(from);
    let mut decoder = Decoder::default();
    protocol::await_greeting(&mut from)?;
    loop {
        let record = framing::receive(&mut from, MAX_RECORD_BYTES)?;
        receive(decoder.decode(&mut &record[..]).map_err(io::Error::other)?);
    }
}

/// Reads to the end, and returns the last bytes.
fn read_tail(mut from: impl Read) -> Vec<u8> {
    let mut kept = Vec::new();
    let mut chunk = [0; MAX_STDERR_BYTES];
    while let Ok(length @ 1..) = from.read(&mut chunk) {
        kept.extend(&chunk[..length]);
        kept.drain(..kept.len().saturating_sub(MAX_STDERR_BYTES));
    }
    kept
}
