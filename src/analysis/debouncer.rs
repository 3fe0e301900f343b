use std::time::Duration;

/// A state that changes only once the frames have disagreed with it for long enough.
#[derive(Debug, Clone, Copy, Default)]
pub struct Debouncer<T> {
    state: T,
    disagreement: Hold,
}

/// A stretch of frames. To satisfy one, a disagreement must reach both its time and its count.
#[derive(Debug, Clone, Copy, Default)]
pub struct Hold {
    pub time: Duration,
    pub frames: u32,
}

impl Hold {
    pub const NONE: Self = Self::of(Duration::ZERO);

    pub const fn of(time: Duration) -> Self {
        Self { time, frames: 0 }
    }
}

impl<T: Copy + PartialEq> Debouncer<T> {
    pub fn new(state: T) -> Self {
        Self { state, disagreement: Hold::NONE }
    }

    pub fn state(&self) -> T {
        self.state
    }

    pub fn is_disputed(&self) -> bool {
        self.disagreement.frames > 0
    }

    /// Forgets the frames that have disagreed so far.
    pub fn interrupt(&mut self) {
        self.disagreement = Hold::NONE;
    }

    /// Takes a frame of length `window`. If the state changes, it returns how long that took.
    pub fn observe(&mut self, observed: T, window: Duration, hold: Hold) -> Option<Duration> {
        if observed == self.state {
            self.interrupt();
            return None;
        }
        self.disagreement.time += window;
        self.disagreement.frames = self.disagreement.frames.saturating_add(1);
        let Hold { time, frames } = self.disagreement;
        if time < hold.time || frames < hold.frames {
            return None;
        }
        *self = Self::new(observed);
        Some(time)
    }
}
