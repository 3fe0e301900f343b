//! How a session begins: the host prints a greeting, and then both sides send framed messages.

use std::io::{self, BufRead, Read};
use std::time::Duration;

/// The hidden command that serves a client on its standard input and output.
pub const COMMAND: &str = "__remote";
/// The client writes at least this often, so that a host whose client has gone releases its counters.
pub const HEARTBEAT: Duration = Duration::from_secs(5);

const GREETING: &str = "rocount-top remote ";
const VERSION: &str = "1";
/// What a shell's start-up files may print before the greeting.
const MAX_BYTES_BEFORE_GREETING: u64 = 64 << 10;

pub fn greeting() -> String {
    format!("\n{GREETING}{VERSION}\n")
}

pub fn await_greeting(from: &mut impl BufRead) -> io::Result<()> {
    for line in from.take(MAX_BYTES_BEFORE_GREETING).split(b'\n') {
        match line?.strip_prefix(GREETING.as_bytes()) {
            Some(version) if version == VERSION.as_bytes() => return Ok(()),
            Some(_) => {
                return Err(io::Error::other("its rocount-top uses another protocol version"));
            }
            None => {}
        }
    }
    Err(io::ErrorKind::UnexpectedEof.into())
}
