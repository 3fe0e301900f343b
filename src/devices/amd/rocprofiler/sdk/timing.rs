//! Records carry no time, so the calls around them are timed.
//!
//! Counting begins as the start call returns, and the GPU latches its counters as the sample call
//! begins. A call that took longer than usual was held up, on one side of that moment or the other.

use std::time::{Duration, Instant};

/// How far from those two moments an undelayed call may start and latch, taken together.
pub const USUAL_ERROR: Duration = Duration::from_micros(500);

/// Times one kind of call for one set of counters.
#[derive(Clone, Copy, Default)]
pub struct CallTimer {
    shortest: Option<Duration>,
}

impl CallTimer {
    /// By how much the call that `began`, and has just ended, was longer than the shortest.
    pub fn delay(&mut self, began: Instant) -> Duration {
        let length = began.elapsed();
        let shortest = self.shortest.map_or(length, |shortest| shortest.min(length));
        self.shortest = Some(shortest);
        length - shortest
    }
}
