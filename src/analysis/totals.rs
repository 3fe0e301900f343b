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
        let seconds = frame.window.as_secs_f64();
        for agent in &frame.agents {
            let metrics = self.amounts.entry(agent.id()).or_default();
            for reading in &agent.readings {
                if !reading.metric.has_total() && reading.metric.name != portable::POWER_DRAW {
                    continue;
                }
                let amounts = metrics.entry(reading.metric.name.clone()).or_default();
                let measured = seconds * reading.share_of_window();
                let whole = reading.measured().map(|rate| (Position::default(), rate));
                for (at, rate) in whole.into_iter().chain(reading.coarse_instances()) {
                    amounts.entry(at).or_default().add(Some(rate.max(0.0)), measured);
                }
                if let Some(amount) = amounts.get_mut(&Position::default()) {
                    amount.add(
                        None,
                        if reading.value.is_ok() { seconds - measured } else { seconds },
                    );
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
            // Frames do not say whether a GPU's driver reports these.
            EventKind::Xid => false,
            _ => true,
        }
    }
}

impl Totals for RunningTotals {
    fn amount(&self, agent: AgentId, metric: &str, at: Position) -> Option<f64> {
        Some(self.amounts.get(&agent)?.get(metric)?.get(&at)?.integral())
    }

    fn coverage(&self, agent: AgentId, metric: &str) -> Option<f64> {
        self.amounts.get(&agent)?.get(metric)?.get(&Position::default())?.coverage()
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

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::{Duration, SystemTime};

    use super::*;
    use crate::model::{Agent, AgentFrame, GapKind, Identity, Reading};
    use crate::testing::gpu;

    #[test]
    fn a_total_leaves_out_stalls_and_gaps_and_knows_its_coverage() {
        let metric = Arc::new(portable::metric(portable::POWER_DRAW));
        let mut totals = RunningTotals::default();
        for (seconds, watts, coverage) in [
            (1, Ok(100.0), None),
            (4, Ok(700.0), Some(0.25)),
            (3, Err(GapKind::Stale.into()), None),
        ] {
            let mut agent =
                AgentFrame::new(Arc::new(Agent { id: gpu(0), identity: Identity::default() }));
            agent.readings.push(Reading { coverage, ..Reading::new(&metric, watts) });
            let window = Duration::from_secs(seconds);
            totals.add(&Frame::new(SystemTime::UNIX_EPOCH, window, "".into(), vec![agent]));
        }
        assert_eq!(totals.amount(gpu(0), &metric.name, Position::default()), Some(800.0));
        assert_eq!(totals.coverage(gpu(0), &metric.name), Some(0.25));
    }
}
