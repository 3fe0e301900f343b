use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::XCCS;
use super::load::{LINK_PEAK, Load, POWER_CAP, TOP_CLOCK, VRAM};
use super::mesh::PORTS;
use super::scenario::Workload;
use crate::model::{
    Agent, AgentId, Catalogue, Dimension, Gap, GapKind, Instance, Metric, Position, Reading,
    portable,
};
use crate::sampler::{Report, Request, Selected, Source};

const OF_A_GPU: [&str; 25] = [
    "gpu.busy",
    "mem.busy",
    "vram.used",
    "vram.total",
    "gtt.used",
    "gtt.total",
    "power.draw",
    "power.cap",
    "temp.edge",
    "temp.junction",
    "temp.memory",
    "fan.speed",
    "clock.gfx",
    "clock.memory",
    "xgmi.tx",
    "xgmi.rx",
    "xgmi.link_peak",
    "xgmi.up",
    "pcie.width",
    "pcie.speed",
    "pcie.replays",
    "throttle.power",
    "throttle.thermal",
    "ecc.corrected",
    "ecc.uncorrected",
];
const OF_A_PARTITION: [&str; 3] = ["gpu.busy", "vram.total", "clock.gfx"];

const GTT: f64 = 512.0 * (1_u64 << 30) as f64;
/// How long the die takes to follow a change in power, in seconds.
const THERMAL_LAG: f64 = 5.0;

pub struct SimulatedSensors {
    workload: Workload,
    agents: Vec<(AgentId, Range<usize>, Arc<Catalogue>, Selected)>,
    last: Duration,
}

impl SimulatedSensors {
    pub fn new(workload: Workload, agents: &[Arc<Agent>]) -> Self {
        let agents = agents.iter().map(|agent| {
            let (names, xccs) = match agent.identity.partition.map(usize::from) {
                None => (&OF_A_GPU[..], 0..XCCS),
                Some(xcc) => (&OF_A_PARTITION[..], xcc..xcc + 1),
            };
            let metrics =
                names.iter().filter_map(|name| portable::find(name).cloned()).map(|metric| {
                    let dimensions = match metric.name.as_str() {
                        "gpu.busy" | "clock.gfx" => vec![(Dimension::Xcc, xccs.len())],
                        "xgmi.tx" | "xgmi.rx" | "xgmi.up" => vec![(Dimension::Link, PORTS.len())],
                        _ => Vec::new(),
                    };
                    Metric { dimensions, default: true, ..metric }
                });
            (agent.id, xccs.clone(), Catalogue::of_sensors(metrics), Selected::default())
        });
        Self { workload, agents: agents.collect(), last: Duration::ZERO }
    }
}

impl Source for SimulatedSensors {
    fn catalogue(&self, agent: AgentId) -> Option<Arc<Catalogue>> {
        self.agents
            .iter()
            .find(|(id, ..)| *id == agent)
            .map(|(_, _, catalogue, _)| catalogue.clone())
    }

    fn sample(&mut self, request: &Request) -> Vec<Report> {
        let span =
            std::mem::replace(&mut self.last, request.at).as_secs_f64()..request.at.as_secs_f64();
        let workload = self.workload;
        let xccs: Vec<_> = (0..XCCS).map(|xcc| workload.mean(xcc..xcc + 1, span.clone())).collect();
        let window = Window { workload, whole: Load::mean(xccs.iter().copied()), span };
        let trouble = workload.trouble(window.span.end);

        let is_split = self.agents.len() > 1;
        let reports = self.agents.iter_mut().map(|(agent, own, catalogue, selected)| {
            selected.update(catalogue, *agent, &request.selection);
            let read = |&index: &usize| match &trouble {
                Some((_, gap)) => Reading::new(&catalogue.metrics[index], Err(gap.clone())),
                None => window.reading(&catalogue.metrics[index], &xccs[own.clone()]),
            };
            let mut report = Report::new(*agent, selected.indices().iter().map(read).collect());
            report.state = trouble.as_ref().map_or(report.state, |(state, _)| *state);
            if trouble.is_none() && agent.parent().is_some() == is_split {
                let load = Load::mean(xccs[own.clone()].iter().copied());
                report.processes = workload.processes(own.clone(), load, window.span.end);
            }
            if request.selection.wants_driver_events {
                report.events = workload.driver_events(*agent, window.span.clone());
            }
            report
        });
        reports.collect()
    }
}

