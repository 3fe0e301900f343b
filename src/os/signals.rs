//! Turns the signals that would end the process into an orderly stop.

use std::thread;
use std::time::Duration;

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::model::Error;

/// An orderly stop can itself be stuck, behind a full pipe for one.
const GRACE: Duration = Duration::from_secs(5);

/// Makes a write past the file size limit fail like a full disk, rather than end the process midway.
pub fn survive_file_size_limit() {
    let _ = signal_hook::flag::register(SIGXFSZ, std::sync::Arc::default());
}

/// Calls `stop` on the first such signal. If the process outlives the grace, the signal ends it.
pub fn on_termination(stop: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    let watch = || {
        let hangup = (!is_under_nohup()).then_some(SIGHUP);
        let mut signals = Signals::new([SIGINT, SIGTERM, SIGQUIT].into_iter().chain(hangup))?;
        thread::Builder::new().name("signals".into()).spawn(move || {
            if let Some(signal) = signals.forever().next() {
                // The receiver's queue may be full, and that must not hold up the deadline.
                thread::spawn(stop);
                thread::sleep(GRACE);
                let _ = emulate_default_handler(signal);
            }
        })
    };
    watch().map(drop).map_err(|error| Error::io("watch for signals", error))
}

fn is_under_nohup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = ignored.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    ignored.is_some_and(|mask| mask & (1 << (SIGHUP - 1)) != 0)
}
