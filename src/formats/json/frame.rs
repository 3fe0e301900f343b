//! A frame as one line of JSON, which `assets/frame.schema.json` describes.

use serde::Serialize;

use super::stacks::StacksJson;
use super::{DiagnosisJson, GapJson, Number, Readings, SCHEMA, VerdictJson, line};
use crate::model::display::timestamp;
use crate::model::{
    AgentFrame, AgentKind, Event, EventDetail, Frame, Link, PciAddress, Process, Severity,
};

pub fn frame(frame: &Frame) -> Vec<u8> {
    line(&FrameJson::from(frame))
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
    events: Vec<EventJson<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    stacks: Vec<StacksJson<'a>>,
}

impl<'a> From<&'a Frame> for FrameJson<'a> {
    fn from(frame: &'a Frame) -> Self {
        Self {
            schema: SCHEMA,
            time: timestamp(frame.time),
            window: Number(frame.window.as_secs_f64()),
            host: &frame.host,
            simulated: frame.simulated,
            monitor_cpu: frame.monitor_cpu.map(Number),
            agents: frame.agents.iter().map(|each| agent(each, frame)).collect(),
            events: frame.events.iter().map(event).collect(),
            stacks: frame.stacks.iter().map(Into::into).collect(),
        }
    }
}

#[derive(Serialize)]
struct AgentJson<'a> {
    id: String,
    kind: AgentKind,
    name: &'a str,
    arch: Option<&'a str>,
    pci: Option<String>,
    uuid: Option<&'a str>,
    parent: Option<String>,
    hip_index: Option<u32>,
    compute_units: Option<u32>,
    state: &'static str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<&'a str>,
    metrics: Readings<'a>,
    verdict: Option<VerdictJson<'a>>,
    odd_one_out: Option<OutlierJson<'a>>,
    #[serde(flatten)]
    diagnosis: DiagnosisJson<'a>,
    processes: Vec<ProcessJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    processes_gap: Option<GapJson<'a>>,
    #[serde(flatten)]
    topology: Option<TopologyJson>,
}

#[derive(Serialize)]
struct OutlierJson<'a> {
    metric: &'a str,
    value: Number,
    typical: Number,
}

#[derive(Serialize)]
struct ProcessJson<'a> {
    pid: u32,
    name: Option<&'a str>,
    command: Option<&'a str>,
    uid: Option<u32>,
    user: Option<&'a str>,
    job: Option<&'a str>,
    container: Option<&'a str>,
    pod: Option<&'a str>,
    pod_namespace: Option<&'a str>,
    pod_name: Option<&'a str>,
    metrics: Readings<'a>,
}

fn process(Process { info, readings }: &Process) -> ProcessJson<'_> {
    ProcessJson {
        pid: info.pid,
        name: info.name.as_deref(),
        command: info.command.as_deref(),
        uid: info.uid,
        user: info.user.as_deref(),
        job: info.job.as_deref(),
        container: info.container.as_deref(),
        pod: info.pod.as_deref(),
        pod_namespace: info.pod_name.as_ref().map(|pod| &*pod.namespace),
        pod_name: info.pod_name.as_ref().map(|pod| &*pod.name),
        metrics: Readings(readings),
    }
}

fn agent<'a>(agent: &'a AgentFrame, frame: &Frame) -> AgentJson<'a> {
    let id = agent.id();
    let identity = &agent.agent.identity;
    AgentJson {
        id: id.to_string(),
        kind: id.kind(),
        name: &identity.name,
        arch: identity.arch.as_deref(),
        pci: identity.pci.map(|pci| pci.to_string()),
        uuid: identity.uuid.as_deref(),
        parent: id.parent().map(|parent| parent.to_string()),
        hip_index: identity.hip_index,
        compute_units: identity.compute_units,
        state: agent.state.name(),
        notes: agent.notes.iter().map(|note| &*note.text).collect(),
        metrics: Readings(&agent.readings),
        verdict: agent.verdict.as_ref().map(Into::into),
        diagnosis: agent.into(),
        odd_one_out: agent.outlier.as_ref().map(|outlier| OutlierJson {
            metric: &outlier.metric,
            value: Number(outlier.value),
            typical: Number(outlier.typical),
        }),
        processes: agent.processes.list.iter().map(process).collect(),
        processes_gap: agent.processes.gap.as_ref().map(Into::into),
        topology: topology(agent, frame),
    }
}

#[derive(Serialize)]
struct TopologyJson {
    numa_node: Option<u32>,
    /// In hexadecimal, since most JSON parsers would round a 64-bit number.
    hive: Option<String>,
    peers: Vec<PeerJson>,
    links: Vec<LinkJson>,
}

#[derive(Serialize)]
struct PeerJson {
    id: Option<String>,
    pci: String,
    capacity: Option<Number>,
}

#[derive(Serialize)]
struct LinkJson {
    port: u16,
    peer: Option<String>,
    up: Option<bool>,
    tx: Option<Number>,
    rx: Option<Number>,
    capacity: Option<Number>,
}

fn topology(agent: &AgentFrame, frame: &Frame) -> Option<TopologyJson> {
    let topology = agent.topology.as_ref()?;
    let id = |pci: PciAddress| frame.gpu_at(pci).map(|gpu| gpu.id().to_string());
    let link = |Link { port, peer, is_up, tx, rx, capacity }| LinkJson {
        port,
        peer: peer.map(|pci| id(pci).unwrap_or_else(|| pci.to_string())),
        up: is_up,
        tx: tx.ok().map(Number),
        rx: rx.ok().map(Number),
        capacity: capacity.map(Number),
    };
    let peers = topology.peers.iter().map(|peer| PeerJson {
        id: id(peer.pci),
        pci: peer.pci.to_string(),
        capacity: peer.capacity.map(Number),
    });
    Some(TopologyJson {
        numa_node: topology.numa_node,
        hive: topology.hive.map(|id| format!("{id:016x}")),
        peers: peers.collect(),
        links: agent.links().into_iter().map(link).collect(),
    })
}

#[derive(Serialize)]
pub struct EventJson<'a> {
    time: String,
    agent: Option<String>,
    kind: &'static str,
    severity: Severity,
    message: &'a str,
    pid: Option<u32>,
    count: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    xid: Option<u64>,
}

pub fn event(event: &Event) -> EventJson<'_> {
    EventJson {
        time: timestamp(event.time),
        agent: event.agent.map(|agent| agent.to_string()),
        kind: event.kind.name(),
        severity: event.severity,
        message: &event.message,
        pid: event.pid,
        count: event.count,
        xid: if let Some(EventDetail::Xid(number)) = event.detail { Some(number) } else { None },
    }
}
