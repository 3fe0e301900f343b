//! What `--log` says about frames: only what changes, so that a long run's log stays small.

use std::collections::{BTreeMap, HashMap};

use tracing::{Level, info};

use crate::model::{AgentFrame, AgentId, Frame, GapKind, Note};

#[derive(Default)]
pub struct FrameLog {
    agents: HashMap<AgentId, Logged>,
}

#[derive(Default)]
struct Logged {
    notes: Vec<Note>,
    /// By metric.
    gaps: BTreeMap<String, GapKind>,
}

impl FrameLog {
    pub fn add(&mut self, frame: &Frame) {
        if !tracing::enabled!(Level::INFO) {
            return;
        }
        for agent in &frame.agents {
            self.agents.entry(agent.id()).or_default().update(agent);
        }
        for event in &frame.events {
            let agent = event.agent.map(tracing::field::display);
            info!(
                agent,
                kind = event.kind.name(),
                count = event.count,
                text = event.message,
                "event"
            );
        }
    }
}

impl Logged {
    fn update(&mut self, frame: &AgentFrame) {
        let agent = frame.id();
        for note in frame.notes.iter().filter(|note| !self.notes.contains(note)) {
            info!(%agent, text = &*note.text, "note");
        }
        self.notes.clone_from(&frame.notes);
        for reading in &frame.readings {
            let metric = &reading.metric.name;
            match &reading.value {
                // Rates begin so, and rotated counters are so between their turns.
                Err(gap) if gap.kind == GapKind::NotScheduled => {}
                Err(gap) if self.gaps.get(metric) == Some(&gap.kind) => {}
                Err(gap) => {
                    self.gaps.insert(metric.clone(), gap.kind);
                    info!(%agent, metric, gap = gap.to_string(), "no value");
                }
                Ok(_) if self.gaps.remove(metric).is_some() => {
                    info!(%agent, metric, "a value again")
                }
                Ok(_) => {}
            }
        }
    }
}
