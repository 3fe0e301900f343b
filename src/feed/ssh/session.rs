//! One run of ssh.

use std::io::{self, BufReader, Read};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::Duration;

use super::wire::Request;
use super::{Transport, wire};
use crate::formats::recording::codec::{Decoder, pack};
use crate::model::Frame;
use crate::model::display::printable;
use crate::os::tether::tether;

/// No prompt can be answered from inside the view. The user's own options come first, and so win.
const OPTIONS: [&str; 4] =
    ["BatchMode=yes", "ConnectTimeout=10", "ServerAliveInterval=5", "ClearAllForwardings=yes"];
const COMPLAINT_BYTES: usize = 2048;
/// A shell's exit status for a command that it cannot find.
const NOT_FOUND: i32 = 127;
const EXIT_LIMIT: Duration = Duration::from_millis(500);

pub struct Session {
    ssh: Child,
    input: ChildStdin,
    /// Gives the end of what ssh printed, once it has ended.
    complaint: Receiver<Vec<u8>>,
}

impl Session {
    /// `hear` gets each frame, and at last the error that ended them.
    pub fn open(
        transport: &Transport,
        host: &str,
        hear: impl Fn(io::Result<Frame>) + Send + 'static,
    ) -> io::Result<Self> {
        let mut words = transport.ssh.split_whitespace();
        let mut command = Command::new(words.next().unwrap_or("ssh"));
        command.args(words).args(OPTIONS.iter().flat_map(|option| ["-o", option]));
        command.args(["-T", "--", host, &transport.program, wire::COMMAND]);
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
        let (sender, complaint) = mpsc::sync_channel(1);
        let session = Self { ssh, input, complaint };
        // A host that reads nothing must not hold up the thread that would notice.
        rustix::io::ioctl_fionbio(&session.input, true)?;
        thread::Builder::new().spawn(move || keep_the_end(errors, &sender))?;
        thread::Builder::new().spawn(move || {
            let Err(error) = read_frames(output, |frame| hear(Ok(frame)));
            hear(Err(error));
        })?;
        Ok(session)
    }

    pub fn send(&mut self, request: &Request) -> io::Result<()> {
        let mut message = Vec::new();
        pack(request, &mut message);
        wire::send(&mut self.input, &message)
    }

    /// Why it ended with `error`, in the words of ssh or of the far end where there are any.
    pub fn explain(mut self, error: &io::Error) -> String {
        if !matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::BrokenPipe) {
            return printable(&error.to_string()).into();
        }
        let said =
            String::from_utf8_lossy(&self.complaint.recv_timeout(EXIT_LIMIT).unwrap_or_default())
                .into_owned();
        let mut lines = said.lines().map(str::trim).filter(|line| !line.is_empty());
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
    mut hear: impl FnMut(Frame),
) -> io::Result<std::convert::Infallible> {
    let (mut from, mut decoder) = (BufReader::new(from), Decoder::default());
    wire::await_greeting(&mut from)?;
    loop {
        hear(decoder.decode(&mut &wire::receive(&mut from)?[..]).map_err(io::Error::other)?);
    }
}

fn keep_the_end(mut from: impl Read, to: &SyncSender<Vec<u8>>) {
    let (mut kept, mut chunk) = (Vec::new(), [0; COMPLAINT_BYTES]);
    while let Ok(length @ 1..) = from.read(&mut chunk) {
        kept.extend(&chunk[..length]);
        kept.drain(..kept.len().saturating_sub(COMPLAINT_BYTES));
    }
    drop(to.send(kept));
}
