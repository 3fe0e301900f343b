//! Says what limits each GPU. It sees only portable metrics, so one set of rules serves every vendor.

mod oddity;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::time::Duration;

use self::rules::Facts;
pub use self::rules::Thresholds;
use crate::model::{AgentFrame, AgentId, Frame, Verdict, VerdictKind};

/// A verdict that was reached elsewhere, with the evidence that `agent` has for it.
pub fn restated(kind: VerdictKind, agent: &AgentFrame) -> Verdict {
    Verdict {
        kind,
        evidence: Facts::of(agent).map(|facts| facts.evidence(kind)).unwrap_or_default(),
    }
}

#[derive(Default)]
pub struct Judge {
    thresholds: Thresholds,
    verdicts: HashMap<AgentId, Steady<VerdictKind>>,
    oddities: HashMap<AgentId, Steady<()>>,
}

impl Judge {
    pub fn new(thresholds: Thresholds) -> Self {
        Self { thresholds, ..Self::default() }
    }

    pub fn forget(&mut self) {
        *self = Self::new(self.thresholds.clone());
    }

    /// Gives the frame's agents their verdicts, in the light of the frames before.
    pub fn judge(&mut self, frame: &mut Frame) {
        let (hold, odd) = (self.thresholds.hold, oddity::find(&frame.agents, &self.thresholds));
        for (agent, odd) in frame.agents.iter_mut().zip(odd) {
            let (facts, steady) = (Facts::of(agent), self.verdicts.entry(agent.id()).or_default());
            // A verdict does not outlive the values that it rests on.
            steady
                .shown
                .take_if(|kind| facts.as_ref().is_none_or(|facts| !facts.can_support(*kind)));
            let found =
                facts.as_ref().and_then(|facts| facts.classify(&self.thresholds, steady.shown));
            let is_settled = !matches!(steady.shown, Some(VerdictKind::Idle | VerdictKind::Mixed));
            let kind = match (steady.shown, found) {
                (None, _) | (_, None) => steady.show(found),
                _ => steady.observe(found, frame.window, hold, is_settled),
            };
            agent.verdict = kind
                .zip(facts)
                .map(|(kind, facts)| Verdict { kind, evidence: facts.evidence(kind) });

            let steady = self
                .oddities
                .entry(agent.id())
                .or_insert_with(|| Steady::showing(odd.as_ref().map(drop)));
            let shown = steady.observe(odd.as_ref().map(drop), frame.window, hold, true);
            agent.oddity = odd.filter(|_| shown.is_some());
        }
    }
}

/// A finding that changes only once something else has lasted.
struct Steady<T> {
    shown: Option<T>,
    /// For how long, and for how many frames, the frames have disagreed with it.
    dissent: (Duration, u32),
}

impl<T> Default for Steady<T> {
    fn default() -> Self {
        Self::showing(None)
    }
}

impl<T> Steady<T> {
    fn showing(shown: Option<T>) -> Self {
        Self { shown, dissent: (Duration::ZERO, 0) }
    }
}

impl<T: Copy + PartialEq> Steady<T> {
    fn show(&mut self, found: Option<T>) -> Option<T> {
        *self = Self::showing(found);
        found
    }

    /// What `is_settled` also outlasts any single frame, however long.
    fn observe(
        &mut self,
        found: Option<T>,
        window: Duration,
        hold: Duration,
        is_settled: bool,
    ) -> Option<T> {
        let (time, frames) = &mut self.dissent;
        (*time, *frames) = (*time + window, *frames + 1);
        let has_lasted = *time >= hold && (*frames > 1 || !is_settled || hold.is_zero());
        if found == self.shown || has_lasted { self.show(found) } else { self.shown }
    }
}
