//! Gives up on a call that may never return, as a read from a hung driver does not.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

/// Runs `call` on a thread of its own, which is left behind if it is late.
pub fn within<T: Send + 'static>(
    timeout: Duration,
    call: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || sender.send(call())).ok()?;
    receiver.recv_timeout(timeout).ok()
}