struct Window {
    workload: Workload,
    whole: Load,
    span: Range<f64>,
}

impl Window {
    fn reading(&self, metric: &Arc<Metric>, xccs: &[Load]) -> Reading {
        let Self { workload, whole, span } = self;
        let single = |value: f64, limit| Reading { limit, ..Reading::new(metric, Ok(value)) };
        let along = |dimension, values: Vec<(usize, f64)>| {
            let whole = metric.fold.apply(values.iter().map(|&(_, value)| value));
            let instance =
                |(at, value)| Instance { at: Position::along(dimension, at), value: Ok(value) };
            let instances = values.into_iter().map(instance).collect();
            Reading { instances, ..Reading::new(metric, whole.ok_or(GapKind::Unsupported.into())) }
        };
        let per_xcc = |value: &dyn Fn(&Load) -> f64| {
            along(Dimension::Xcc, xccs.iter().map(value).enumerate().collect())
        };
        let junction =
            || workload.mean(0..XCCS, span.end - THERMAL_LAG..span.end).junction_temperature();

        match metric.name.as_str() {
            "gpu.busy" => per_xcc(&|load| (100.0 * load.busy).round()),
            "clock.gfx" => Reading {
                limit: Some(TOP_CLOCK),
                ..per_xcc(&|_| (whole.clock() / 1e6).round() * 1e6)
            },
            "mem.busy" => single((100.0 * whole.memory).round(), None),
            "vram.used" => single((VRAM * whole.vram.max(0.0015)).round(), Some(VRAM)),
            "vram.total" => single(VRAM * xccs.len() as f64 / XCCS as f64, None),
            "gtt.used" => single((2e7 + 3e8 * whole.vram).round(), Some(GTT)),
            "gtt.total" => single(GTT, None),
            "power.draw" => single(whole.power().round(), Some(POWER_CAP)),
            "power.cap" => single(POWER_CAP, None),
            "temp.junction" => single(junction().round(), Some(100.0)),
            "temp.memory" => {
                single((0.62 * junction() + 12.0 + 14.0 * whole.memory).round(), Some(94.0))
            }
            "clock.memory" => single(1.3e9, None),
            "ecc.corrected" => single(workload.corrected_errors(span.end), None),
            "ecc.uncorrected" => single(0.0, None),
            "xgmi.link_peak" => single(LINK_PEAK, None),
            "xgmi.up" => along(
                Dimension::Link,
                PORTS.map(|port| (port, workload.is_link_up(port, span.end).into())).collect(),
            ),
            "pcie.width" => single(if workload.has_poor_slot() { 8.0 } else { 16.0 }, Some(16.0)),
            "pcie.speed" => single(32e9, Some(32e9)),
            "pcie.replays" => single(
                if workload.has_poor_slot() { (212.0 + 3.0 * span.end).floor() } else { 0.0 },
                None,
            ),
            "temp.edge" | "fan.speed" => Reading::new(metric, Err(GapKind::Unsupported.into())),
            _ if span.is_empty() => Reading::new(metric, Err(Gap::no_window())),
            "throttle.power" => single((100.0 * whole.power_throttled()).round(), None),
            "throttle.thermal" => single((100.0 * whole.overheated).round(), None),
            _ => {
                let traffic = |port| {
                    (port, (LINK_PEAK * whole.links * workload.link_weight(port, span.end)).round())
                };
                let up = PORTS.filter(|&port| workload.is_link_up(port, span.end));
                Reading {
                    limit: Some(LINK_PEAK * up.count() as f64),
                    ..along(Dimension::Link, PORTS.map(traffic).collect())
                }
            }
        }
    }
}
