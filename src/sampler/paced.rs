use std::time::Duration;

use crate::model::Gap;

/// The result of a read that must not be repeated too soon.
pub struct Paced<T>(Option<(Duration, Result<T, Gap>)>);

impl<T> Default for Paced<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Clone> Paced<T> {
    pub fn get(
        &mut self,
        now: Duration,
        pace: Duration,
        read: impl FnOnce() -> Result<T, Gap>,
    ) -> Result<T, Gap> {
        self.0.take_if(|(read_at, _)| now >= *read_at + pace);
        self.0.get_or_insert_with(|| (now, read())).1.clone()
    }
}

impl Paced<()> {
    pub fn when_due(&mut self, now: Duration, pace: Duration, work: impl FnOnce()) {
        let _ = self.get(now, pace, || {
            work();
            Ok(())
        });
    }
}
