//! What headless commands say on standard error about the frames that pass.

use std::collections::HashSet;

use crate::model::{Frame, Note};
use crate::os::stderr::warn;

const MAX_NOTES: usize = 64;

/// Says each thing once.
#[derive(Default)]
pub struct NoteLogger {
    has_stated_cost: bool,
    notes: HashSet<Note>,
}

impl NoteLogger {
    /// What the counters in `frame` may cost the job.
    pub fn state_cost(&mut self, frame: &Frame) {
        if !self.has_stated_cost
            && let Some(cost) = frame.cost_note()
        {
            warn(&format!("note: {cost}"));
            self.has_stated_cost = true;
        }
    }

    /// The cost and the agents' notes, for a command whose frames nobody reads as they come.
    pub fn state_all(&mut self, frame: &Frame) {
        self.state_cost(frame);
        for agent in &frame.agents {
            for note in &agent.notes {
                if self.notes.len() < MAX_NOTES && self.notes.insert(note.clone()) {
                    warn(&format!("note: {}: {note}", agent.id()));
                }
            }
        }
    }
}
