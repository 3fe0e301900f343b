//! Sensors over a whole run: levels as means, sizes and temperatures as peaks, flows as totals.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use crate::model::{AgentFrame, AgentId, Catalogue, Frame, Kind, Metric, Origin, Reading, Unit};

/// What a run adds to each GPU: its energy, then its peak memory.
static OF_A_RUN: LazyLock<Arc<Catalogue>> = LazyLock::new(|| {
    let metric =
        |name, unit, description| Metric::new(name, unit, "Run", description, Origin::Sensor);
    Catalogue::of_sensors([
        metric("energy", Unit::Joules, "Mean power times the length of the run."),
        metric("vram.peak", Unit::Bytes, "The most video memory that was seen in use."),
    ])
});

#[derive(Default)]
pub struct Gauges(HashMap<(AgentId, String), Gauge>);

struct Gauge {
    /// The integral over the seconds for which it had a value.
    integral: f64,
    seconds: f64,
    /// All seconds, with a value or without.
    watched: f64,
    highest: f64,
}

/// Adds the metrics that only a run has to the agent's catalogues.
pub fn offer(agent: &mut AgentFrame) {
    agent.catalogues.extend((agent.id().kind() == Kind::Gpu).then(|| OF_A_RUN.clone()));
}

/// Counters that are levels, which the meter does not total, are treated like sensors.
fn is_gauge(metric: &Metric) -> bool {
    metric.is_sensor() || metric.origin == Origin::Counter(Vec::new())
}

impl Gauges {
    pub fn add(&mut self, frame: &Frame) {
        let seconds = frame.window.as_secs_f64();
        for agent in &frame.agents {
            for reading in agent.readings.iter().filter(|reading| is_gauge(&reading.metric)) {
                let blank = Gauge { integral: 0.0, seconds: 0.0, watched: 0.0, highest: f64::MIN };
                let gauge =
                    self.0.entry((agent.id(), reading.metric.name.clone())).or_insert(blank);
                gauge.watched += seconds;
                if let Some(value) = reading.measured() {
                    gauge.integral += value * seconds;
                    gauge.seconds += seconds;
                    gauge.highest = gauge.highest.max(value);
                }
            }
        }
    }

    /// Replaces the last frame's sensors with their figures for a run of `seconds`.
    pub fn summarise(&self, agent: &mut AgentFrame, seconds: f64) {
        let id = agent.id();
        for reading in agent.readings.iter_mut().filter(|reading| is_gauge(&reading.metric)) {
            let gauge = self.0.get(&(id, reading.metric.name.clone()));
            let Some(gauge) = gauge.filter(|gauge| gauge.seconds > 0.0) else { continue };
            let mean = gauge.integral / gauge.seconds;
            reading.value = Ok(match reading.metric.unit {
                _ if reading.metric.is_totalled() => mean * seconds,
                Unit::Count if reading.metric.name.starts_with("throttled.") => mean,
                Unit::Bytes | Unit::Celsius | Unit::Count | Unit::Joules | Unit::Seconds => {
                    gauge.highest
                }
                _ => mean,
            });
            reading.coverage = Some(gauge.seconds / gauge.watched).filter(|&share| share < 1.0);
            reading.instances.clear();
        }
        let restated = |metric: &Arc<Metric>, from: &str, factor: f64| {
            let source = agent.reading(from)?;
            let value = source.value.clone().map(|value| value * factor);
            Some(Reading { coverage: source.coverage, ..Reading::new(metric, value) })
        };
        let [energy, peak] = [&OF_A_RUN.metrics[0], &OF_A_RUN.metrics[1]];
        let more = [restated(energy, "power.draw", seconds), restated(peak, "vram.used", 1.0)];
        agent.readings.extend(more.into_iter().flatten());
    }
}
