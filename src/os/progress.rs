use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

/// Between two reports on a terminal, and in a log.
const PACES: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(5));

/// Tells standard error how far a long job has got. A short one says nothing.
pub struct Progress {
    done: &'static str,
    total: u64,
    /// Whether each report can take the place of the last.
    is_in_place: bool,
    last: Instant,
    is_shown: bool,
}

impl Progress {
    pub fn new(done: &'static str, total: u64) -> Self {
        let is_in_place = io::stderr().is_terminal() && !io::stdout().is_terminal();
        Self { done, total, is_in_place, last: Instant::now(), is_shown: false }
    }

    pub fn reach(&mut self, count: u64) {
        if self.last.elapsed() >= if self.is_in_place { PACES.0 } else { PACES.1 } {
            let (percent, end) = (
                100.0 * count as f64 / self.total as f64,
                if self.is_in_place { '\r' } else { '\n' },
            );
            let _ = write!(
                io::stderr(),
                "rocount-top: {} {count} of {} frames, {percent:.0}%{end}",
                self.done,
                self.total
            );
            (self.last, self.is_shown) = (Instant::now(), self.is_in_place);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_shown {
            let _ = write!(io::stderr(), "\x1b[K");
        }
    }
}
