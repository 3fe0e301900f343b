//! Says what limits each GPU. `docs/verdicts.md` explains the rules.

mod evidence;
mod outlier;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::time::Duration;

use self::evidence::evidence;
pub use self::rules::Thresholds;
use super::debouncer::{Debouncer, Hold};
use super::signals::Signals;
use super::window::Window;
use crate::model::{AgentFrame, AgentId, Frame, Verdict, VerdictKind};

/// Keeps verdicts and outliers from flickering.
#[derive(Clone)]
pub struct Classifier {
    thresholds: Thresholds,
    verdicts: HashMap<AgentId, Debouncer<Option<VerdictKind>>>,
    outliers: HashMap<AgentId, Debouncer<bool>>,
}

impl Classifier {
    pub fn new(thresholds: Thresholds) -> Self {
        Self { thresholds, verdicts: HashMap::new(), outliers: HashMap::new() }
    }

    pub fn reset(&mut self) {
        self.verdicts.clear();
        self.outliers.clear();
    }

    /// `frame` is the latest in `window`.
    pub fn classify(&mut self, window: &Window, frame: &mut Frame) {
        let outliers = outlier::find(&frame.agents, self.thresholds.odd);
        let hold = firm_hold(self.thresholds.hold);
        for (agent, outlier) in frame.agents.iter_mut().zip(outliers) {
            agent.verdict = self.verdict(agent.id(), window, frame.window);
            let is_outlier =
                self.outliers.entry(agent.id()).or_insert(Debouncer::new(outlier.is_some()));
            is_outlier.observe(outlier.is_some(), frame.window, hold);
            agent.outlier = outlier.filter(|_| is_outlier.state());
        }
    }

    /// For signals that have no past.
    pub fn verdict_on(&self, signals: &Signals) -> Option<Verdict> {
        let kind = rules::classify(signals, &self.thresholds, None)?;
        Some(Verdict { kind, evidence: evidence(kind, signals) })
    }

    /// For adding up time: the verdict that a frame was shown with may have been held over it.
    pub fn kind_without_hold(&self, agent: &AgentFrame) -> Option<VerdictKind> {
        let shown = agent.verdict.as_ref().map(|verdict| verdict.kind);
        let Some(signals) = Signals::of(agent) else { return shown };
        rules::classify(&signals, &self.thresholds, None)
            .or(shown.filter(|&kind| kind != VerdictKind::Idle))
    }

    fn verdict(&mut self, agent: AgentId, window: &Window, elapsed: Duration) -> Option<Verdict> {
        let Some(signals) = window.latest(agent) else {
            self.verdicts.remove(&agent);
            return None;
        };
        let limits = &self.thresholds;
        let debouncer = self.verdicts.entry(agent).or_default();
        // A verdict ends at once when the values behind it become gaps.
        let shown = debouncer.state().filter(|&kind| rules::has_inputs(kind, signals));
        let found = rules::classify(signals, limits, shown);
        let hold = match (shown, found) {
            (None, _) | (_, None) => Hold::NONE,
            (Some(VerdictKind::Idle | VerdictKind::Mixed), _) => Hold::of(limits.hold),
            _ => firm_hold(limits.hold),
        };
        debouncer.observe(found, elapsed, hold);

        // While a verdict is held, the latest frame may contradict it.
        let kind = debouncer.state()?;
        let agrees = |past: &&Signals| rules::classify(past, limits, Some(kind)) == Some(kind);
        let basis = window.newest_first(agent).find(agrees).unwrap_or(signals);
        Some(Verdict { kind, evidence: evidence(kind, basis) })
    }
}

/// It outlasts any single frame, however long, unless holding is turned off.
fn firm_hold(time: Duration) -> Hold {
    Hold { time, frames: if time.is_zero() { 0 } else { 2 } }
}

/// Fills in the evidence of verdicts whose kind was chosen elsewhere.
pub fn add_evidence(frame: &mut Frame) {
    for agent in &mut frame.agents {
        if let (Some(signals), Some(verdict)) = (Signals::of(agent), &mut agent.verdict) {
            verdict.evidence = evidence(verdict.kind, &signals);
        }
    }
}
