//! Sensors over a whole run: levels as means, sizes and temperatures as peaks, rates as totals.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use super::accumulator::Accumulator;
use crate::model::formula::{BoundDefines, Defines};
use crate::model::{
    AgentFrame, AgentId, AgentKind, Catalogue, Frame, Metric, Origin, Reading, Selection, Timeline,
    portable,
};

static RUN_CATALOGUE: LazyLock<Arc<Catalogue>> =
    LazyLock::new(|| Catalogue::of_sensors(portable::OF_WHOLE_RUN.map(portable::metric)));

/// Offers the metrics that only a run has.
pub fn add_run_catalogue(agent: &mut AgentFrame) {
    if agent.id().kind() == AgentKind::Gpu {
        agent.catalogues.push(RUN_CATALOGUE.clone());
    }
}

/// Counters are missing here: the sampler totals them, exactly.
#[derive(Default)]
pub struct RunSummary {
    sensors: HashMap<(AgentId, String), Accumulator>,
    events: Timeline,
}

impl RunSummary {
    pub fn add(&mut self, frame: &Frame) {
        let seconds = frame.window.as_secs_f64();
        for agent in &frame.agents {
            for reading in agent.readings.iter().filter(|reading| is_sampled(&reading.metric)) {
                let sensor =
                    self.sensors.entry((agent.id(), reading.metric.name.clone())).or_default();
                sensor.add_reading(reading, seconds);
            }
        }
        self.events.extend(frame.events.iter().cloned());
    }

    /// Makes the run's last frame stand for all of it. The frame's window is the run's length.
    pub fn apply_to(&self, frame: &mut Frame) {
        let seconds = frame.window.as_secs_f64();
        for agent in &mut frame.agents {
            self.summarise_sensors(agent, seconds);
            add_run_readings(agent, seconds);
            add_run_catalogue(agent);
        }
        frame.events = self.events.events().iter().cloned().collect();
    }

    fn summarise_sensors(&self, agent: &mut AgentFrame, seconds: f64) {
        let id = agent.id();
        for reading in &mut agent.readings {
            if let Some(sensor) = self.sensors.get(&(id, reading.metric.name.clone())) {
                summarise(reading, sensor, seconds);
            }
        }
    }
}

/// Makes `reading` stand for `seconds`, in which it had these `values`. Without any, it stays.
pub(super) fn summarise(reading: &mut Reading, values: &Accumulator, seconds: f64) {
    let Some((mean, max)) = values.mean().zip(values.max()) else { return };
    let metric = &reading.metric;
    reading.value = Ok(if metric.has_total() {
        mean * seconds
    } else if metric.is_level() && is_sampled(metric) {
        max
    } else {
        mean
    });
    reading.coverage = values.coverage().filter(|&share| share < 1.0);
    reading.instances.clear();
}

/// Adds the user-defined metrics to a frame that stands for a run, and gives totals their units.
pub fn complete_totals(frame: &mut Frame, defines: &Defines, selection: &Selection) {
    let seconds = frame.window.as_secs_f64();
    for agent in &mut frame.agents {
        BoundDefines::default().extend(agent, defines, selection, seconds);
        relabel_totals(agent, seconds);
    }
}

pub(super) fn relabel_totals(agent: &mut AgentFrame, seconds: f64) {
    for reading in agent.readings.iter_mut().filter(|reading| reading.metric.has_total()) {
        reading.metric = Arc::new(reading.metric.as_total());
        reading.limit = reading.limit.map(|per_second| per_second * seconds);
    }
}

/// Whether it has a value in every frame of a run. A counter that takes no slot is like a sensor.
fn is_sampled(metric: &Metric) -> bool {
    metric.is_sensor() || metric.origin == Origin::Counter(Vec::new())
}

pub(super) fn add_run_readings(agent: &mut AgentFrame, seconds: f64) {
    let inputs = [(portable::POWER_DRAW, seconds), (portable::VRAM_USED, 1.0)];
    for (metric, (input, factor)) in RUN_CATALOGUE.metrics.iter().zip(inputs) {
        if let Some(input) = agent.reading(input) {
            let value = input.value.clone().map(|value| value * factor);
            agent
                .readings
                .push(Reading { coverage: input.coverage, ..Reading::new(metric, value) });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use super::*;
    use crate::model::{Agent, Event, EventKind, Identity};
    use crate::testing::gpu;

    #[test]
    fn a_run_has_means_peaks_totals_and_all_of_its_events() {
        let names = [
            portable::POWER_DRAW,
            portable::VRAM_USED,
            portable::XGMI_TX,
            portable::THROTTLED_POWER,
        ];
        let frame = |seconds, values: [f64; 4]| {
            let mut agent =
                AgentFrame::new(Arc::new(Agent { id: gpu(0), identity: Identity::default() }));
            for (name, value) in names.into_iter().zip(values) {
                agent.readings.push(Reading::new(&Arc::new(portable::metric(name)), Ok(value)));
            }
            Frame::new(SystemTime::UNIX_EPOCH, Duration::from_secs(seconds), "".into(), vec![agent])
        };
        let reset = Event::new(gpu(0), EventKind::ResetBegin, "reset".into());
        let mut summary = RunSummary::default();
        summary.add(&frame(1, [100.0, 1e9, 0.0, 0.0]));
        summary.add(&Frame { events: vec![reset.clone()], ..frame(2, [400.0, 5e9, 10.0, 1.0]) });
        summary.add(&frame(1, [100.0, 2e9, 0.0, 0.0]));

        let mut run = frame(4, [0.0; 4]);
        summary.apply_to(&mut run);
        let value = |name| run.agents[0].value(name).unwrap();
        assert_eq!(names.map(value), [250.0, 5e9, 20.0, 0.5]);
        assert_eq!([portable::ENERGY, portable::VRAM_PEAK].map(value), [1000.0, 5e9]);
        assert_eq!(run.events, [reset]);
    }
}
