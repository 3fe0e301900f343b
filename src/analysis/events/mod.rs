//! What can be noticed by comparing each frame with those before it.

mod alert;
mod changes;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

pub use self::alert::Alerts;
use self::changes::Memory;
use crate::model::{AgentFrame, AgentId, Frame};

#[derive(Default)]
pub struct Lookout {
    alerts: Alerts,
    agents: HashMap<AgentId, Memory>,
    has_begun: bool,
}

impl Lookout {
    pub fn new(alerts: Alerts) -> Self {
        Self { alerts, ..Self::default() }
    }

    /// Adds to the frame's events, and puts them all in order.
    pub fn notice(&mut self, frame: &mut Frame) {
        let mut events = std::mem::take(&mut frame.events);
        for (nth, agent) in frame.agents.iter().enumerate() {
            let is_its_own = |other: &&AgentFrame| other.id().parent() == Some(agent.id());
            let partitions = frame.agents[nth + 1..].iter().take_while(is_its_own).count().max(1);
            let memory =
                self.agents.entry(agent.id()).or_insert_with(|| Memory::new(self.has_begun));
            memory.compare(agent, partitions, frame, &mut events);
            self.alerts.check(agent, frame.window, &mut events);
        }
        if self.agents.len() > frame.agents.len() {
            self.agents.retain(|&id, _| frame.agent(id).is_some());
        }
        self.has_begun = true;
        events.iter_mut().for_each(|event| event.date_if_undated(frame.time));
        events.sort_by_key(|event| event.time);
        frame.events = events;
    }
}
