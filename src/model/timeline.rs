//! Events in the order of their times. They are kept longer than their frames.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use super::{Event, Severity};

const MAX_LIVE_EVENTS: usize = 2000;
const MAX_RECORDED_EVENTS: usize = 40_000;
/// Repeats of an event that can flood are merged into one for this long.
const MERGE_PERIOD: Duration = Duration::from_secs(30);
/// How far back to look for an event to merge with.
const MAX_MERGE_CANDIDATES: usize = 256;

#[derive(Clone, Default)]
pub struct Timeline {
    events: VecDeque<Event>,
    /// It was read from a recording, so frames have nothing to add.
    pub is_complete: bool,
    /// How many events were dropped to stay within the limit.
    pub dropped: usize,
}

impl Timeline {
    pub fn for_recording() -> Self {
        Self { is_complete: true, ..Self::default() }
    }

    pub fn events(&self) -> &VecDeque<Event> {
        &self.events
    }

    pub fn extend(&mut self, events: impl IntoIterator<Item = Event>) {
        for event in events {
            self.add(event);
        }
        let limit = if self.is_complete { MAX_RECORDED_EVENTS } else { MAX_LIVE_EVENTS };
        if self.events.len() > limit {
            self.shrink_to(limit - limit / 10);
        }
    }

    fn add(&mut self, event: Event) {
        if event.kind.can_flood()
            && let Some(earlier) = self.recent_like(&event)
        {
            earlier.count = earlier.count.saturating_add(event.count);
        } else {
            let index = self.events.partition_point(|other| other.time <= event.time);
            self.events.insert(index, event);
        }
    }

    fn recent_like(&mut self, event: &Event) -> Option<&mut Event> {
        let age = |other: &Event| event.time.duration_since(other.time).unwrap_or_default();
        let latest = self.events.iter_mut().rev().take(MAX_MERGE_CANDIDATES);
        let mut recent = latest.take_while(|other| age(other) < MERGE_PERIOD);
        recent.find(|e| e.kind == event.kind && e.agent == event.agent && e.pid == event.pid)
    }

    /// Drops the least severe events first, and of those the oldest.
    fn shrink_to(&mut self, length: usize) {
        self.dropped += self.events.len() - length;
        for severity in [Severity::Info, Severity::Warning, Severity::Error] {
            let mut excess = self.events.len() - length;
            self.events.retain(|event| {
                let is_dropped = excess > 0 && event.severity == severity;
                excess -= usize::from(is_dropped);
                !is_dropped
            });
        }
    }

    /// The events after `time`, oldest first.
    pub fn after(&self, time: SystemTime) -> impl Iterator<Item = &Event> {
        self.events.range(self.events.partition_point(|event| event.time <= time)..)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::EventKind;

    #[test]
    fn a_flood_takes_few_lines_and_routine_events_push_out_no_reset() {
        let at = |second, kind| Event {
            time: SystemTime::UNIX_EPOCH + Duration::from_secs(second),
            ..Event::new(None, kind, String::new())
        };
        let mut timeline = Timeline::default();
        timeline.extend([at(0, EventKind::ResetBegin)]);
        timeline.extend((1..=45).map(|second| at(second, EventKind::PageFault)));
        assert_eq!(Vec::from_iter(timeline.events().iter().map(|event| event.count)), [1, 30, 15]);
        for second in 100..9000 {
            timeline.extend([at(second, EventKind::ProcessStart)]);
        }
        assert!(timeline.events().len() <= MAX_LIVE_EVENTS);
        assert_eq!(timeline.events()[0].kind, EventKind::ResetBegin);
    }
}
