//! Simulates the sensors of one GPU and its partitions.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::links::PORTS;
use super::load::{LINK_PEAK, Load, MAX_POWER, TOP_CLOCK, VRAM_BYTES};
use super::scenario::{HANGING, THRASHING, Workload};
use super::{XCCS, xccs_of};
use crate::model::portable::{self, *};
use crate::model::{
    Agent, AgentId, Catalogue, Dimension, Gap, GapKind, Instance, Metric, Position, Reading,
};
use crate::sampler::{Report, Request, Selected, Source};

#[rustfmt::skip]
const GPU_SENSORS: &[&str] = &[
    GPU_BUSY, MEM_BUSY, VRAM_USED, VRAM_TOTAL, GTT_USED, GTT_TOTAL, POWER_DRAW, POWER_CAP,
    TEMP_EDGE, TEMP_JUNCTION, TEMP_MEMORY, FAN_SPEED, CLOCK_GFX, CLOCK_MEMORY,
    XGMI_TX, XGMI_RX, XGMI_LINK_PEAK, XGMI_UP, PCIE_WIDTH, PCIE_SPEED, PCIE_REPLAYS,
    THROTTLE_POWER, THROTTLE_THERMAL, ECC_CORRECTED, ECC_UNCORRECTED,
];
const PARTITION_SENSORS: &[&str] = &[GPU_BUSY, VRAM_TOTAL, CLOCK_GFX];

const GTT_BYTES: f64 = 512.0 * (1_u64 << 30) as f64;
/// How long the die's temperature takes to follow a change in power.
const THERMAL_LAG_SECONDS: f64 = 5.0;

pub struct SimulatedSensors {
    workload: Workload,
    agents: Vec<SimulatedAgent>,
    last_sample: Duration,
}

struct SimulatedAgent {
    id: AgentId,
    xccs: Range<usize>,
    catalogue: Arc<Catalogue>,
    selected: Selected,
}

impl SimulatedSensors {
    pub fn new(workload: Workload, agents: &[Arc<Agent>]) -> Self {
        let agents = agents.iter().map(|agent| {
            let xccs = xccs_of(agent);
            let names = if agent.id.parent().is_some() { PARTITION_SENSORS } else { GPU_SENSORS };
            let catalogue = Catalogue::of_sensors(names.iter().map(|&name| {
                let dimensions = match name {
                    GPU_BUSY | CLOCK_GFX => vec![(Dimension::Xcc, xccs.len())],
                    XGMI_TX | XGMI_RX | XGMI_UP => vec![(Dimension::Link, PORTS.len())],
                    _ => Vec::new(),
                };
                Metric { dimensions, default: true, ..portable::metric(name) }
            }));
            SimulatedAgent { id: agent.id, xccs, catalogue, selected: Selected::default() }
        });
        Self { workload, agents: agents.collect(), last_sample: Duration::ZERO }
    }
}

impl Source for SimulatedSensors {
    fn catalogue(&self, id: AgentId) -> Option<Arc<Catalogue>> {
        self.agents.iter().find(|agent| agent.id == id).map(|agent| agent.catalogue.clone())
    }

    fn sample(&mut self, request: &Request) -> Vec<Report> {
        let span = self.last_sample.as_secs_f64()..request.at.as_secs_f64();
        self.last_sample = request.at;
        let workload = self.workload;
        let loads: Vec<_> = (0..XCCS).map(|xcc| workload.mean_load(xcc..xcc + 1, &span)).collect();
        let outage = workload.outage(span.end);
        let window = Window { workload, load: Load::mean(loads.iter().copied()), span };
        let is_split = self.agents.len() > 1;

        let mut reports = Vec::new();
        for SimulatedAgent { id, xccs, catalogue, selected } in &mut self.agents {
            selected.update(catalogue, *id, &request.selection);
            let loads = &loads[xccs.clone()];
            let read = |&index: &usize| match &outage {
                Some((_, gap)) => Reading::new(&catalogue.metrics[index], Err(gap.clone())),
                None => Reading {
                    is_window_mean: true,
                    ..window.reading(&catalogue.metrics[index], loads)
                },
            };
            let mut report = Report::new(*id, selected.indices().iter().map(read).collect());
            if let Some((state, _)) = outage {
                report.state = state;
            } else if id.parent().is_some() || !is_split {
                let load = Load::mean(loads.iter().copied());
                report.processes.extend(workload.process(xccs, load, window.span.end));
            }
            if request.selection.wants_driver_events {
                report.events = workload.driver_events(*id, &window.span);
            }
            reports.push(report);
        }
        reports
    }
}

