//! Messages to the user on standard error.

use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use crate::model::display::printable;

const MAX_WAITING: usize = 256;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

/// Set while a thread of its own writes the messages.
static QUEUE: Mutex<Option<SyncSender<String>>> = Mutex::new(None);

/// Unlike `eprintln!`, this does not panic if standard error is closed.
pub fn warn(message: &str) {
    tracing::warn!(text = message, "told the user");
    let lines: Vec<_> = message.lines().map(printable).collect();
    let text = format!("rocount-top: {}\n", lines.join("\n  "));
    let queue = QUEUE.lock().clone();
    match queue {
        Some(queue) => drop(queue.try_send(text)),
        None => write(text),
    }
}

fn write(text: String) {
    let _ = io::stderr().write_all(text.as_bytes());
}

/// While it lives, [`warn`] never waits for a terminal that has stalled.
pub struct NonBlockingWarnings {
    /// Disconnects when the last message has been written.
    flushed: Receiver<()>,
}

impl NonBlockingWarnings {
    pub fn begin() -> io::Result<Self> {
        let (queue, messages) = mpsc::sync_channel(MAX_WAITING);
        let (done, flushed) = mpsc::channel();
        thread::Builder::new().name("warnings".into()).spawn(move || {
            messages.into_iter().for_each(write);
            drop(done);
        })?;
        *QUEUE.lock() = Some(queue);
        Ok(Self { flushed })
    }
}

impl Drop for NonBlockingWarnings {
    fn drop(&mut self) {
        *QUEUE.lock() = None;
        let _ = self.flushed.recv_timeout(FLUSH_TIMEOUT);
    }
}
