//! The sensors of one agent, and which of them are selected.

use std::sync::Arc;

use super::probe::Moment;
use super::sensor::Sensor;
use crate::model::{AgentId, Catalogue, Gap, Reading, Selection};
use crate::sampler::Selected;

pub struct Panel {
    pub agent: AgentId,
    pub catalogue: Arc<Catalogue>,
    /// In the order of the catalogue, each with the place of the sensor that is its limit.
    sensors: Vec<(Sensor, Option<usize>)>,
    selected: Selected,
}

impl Panel {
    pub fn new(agent: AgentId, catalogue: Arc<Catalogue>) -> Self {
        Self { agent, catalogue, sensors: Vec::new(), selected: Selected::default() }
    }

    pub fn install(&mut self, sensors: Vec<Sensor>) {
        let metrics: Vec<_> = sensors.iter().map(|sensor| sensor.metric.clone()).collect();
        let place_of = |name: &str| metrics.iter().position(|metric| metric.name == name);
        let with_limit = |sensor: Sensor| (sensor.limit.and_then(place_of), sensor);
        self.sensors =
            sensors.into_iter().map(with_limit).map(|(at, sensor)| (sensor, at)).collect();
        self.catalogue = Arc::new(Catalogue { metrics, ..Catalogue::default() });
        self.selected = Selected::default();
    }

    /// Without a `permit`, only harmless sensors are read and the rest show its gap.
    pub fn read(
        &mut self,
        selection: &Arc<Selection>,
        moment: &mut Moment,
        permit: &Result<(), Gap>,
    ) -> Vec<Reading> {
        self.selected.update(&self.catalogue, self.agent, selection);
        // Neighbours share a limit, as the two directions of a link do.
        let mut last_limit = None;
        let read = |&index: &usize| {
            let (sensor, limit) = &mut self.sensors[index];
            if let (Err(gap), false) = (permit, sensor.harmless) {
                return Reading::new(&sensor.metric, Err(gap.clone()));
            }
            let mut reading = sensor.read(moment);
            if let (Some(limit), Ok(_)) = (*limit, &reading.value) {
                last_limit.take_if(|(known, _)| *known != limit);
                let (_, value) =
                    last_limit.get_or_insert_with(|| (limit, self.sensors[limit].0.value(moment)));
                reading.limit = value.filter(|&limit| limit > 0.0);
            }
            reading
        };
        self.selected.indices().iter().map(read).collect()
    }
}
