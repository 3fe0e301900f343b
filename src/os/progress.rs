//! Reports on standard error how far a long job has got. A short job prints nothing.

use std::env;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

const TERMINAL_PERIOD: Duration = Duration::from_millis(250);
const LOG_PERIOD: Duration = Duration::from_secs(5);

pub struct Progress {
    /// What is done, such as "exported", and to what.
    verb: &'static str,
    noun: &'static str,
    total: u64,
    /// Whether each report overwrites the last.
    is_in_place: bool,
    is_wanted: bool,
    reported_at: Instant,
    needs_erasing: bool,
}

impl Progress {
    pub fn new(verb: &'static str, total: u64) -> Self {
        let is_in_place = io::stderr().is_terminal() && !io::stdout().is_terminal();
        Self {
            verb,
            noun: "frames",
            total,
            is_in_place,
            is_wanted: env::var_os("ROCOUNT_TOP_NO_PROGRESS").is_none(),
            reported_at: Instant::now(),
            needs_erasing: false,
        }
    }

    /// Nothing else is printed meanwhile, so it stays on one line of a terminal.
    pub fn of_reading(frames: u64) -> Self {
        let mut progress = Self::new("read", frames);
        progress.is_in_place = io::stderr().is_terminal();
        progress
    }

    /// The same, for seconds.
    pub fn of_watch(duration: Duration) -> Self {
        let mut progress = Self::of_reading(duration.as_secs().max(1));
        (progress.verb, progress.noun) = ("watched", "seconds");
        progress
    }

    pub fn update(&mut self, count: u64) {
        let Self { verb, noun, total, is_in_place, .. } = *self;
        let (period, end) = if is_in_place { (TERMINAL_PERIOD, '\r') } else { (LOG_PERIOD, '\n') };
        if self.is_wanted && self.reported_at.elapsed() >= period {
            let percent = 100.0 * count as f64 / total as f64;
            let report = format!("{verb} {count} of {total} {noun}, {percent:.0}%");
            let _ = write!(io::stderr(), "rocount-top: {report}{end}");
            self.reported_at = Instant::now();
            self.needs_erasing = is_in_place;
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.needs_erasing {
            let _ = write!(io::stderr(), "\x1b[K");
        }
    }
}