/// The time since the last sample, and the whole GPU's mean load in it.
struct Window {
    workload: Workload,
    load: Load,
    span: Range<f64>,
}

impl Window {
    /// `xccs` are the loads of the agent's own XCCs.
    fn reading(&self, metric: &Arc<Metric>, xccs: &[Load]) -> Reading {
        let Self { workload, load, .. } = self;
        let now = self.span.end;
        let value = |value: f64| Reading::new(metric, Ok(value));
        let limited = |reading, limit| Reading { limit: Some(limit), ..reading };
        let recently = now - THERMAL_LAG_SECONDS..now;
        let junction = || workload.mean_load(0..XCCS, &recently).junction_temperature();
        let clock = (load.clock() / 1e6).round() * 1e6;
        match metric.name.as_str() {
            GPU_BUSY => instances(metric, 0..xccs.len(), |xcc| (100.0 * xccs[xcc].busy).round()),
            CLOCK_GFX => limited(instances(metric, 0..xccs.len(), |_| clock), TOP_CLOCK),
            CLOCK_MEMORY => value(1.3e9),
            MEM_BUSY => value((100.0 * load.memory).round()),
            VRAM_USED => limited(value((VRAM_BYTES * load.vram.max(0.0015)).round()), VRAM_BYTES),
            VRAM_TOTAL => value(VRAM_BYTES * xccs.len() as f64 / XCCS as f64),
            GTT_USED => limited(value((2e7 + 3e8 * load.vram).round()), GTT_BYTES),
            GTT_TOTAL => value(GTT_BYTES),
            POWER_DRAW => limited(value(load.power().round()), MAX_POWER),
            POWER_CAP => value(MAX_POWER),
            TEMP_JUNCTION => limited(value(junction().round()), 100.0),
            TEMP_MEMORY => {
                limited(value((0.62 * junction() + 12.0 + 14.0 * load.memory).round()), 94.0)
            }
            ECC_CORRECTED if workload.has_fault(THRASHING) => value(17.0 + (now / 6.0).floor()),
            PCIE_REPLAYS if workload.has_fault(HANGING) => value((212.0 + 3.0 * now).floor()),
            ECC_CORRECTED | ECC_UNCORRECTED | PCIE_REPLAYS => value(0.0),
            PCIE_WIDTH if workload.has_fault(HANGING) => limited(value(8.0), 16.0),
            PCIE_WIDTH => limited(value(16.0), 16.0),
            PCIE_SPEED => limited(value(32e9), 32e9),
            XGMI_LINK_PEAK => value(LINK_PEAK),
            XGMI_UP => instances(metric, PORTS, |port| workload.is_link_up(port, now).into()),
            THROTTLE_POWER | THROTTLE_THERMAL | XGMI_TX | XGMI_RX if self.span.is_empty() => {
                Reading::new(metric, Err(Gap::no_window()))
            }
            THROTTLE_POWER => value((100.0 * load.power_throttled()).round()),
            THROTTLE_THERMAL => value((100.0 * load.overheated).round()),
            XGMI_TX | XGMI_RX => {
                let rate =
                    |port| (LINK_PEAK * load.links * workload.link_weight(port, now)).round();
                let up = PORTS.filter(|&port| workload.is_link_up(port, now)).count();
                limited(instances(metric, PORTS, rate), LINK_PEAK * up as f64)
            }
            _ => Reading::new(metric, Err(GapKind::Unsupported.into())),
        }
    }
}

/// A reading with an instance at each of `indices`, along the metric's one dimension.
fn instances(metric: &Arc<Metric>, indices: Range<usize>, value: impl Fn(usize) -> f64) -> Reading {
    let (dimension, _) = metric.dimensions[0];
    let instance = |at| Instance { at: Position::along(dimension, at), value: Ok(value(at)) };
    let instances: Vec<_> = indices.map(instance).collect();
    let folded = metric.fold.apply(instances.iter().flat_map(|instance| instance.value));
    Reading { instances, ..Reading::new(metric, folded.ok_or(GapKind::Unsupported.into())) }
}
