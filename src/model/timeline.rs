//! Events in the order of their times. They outlast the frames that they came in.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use super::{Event, Severity};

const MAX_OF_A_SESSION: usize = 2000;
const MAX_OF_A_RECORDING: usize = 40_000;
/// A flood gets a new line this often.
const FLOOD_LINE: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub struct Timeline {
    events: VecDeque<Event>,
    /// It was read from a recording, so frames have nothing to add.
    pub is_complete: bool,
    /// How many have had to make room.
    pub dropped: usize,
}

impl Timeline {
    pub fn of_a_recording() -> Self {
        Self { is_complete: true, ..Self::default() }
    }

    pub fn events(&self) -> &VecDeque<Event> {
        &self.events
    }

    pub fn extend(&mut self, events: impl IntoIterator<Item = Event>) {
        events.into_iter().for_each(|event| self.add(event));
        let most = if self.is_complete { MAX_OF_A_RECORDING } else { MAX_OF_A_SESSION };
        if self.events.len() > most {
            self.thin_out(most - most / 10);
        }
    }

    fn add(&mut self, event: Event) {
        let is_recent = |held: &&mut Event| {
            event.time.duration_since(held.time).unwrap_or_default() < FLOOD_LINE
        };
        let mut recent = self
            .events
            .iter_mut()
            .rev()
            .take(256)
            .take_while(|held| event.kind.can_flood() && is_recent(held));
        match recent
            .find(|held| (held.kind, held.agent, held.pid) == (event.kind, event.agent, event.pid))
        {
            Some(held) => held.count = held.count.saturating_add(event.count),
            None => self
                .events
                .insert(self.events.partition_point(|held| held.time <= event.time), event),
        }
    }

    /// Drops the oldest of the least grave first.
    fn thin_out(&mut self, wanted: usize) {
        for severity in [Severity::Info, Severity::Warning, Severity::Error] {
            let mut excess = self.events.len().saturating_sub(wanted);
            self.events.retain(|event| {
                let goes = excess > 0 && event.kind.severity() == severity;
                (excess, self.dropped) =
                    (excess - usize::from(goes), self.dropped + usize::from(goes));
                !goes
            });
        }
    }

    /// Those after `time`, oldest first.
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
        (100..9000).for_each(|second| timeline.extend([at(second, EventKind::ProcessStart)]));
        assert!(timeline.events().len() <= MAX_OF_A_SESSION);
        assert_eq!(timeline.events()[0].kind, EventKind::ResetBegin);
    }
}
