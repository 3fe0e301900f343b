//! `--mine`, for one frame and for a whole run.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::analysis::{OwnedBy, Owner};
use crate::model::{AgentId, Frame};

/// What `--mine` leaves of each frame.
#[derive(Clone)]
pub struct MineFilter {
    pub owner: Owner,
    pub by: Option<OwnedBy>,
}

impl MineFilter {
    pub fn apply(&self, mut frame: Frame) -> Frame {
        if let Some(by) = self.by {
            self.owner.filter(by, &mut frame);
        }
        frame
    }
}

/// `--mine` for a run, whose processes have ended by its last frame.
#[derive(Clone)]
pub struct MineOverRun {
    filter: MineFilter,
    own: Arc<Mutex<BTreeSet<AgentId>>>,
}

impl MineOverRun {
    pub fn new(filter: MineFilter) -> Self {
        Self { filter, own: Arc::default() }
    }

    pub fn observe(&self, frame: &Frame) {
        if let Some(by) = self.filter.by {
            self.own.lock().extend(self.filter.owner.agents(by, frame));
        }
    }

    /// Keeps the agents that were the user's at any time.
    pub fn apply(&self, frame: &mut Frame) {
        if let Some(by) = self.filter.by {
            self.filter.owner.keep(by, &Vec::from_iter(self.own.lock().clone()), frame);
        }
    }
}
