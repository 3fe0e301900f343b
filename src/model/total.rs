use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{AgentId, EventKind, Frame, Position, Severity};

/// What one instance of a counter has counted since it was started.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Total {
    /// Exact up to 2^53, as in AMD's own records.
    pub count: f64,
    /// The time for which it held a hardware slot.
    pub nanoseconds: u64,
}

/// Sums over all frames so far. Analysis keeps them, and formats print them.
pub trait Totals {
    /// The integral of a rate, or of power. The default position stands for the whole agent.
    fn amount(&self, agent: AgentId, metric: &str, at: Position) -> Option<f64>;

    /// The share of the time that the whole agent's amount covers.
    fn coverage(&self, agent: AgentId, metric: &str) -> Option<f64>;

    /// How often each kind of event has happened. A critical kind that would have been noticed on
    /// one of the GPUs in `frame` is listed even with a count of 0.
    fn event_counts(&self, frame: &Frame) -> BTreeMap<EventClass, u64>;
}

/// Events that are counted together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct EventClass {
    pub agent: Option<AgentId>,
    pub kind: EventKind,
    pub severity: Severity,
}
