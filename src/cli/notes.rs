//! What headless commands say on standard error about the frames that pass.

use std::collections::HashSet;
use std::time::Duration;

use crate::feed::run::INTERVAL;
use crate::model::display::short_duration;
use crate::model::{Frame, GapKind, Note};
use crate::os::stderr::warn;

const MAX_NOTES: usize = 64;
/// With fewer, one sample of a moment can move a run's mean far.
const MIN_SAMPLES: u32 = 10;

/// `run` has the totals of a run that was sampled at each `interval`.
pub fn state_few_samples(run: &Frame, interval: Duration) {
    if interval > INTERVAL && run.window / MIN_SAMPLES < interval {
        warn(&format!(
            "note: a run of {} has few samples at an interval of {}, so its sensors' means and \
             its energy may be far off",
            short_duration(run.window),
            short_duration(interval)
        ));
    }
}

/// Says each thing once.
#[derive(Default)]
pub struct NoteLogger {
    has_stated_cost: bool,
    notes: HashSet<Note>,
    /// The reasons for missing stacks.
    stack_gaps: HashSet<String>,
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

    /// The cost, and why stacks are missing, unless their process has only begun or ended.
    pub fn state_cost_and_gaps(&mut self, frame: &Frame) {
        self.state_cost(frame);
        for (pid, gap) in frame.stacks.iter().filter_map(|it| Some((it.pid, it.gap.as_ref()?))) {
            let is_lasting = !matches!(gap.kind, GapKind::NotScheduled | GapKind::Stale);
            let has_room = self.stack_gaps.len() < MAX_NOTES;
            if is_lasting && has_room && self.stack_gaps.insert(gap.reason().into()) {
                warn(&format!("note: no stacks of pid {pid}: {}", gap.reason()));
            }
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
