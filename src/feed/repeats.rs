//! Prometheus is asked more often than it scrapes, so its feed repeats frames. A recording must
//! have each once, or a report would count its time twice.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::Relay;
use crate::model::Frame;

/// A frame that is older than the last by more than this follows a step of its host's clock.
const MAX_LAG: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct RepeatFilter(HashMap<Arc<str>, Host>);

#[derive(Default)]
struct Host {
    /// Of the last frame that passed.
    time: Option<SystemTime>,
    /// The windows of the frames that were left out since, and their events.
    waited: Duration,
    relay: Relay,
}

impl RepeatFilter {
    /// `None` unless the frame is newer than its host's last. Its window then reaches back to that
    /// one, if the host was watched all that time.
    pub fn pass(&mut self, frame: Frame) -> Option<Frame> {
        let host = self.0.entry(frame.host.clone()).or_default();
        let mut frame = host.relay.add_carried(frame);
        let lag = host.time.and_then(|last| last.duration_since(frame.time).ok());
        if lag.is_some_and(|lag| lag <= MAX_LAG) {
            host.waited = host.waited.saturating_add(frame.window);
            host.relay.carry(frame.events);
            return None;
        }
        // A scrape is seen up to a round late, and a round may itself be late.
        let watched =
            std::mem::take(&mut host.waited).saturating_add(frame.window.saturating_mul(3));
        let since = host.time.replace(frame.time).and_then(|it| frame.time.duration_since(it).ok());
        frame.window = since.filter(|&since| since <= watched).unwrap_or(frame.window);
        Some(frame)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::since_epoch;

    #[test]
    fn each_scrape_passes_once_and_covers_the_time_in_which_its_host_was_watched() {
        let mut filter = RepeatFilter::default();
        let passed = [1000, 1000, 1000, 1015, 1015, 1015, 1030, 1600, 600].into_iter().filter_map(
            |second| {
                let time = SystemTime::UNIX_EPOCH + Duration::from_secs(second);
                let frame = filter.pass(Frame::new(
                    time,
                    Duration::from_secs(5),
                    "a".into(),
                    Vec::new(),
                ))?;
                Some((since_epoch(frame.time).as_secs(), frame.window.as_secs()))
            },
        );
        assert_eq!(
            Vec::from_iter(passed),
            [(1000, 5), (1015, 15), (1030, 15), (1600, 5), (600, 5)]
        );
    }
}
