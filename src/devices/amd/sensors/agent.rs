//! The sensors of one GPU or partition, and which of them are selected.

use std::sync::Arc;

use super::probe::Tick;
use super::sensor::Sensor;
use crate::model::{AgentId, Catalogue, Reading, Selection};
use crate::sampler::Selected;

pub struct AgentSensors {
    pub id: AgentId,
    pub catalogue: Arc<Catalogue>,
    /// In the order of the catalogue.
    sensors: Vec<Sensor>,
    /// For each sensor, the index of the one that is its limit.
    limits: Vec<Option<usize>>,
    selected: Selected,
}

impl AgentSensors {
    pub fn new(id: AgentId, sensors: Vec<Sensor>) -> Self {
        let metrics: Vec<_> = sensors.iter().map(|sensor| sensor.metric.clone()).collect();
        let index_of = |name: &str| metrics.iter().position(|metric| metric.name == name);
        let limits = sensors.iter().map(|sensor| sensor.limit.and_then(index_of)).collect();
        let catalogue = Arc::new(Catalogue { metrics, ..Catalogue::default() });
        Self { id, catalogue, sensors, limits, selected: Selected::default() }
    }

    pub fn read(&mut self, selection: &Arc<Selection>, tick: &mut Tick) -> Vec<Reading> {
        self.selected.update(&self.catalogue, self.id, selection);
        let mut readings = Vec::with_capacity(self.selected.indices().len());
        // Consecutive sensors often share a limit, as the two directions of a link do.
        let mut last_limit = None;
        for &index in self.selected.indices() {
            let limit = match (self.limits[index], last_limit) {
                (None, _) => None,
                (Some(sensor), Some((last, value))) if last == sensor => value,
                (Some(sensor), _) => {
                    let value = self.sensors[sensor].read_as_limit(tick);
                    last_limit = Some((sensor, value));
                    value
                }
            };
            readings.push(self.sensors[index].read(limit, tick));
        }
        readings
    }
}
