//! Turns the signals that would end the process into an orderly stop.

use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGXFSZ};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use super::signal_queue::is_ignored;
use crate::model::Error;

/// An orderly stop can get stuck, for example on a full pipe.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

/// Makes a write past the file size limit fail like a full disk, rather than end the process midway.
pub fn survive_file_size_limit() {
    let _ = signal_hook::flag::register(SIGXFSZ, std::sync::Arc::default());
}

/// Calls `stop` on the first such signal. If that takes too long, the signal ends the process.
pub fn on_termination(stop: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    let watch = || {
        let hangup = (!is_ignored(SIGHUP)).then_some(SIGHUP);
        let mut signals = Signals::new([SIGINT, SIGTERM, SIGQUIT].into_iter().chain(hangup))?;
        thread::Builder::new().name("signals".into()).spawn(move || {
            if let Some(signal) = signals.forever().next() {
                // `stop` may block on a full queue, which must not delay the timeout.
                thread::spawn(stop);
                thread::sleep(STOP_TIMEOUT);
                let _ = emulate_default_handler(signal);
            }
        })
    };
    watch().map(drop).map_err(|error| Error::io("watch for signals", error))
}

/// Calls `end` once nobody reads standard output any more, which a write might show only much later.
pub fn on_closed_output(end: fn()) {
    let watch = move || {
        let mut output = [PollFd::from_borrowed_fd(rustix::stdio::stdout(), PollFlags::empty())];
        if retry_on_intr(|| poll(&mut output, None)).is_ok()
            && output[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
        {
            end();
        }
    };
    // Without the thread, the next write shows it.
    let _ = thread::Builder::new().name("output".into()).spawn(watch);
}

/// Brings about what [`on_termination`] was given.
pub fn terminate() {
    let _ = signal_hook::low_level::raise(SIGTERM);
}

/// Calls `handle` on each Ctrl-Z. It is given the call that stops the process until it is continued.
pub fn on_suspend(handle: impl Fn(&dyn Fn()) + Send + 'static) -> Result<(), Error> {
    let watch = || {
        let mut signals = Signals::new([SIGTSTP])?;
        thread::Builder::new().name("suspend".into()).spawn(move || {
            for signal in signals.forever() {
                handle(&|| emulate_default_handler(signal).unwrap_or_default());
            }
        })
    };
    watch().map(drop).map_err(|error| Error::io("watch for signals", error))
}
