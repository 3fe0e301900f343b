//! Keeps a live diagnosis from flickering, and makes events of its changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::{AgentId, Diagnosis, Event, EventKind, Finding, FindingKind};

/// In diagnoses, of which there is about one a second.
const ROUNDS_TO_BEGIN: u32 = 2;
const ROUNDS_TO_END: u32 = 3;
/// Figures that changed every second would be hard to read, and would fill a recording.
const ROUNDS_TO_REFRESH: u32 = 5;

#[derive(Default)]
pub struct Shown {
    pub diagnosis: Option<Arc<Diagnosis>>,
    /// For how many rounds each kind has been found though not shown, or shown though not found.
    disputed: BTreeMap<FindingKind, u32>,
    age: u32,
}

impl Shown {
    pub fn update(&mut self, agent: AgentId, mut latest: Diagnosis, events: &mut Vec<Event>) {
        let shown = self.diagnosis.as_deref().cloned().unwrap_or_default();
        let ended =
            Vec::from_iter(shown.findings.iter().filter(|it| !it.kind.is_in(&latest.findings)));
        let earlier = std::mem::take(&mut self.disputed);
        let mut is_settled = |kind, rounds| {
            let count = earlier.get(&kind).map_or(1, |count| count + 1);
            self.disputed.extend((count < rounds).then_some((kind, count)));
            count >= rounds
        };
        let events_before = events.len();
        latest.findings.retain(|finding| {
            if finding.kind.is_in(&shown.findings) {
                return true;
            }
            let begins = is_settled(finding.kind, ROUNDS_TO_BEGIN);
            let message = || format!("{}: {}", finding.kind.name(), finding.evidence);
            events.extend(begins.then(|| event(agent, finding, EventKind::Finding, message())));
            begins
        });
        for finding in ended {
            if is_settled(finding.kind, ROUNDS_TO_END) {
                let message = format!("no longer {}", finding.kind.name());
                events.push(event(agent, finding, EventKind::FindingEnd, message));
            } else {
                latest.findings.push(finding.clone());
            }
        }
        self.age += 1;
        if events.len() > events_before || self.age >= ROUNDS_TO_REFRESH || self.diagnosis.is_none()
        {
            self.age = 0;
            self.diagnosis = (latest != Diagnosis::default()).then(|| Arc::new(latest));
        }
    }
}

fn event(agent: AgentId, finding: &Finding, kind: EventKind, message: String) -> Event {
    Event { pid: finding.pid, ..Event::new(agent, kind, message) }
}
