//! What goes through ssh: a greeting, and then messages, each a length and that many bytes.

use std::io::{self, BufRead, Read, Write};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::feed::plan::Plan;
use crate::formats::recording::codec::LARGEST_RECORD;
use crate::model::Selection;

/// The hidden command that serves a client on its standard input and output.
pub const COMMAND: &str = "__remote";
/// The client writes at least this often, so that a host that is left alone releases its counters.
pub const HEARTBEAT: Duration = Duration::from_secs(5);

const GREETING: &str = "rocount-top remote ";
const VERSION: &str = "1";
/// What a shell's start-up files may print before the greeting.
const MOST_NOISE: u64 = 64 << 10;

/// From the client. The other way go the records of frames.
#[derive(Serialize, Deserialize)]
pub enum Request {
    Begin(Box<Plan>),
    Select(Selection),
    SetInterval(Duration),
    Heartbeat,
}

pub fn greeting() -> String {
    format!("\n{GREETING}{VERSION}\n")
}

pub fn await_greeting(from: &mut impl BufRead) -> io::Result<()> {
    for line in from.take(MOST_NOISE).split(b'\n') {
        match line?.strip_prefix(GREETING.as_bytes()) {
            Some(version) if version == VERSION.as_bytes() => return Ok(()),
            Some(_) => return Err(io::Error::other("its rocount-top speaks another version")),
            None => {}
        }
    }
    Err(io::ErrorKind::UnexpectedEof.into())
}

pub fn send(mut to: impl Write, message: &[u8]) -> io::Result<()> {
    to.write_all(&[&(message.len() as u32).to_le_bytes(), message].concat())?;
    to.flush()
}

pub fn receive(mut from: impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let length =
        Some(u32::from_le_bytes(length) as usize).filter(|&length| length <= LARGEST_RECORD);
    let mut message = vec![0; length.ok_or_else(|| io::Error::other("an oversized message came"))?];
    from.read_exact(&mut message).map(|()| message)
}
