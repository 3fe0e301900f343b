//! Frames hold rates, while Prometheus wants totals that only rise.

use std::collections::BTreeMap;

use super::accumulator::Accumulator;
use crate::model::{
    AgentId, DriverScope, EventClass, EventDetail, EventKind, Frame, Position, Totals, portable,
};

/// Sums over one host's frames, from the first on.
#[derive(Clone, Default)]
pub struct RunningTotals {
    amounts: BTreeMap<AgentId, BTreeMap<String, BTreeMap<Position, Accumulator>>>,
    events: BTreeMap<EventClass, u64>,
    /// `None` until the driver's event stream is open.
    driver_scope: Option<DriverScope>,
}

impl RunningTotals {
    pub fn add(&mut self, frame: &Frame) {
        for agent in &frame.agents {
            let metrics = self.amounts.entry(agent.id()).or_default();
            for reading in &agent.readings {
                if !reading.metric.has_total() && reading.metric.name != portable::POWER_DRAW {
                    continue;
                }
                let amounts = metrics.entry(reading.metric.name.clone()).or_default();
                let whole = reading.measured().map(|rate| (Position::default(), rate));
                for (at, rate) in whole.into_iter().chain(reading.coarse_instances()) {
                    let seconds = frame.window.as_secs_f64() * reading.share_of_window();
                    amounts.entry(at).or_default().add(Some(rate.max(0.0)), seconds);
                }
            }
        }
        for event in &frame.events {
            if let Some(EventDetail::Listening(scope)) = event.detail {
                self.driver_scope = Some(scope);
            }
            let class =
                EventClass { agent: event.agent, kind: event.kind, severity: event.severity };
            let count = self.events.entry(class).or_default();
            *count = count.saturating_add(event.count);
        }
    }

    fn would_notice(&self, kind: EventKind) -> bool {
        match kind {
            EventKind::ResetBegin => self.driver_scope.is_some(),
            EventKind::VmFault => self.driver_scope == Some(DriverScope::AllProcesses),
            _ => true,
        }
    }
}

impl Totals for RunningTotals {
    fn amount(&self, agent: AgentId, metric: &str, at: Position) -> Option<f64> {
        Some(self.amounts.get(&agent)?.get(metric)?.get(&at)?.integral())
    }

    fn event_counts(&self, frame: &Frame) -> BTreeMap<EventClass, u64> {
        let mut counts = self.events.clone();
        for gpu in frame.gpus() {
            for kind in EventKind::CRITICAL.into_iter().filter(|&kind| self.would_notice(kind)) {
                let class = EventClass { agent: Some(gpu.id()), kind, severity: kind.severity() };
                counts.entry(class).or_default();
            }
        }
        counts
    }
}
