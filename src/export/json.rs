//! The JSON format. Scripts depend on it: add fields freely, and never change one.

use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::{Listing, timestamp};
use crate::model::{AgentFrame, Frame, Instance, Kind, Metric, Origin, Position, Reading, Unit};

pub const SCHEMA: u32 = 1;

pub fn frame(frame: &Frame) -> Vec<u8> {
    line(&FrameJson::from(frame))
}

impl<'a> From<&'a Frame> for FrameJson<'a> {
    fn from(frame: &'a Frame) -> Self {
        Self {
            schema: SCHEMA,
            time: timestamp(frame.time),
            window: Number(frame.window.as_secs_f64()),
            host: &frame.host,
            simulated: frame.simulated,
            monitor_cpu: frame.own_cpu.map(Number),
            agents: frame.agents.iter().map(AgentJson::from).collect(),
            events: [],
        }
    }
}

pub fn listing(listing: &Listing) -> Vec<u8> {
    let agents = listing.agents.iter().map(|agent| ListedJson {
        id: &agent.id,
        name: &agent.name,
        notes: &agent.notes,
        metrics: agent.metrics.iter().map(|metric| MetricJson::from(&**metric)).collect(),
    });
    line(&ListingJson { schema: SCHEMA, simulated: listing.simulated, agents: agents.collect() })
}

pub fn line(value: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(value).expect("every key is a string");
    line.push(b'\n');
    line
}

#[derive(Serialize)]
pub struct FrameJson<'a> {
    schema: u32,
    time: String,
    window: Number,
    host: &'a str,
    simulated: bool,
    monitor_cpu: Option<Number>,
    agents: Vec<AgentJson<'a>>,
    events: [(); 0],
}

#[derive(Serialize)]
struct AgentJson<'a> {
    id: String,
    kind: Kind,
    name: &'a str,
    arch: Option<&'a str>,
    pci: Option<String>,
    uuid: Option<&'a str>,
    parent: Option<String>,
    hip_index: Option<u32>,
    compute_units: Option<u32>,
    state: &'static str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    notes: &'a [Arc<str>],
    metrics: Readings<'a>,
    verdict: Option<VerdictJson<'a>>,
    odd_one_out: Option<OddityJson>,
    processes: Vec<ProcessJson<'a>>,
}

#[derive(Serialize)]
struct VerdictJson<'a> {
    kind: &'static str,
    evidence: &'a str,
}

#[derive(Serialize)]
struct OddityJson {
    metric: &'static str,
    value: Number,
    typical: Number,
}

#[derive(Serialize)]
struct ProcessJson<'a> {
    pid: u32,
    name: Option<&'a str>,
    metrics: Readings<'a>,
}

impl<'a> From<&'a AgentFrame> for AgentJson<'a> {
    fn from(frame: &'a AgentFrame) -> Self {
        let (id, identity) = (frame.id(), &frame.agent.identity);
        Self {
            id: id.to_string(),
            kind: id.kind(),
            name: &identity.name,
            arch: identity.arch.as_deref(),
            pci: identity.pci.map(|pci| pci.to_string()),
            uuid: identity.uuid.as_deref(),
            parent: id.parent().map(|parent| parent.to_string()),
            hip_index: identity.hip_index,
            compute_units: identity.compute_units,
            state: frame.state.name(),
            notes: &frame.notes,
            metrics: Readings(&frame.readings),
            verdict: frame
                .verdict
                .as_ref()
                .map(|v| VerdictJson { kind: v.kind.name(), evidence: &v.evidence }),
            odd_one_out: frame.oddity.as_ref().map(|odd| OddityJson {
                metric: odd.metric,
                value: Number(odd.value),
                typical: Number(odd.typical),
            }),
            processes: frame
                .processes
                .iter()
                .map(|p| ProcessJson {
                    pid: p.pid,
                    name: p.name.as_deref(),
                    metrics: Readings(&p.readings),
                })
                .collect(),
        }
    }
}

/// A map from each metric's name to its reading.
pub struct Readings<'a>(pub &'a [Reading]);

impl Serialize for Readings<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|r| (&r.metric.name, ReadingJson::from(r))))
    }
}

#[derive(Serialize)]
struct ReadingJson<'a> {
    value: Option<Number>,
    unit: Unit,
    #[serde(skip_serializing_if = "Option::is_none")]
    gap: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    coverage: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    limit: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stddev: Option<Number>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    instances: Vec<InstanceJson>,
}

impl<'a> From<&'a Reading> for ReadingJson<'a> {
    fn from(reading: &'a Reading) -> Self {
        let gap = reading.value.as_ref().err();
        Self {
            value: reading.measured().map(Number),
            unit: reading.metric.unit,
            gap: gap.map(|gap| gap.kind.name()),
            detail: gap.and_then(|gap| gap.detail.as_deref()),
            coverage: reading.coverage.map(Number),
            limit: reading.limit.map(Number),
            stddev: reading.spread.map(Number),
            instances: reading.instances.iter().map(InstanceJson::from).collect(),
        }
    }
}

#[derive(Serialize)]
struct InstanceJson {
    #[serde(serialize_with = "indices")]
    at: Position,
    value: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gap: Option<&'static str>,
}

impl From<&Instance> for InstanceJson {
    fn from(&Instance { at, value }: &Instance) -> Self {
        Self { at, value: value.ok().map(Number), gap: value.err().map(|kind| kind.name()) }
    }
}

fn indices<S: Serializer>(at: &Position, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(at.indices().map(|(dimension, index)| (dimension.name(), index)))
}

#[derive(Serialize)]
struct ListingJson<'a> {
    schema: u32,
    simulated: bool,
    agents: Vec<ListedJson<'a>>,
}

#[derive(Serialize)]
struct ListedJson<'a> {
    id: &'a str,
    name: &'a str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    notes: &'a [Arc<str>],
    metrics: Vec<MetricJson<'a>>,
}

#[derive(Serialize)]
struct MetricJson<'a> {
    name: &'a str,
    unit: Unit,
    block: &'a str,
    description: &'a str,
    expression: Option<&'a str>,
    instance_count: usize,
    dimensions: Vec<DimensionJson>,
    kind: &'static str,
    default: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    peak: Option<Number>,
}

#[derive(Serialize)]
struct DimensionJson {
    name: &'static str,
    size: usize,
}

impl<'a> From<&'a Metric> for MetricJson<'a> {
    fn from(metric: &'a Metric) -> Self {
        let dimensions = metric.dimensions.iter();
        Self {
            name: &metric.name,
            unit: metric.unit,
            block: &metric.block,
            description: &metric.description,
            expression: metric.expression.as_deref(),
            instance_count: metric.instance_count(),
            dimensions: dimensions
                .map(|&(d, size)| DimensionJson { name: d.name(), size })
                .collect(),
            kind: match metric.origin {
                Origin::Sensor => "sensor",
                Origin::Counter(_) => "counter",
                Origin::Derived { .. } => "derived",
            },
            default: metric.default,
            peak: metric.peak.map(Number),
        }
    }
}

/// Prints a whole number without a fraction, so that a shell can do arithmetic on it.
pub struct Number(pub f64);

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        const EXACT_UP_TO: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
        if self.0.fract() == 0.0 && self.0.abs() <= EXACT_UP_TO {
            serializer.serialize_i64(self.0 as i64)
        } else {
            serializer.serialize_f64(self.0)
        }
    }
}
