//! Caches the result of a read that must not be repeated too often.

use std::time::Duration;

/// A value, and the time at which it was read.
pub struct Cached<T>(Option<(T, Duration)>);

impl<T> Default for Cached<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Clone> Cached<T> {
    /// Calls `read` unless the cached value is younger than `period`.
    pub fn get(&mut self, now: Duration, period: Duration, read: impl FnOnce() -> T) -> T {
        self.0.take_if(|(_, read_at)| now >= *read_at + period);
        let (value, _) = self.0.get_or_insert_with(|| (read(), now));
        value.clone()
    }
}
