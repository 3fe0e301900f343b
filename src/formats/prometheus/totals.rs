//! Frames hold rates, and Prometheus wants totals. These are summed from the first frame on.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::{AgentId, Event, EventKind, Frame, Metric, Origin, Position, Reading, Unit};

const FROM_DRIVER: [EventKind; 2] = [EventKind::ResetBegin, EventKind::VmFault];

/// By host and agent.
type Owner = (Arc<str>, Option<AgentId>);

#[derive(Clone, Default)]
pub struct Totals {
    /// By metric, then by instance. The whole is at no position.
    amounts: BTreeMap<Owner, BTreeMap<String, BTreeMap<Position, f64>>>,
    pub(super) events: BTreeMap<(Owner, EventKind), u64>,
    /// The grave kinds that the driver has been heard to offer.
    from_driver: &'static [EventKind],
}

/// The metric that `rate` adds up to, if it adds up.
pub fn total_of(rate: &Metric) -> Option<Metric> {
    let total = match rate.name.as_str() {
        "power.draw" => Metric::new(
            "energy",
            Unit::Joules,
            "",
            "Energy used while it has been watched.",
            Origin::Sensor,
        ),
        _ => rate.is_totalled().then(|| rate.as_total())?,
    };
    Some(Metric { accumulates: true, ..total })
}

/// A hardware counter has thousands of instances on one machine, too many for a fleet's database.
pub fn instances(reading: &Reading) -> impl Iterator<Item = (Position, f64)> {
    let is_few = reading.metric.is_sensor() || reading.metric.block == "Links";
    reading
        .instances
        .iter()
        .filter(move |_| is_few)
        .filter_map(|one| Some((one.at, one.value.ok()?)))
}

impl Totals {
    pub fn add(&mut self, frame: &Frame) {
        for agent in &frame.agents {
            let own = self.amounts.entry((frame.host.clone(), Some(agent.id()))).or_default();
            for reading in agent
                .readings
                .iter()
                .filter(|r| r.metric.is_totalled() || r.metric.name == "power.draw")
            {
                let amounts = own.entry(reading.metric.name.clone()).or_default();
                for (at, rate) in reading
                    .measured()
                    .map(|whole| (Position::default(), whole))
                    .into_iter()
                    .chain(instances(reading))
                {
                    *amounts.entry(at).or_default() += rate.max(0.0) * frame.window.as_secs_f64();
                }
            }
        }
        for event in &frame.events {
            if event.kind == EventKind::Listening {
                self.from_driver = match event.message == Event::HEARING_ALL {
                    true => &FROM_DRIVER,
                    false => &[EventKind::ResetBegin],
                };
            }
            let count =
                self.events.entry(((frame.host.clone(), event.agent), event.kind)).or_default();
            *count = count.saturating_add(event.count);
        }
    }

    /// The grave kinds of event that would be noticed, and so can truly be counted as 0.
    pub(super) fn watched(&self) -> impl Iterator<Item = EventKind> {
        let is_heard =
            |kind: &EventKind| !FROM_DRIVER.contains(kind) || self.from_driver.contains(kind);
        EventKind::GRAVE.into_iter().filter(is_heard)
    }

    pub(super) fn amount(
        &self,
        frame: &Frame,
        agent: AgentId,
        metric: &str,
        at: Position,
    ) -> Option<f64> {
        self.amounts.get(&(frame.host.clone(), Some(agent)))?.get(metric)?.get(&at).copied()
    }
}
