//! The model's plain values to and from their stored forms.
//!
//! The first release stored some facts only as text. They are recovered here and in `shape.rs`,
//! so that no other code has to read a sentence.

use super::names::{Name, Named};
use super::wire;
use crate::model::{
    Agent, AgentId, Claim, DriverScope, Event, EventDetail, EventKind, Gap, Identity, Metric,
    Origin, Outlier, PciAddress, Peer, PodName, ProcessInfo, Severity, Topology, Vendor, portable,
};

impl From<&Gap> for wire::Gap {
    fn from(gap: &Gap) -> Self {
        Self {
            kind: Name(gap.kind),
            detail: gap.detail().map(String::from),
            fix: gap.fix.as_deref().map(String::from),
        }
    }
}

impl From<wire::Gap> for Gap {
    fn from(wire::Gap { kind: Name(kind), detail, fix }: wire::Gap) -> Self {
        let cause = match (detail, &fix) {
            (Some(detail), Some(fix)) => detail.strip_suffix(&format!("; {fix}")).map(String::from),
            (detail, _) => detail,
        };
        Self { kind, cause: cause.map(Into::into), fix: fix.map(Into::into) }
    }
}

impl From<AgentId> for wire::AgentId {
    fn from(id: AgentId) -> Self {
        match id {
            AgentId::Gpu { index, partition } => Self::Gpu { index, partition },
            AgentId::Cpu => Self::Cpu,
        }
    }
}

impl From<wire::AgentId> for AgentId {
    fn from(id: wire::AgentId) -> Self {
        match id {
            wire::AgentId::Gpu { index, partition } => Self::Gpu { index, partition },
            wire::AgentId::Cpu => Self::Cpu,
        }
    }
}

impl From<PciAddress> for wire::PciAddress {
    fn from(PciAddress { domain, location }: PciAddress) -> Self {
        Self { domain, location }
    }
}

impl From<wire::PciAddress> for PciAddress {
    fn from(wire::PciAddress { domain, location }: wire::PciAddress) -> Self {
        Self { domain, location }
    }
}

impl From<&Agent> for wire::Agent {
    fn from(Agent { id, identity }: &Agent) -> Self {
        let Identity {
            name,
            vendor,
            part_number: _,
            arch,
            pci,
            uuid,
            hip_index,
            partition,
            compute_units,
            gpu_share,
            integrated,
        } = identity.clone();
        let identity = wire::Identity {
            name,
            arch,
            pci: pci.map(Into::into),
            uuid,
            hip_index,
            partition,
            compute_units,
            gpu_share,
            integrated,
            vendor: vendor.is_some().then_some(Name(vendor)),
        };
        Self { id: (*id).into(), identity }
    }
}

impl From<wire::Agent> for Agent {
    fn from(wire::Agent { id, identity }: wire::Agent) -> Self {
        let wire::Identity {
            name,
            arch,
            pci,
            uuid,
            hip_index,
            partition,
            compute_units,
            gpu_share,
            integrated,
            vendor,
        } = identity;
        let is_nvidia =
            name.starts_with("NVIDIA") || arch.as_ref().is_some_and(|arch| arch.starts_with("sm_"));
        let vendor = match (vendor, id) {
            (Some(Name(vendor)), _) => vendor,
            (None, wire::AgentId::Cpu) => None,
            (None, _) if is_nvidia => Some(Vendor::Nvidia),
            (None, _) => Some(Vendor::Amd),
        };
        let pci = pci.map(Into::into);
        let identity = Identity {
            name,
            vendor,
            part_number: None,
            arch,
            pci,
            uuid,
            hip_index,
            partition,
            compute_units,
            gpu_share,
            integrated,
        };
        Self { id: id.into(), identity }
    }
}

impl From<&Topology> for wire::Topology {
    fn from(topology: &Topology) -> Self {
        let Topology { hive, numa_node, peers } = topology.clone();
        let peer = |Peer { pci, capacity, ports }| wire::Peer { pci: pci.into(), capacity, ports };
        Self { hive, numa_node, peers: peers.into_iter().map(peer).collect() }
    }
}

impl From<wire::Topology> for Topology {
    fn from(wire::Topology { hive, numa_node, peers }: wire::Topology) -> Self {
        let peer = |wire::Peer { pci, capacity, ports }| Peer { pci: pci.into(), capacity, ports };
        Self { hive, numa_node, peers: peers.into_iter().map(peer).collect() }
    }
}

impl From<&ProcessInfo> for wire::Process {
    fn from(info: &ProcessInfo) -> Self {
        // The start time permits a signal, which must never go to a pid from another time or host.
        let ProcessInfo {
            pid,
            name,
            command,
            uid,
            user,
            job,
            container,
            pod,
            pod_name,
            started: _,
        } = info.clone();
        let (namespace, pod_name) = pod_name.map(|it| (it.namespace, it.name)).unzip();
        Self { pid, name, command, uid, user, job, container, pod, namespace, pod_name }
    }
}

impl From<wire::Process> for ProcessInfo {
    fn from(process: wire::Process) -> Self {
        let wire::Process {
            pid,
            name,
            command,
            uid,
            user,
            job,
            container,
            pod,
            namespace,
            pod_name,
        } = process;
        let pod_name = namespace.zip(pod_name).map(|(namespace, name)| PodName { namespace, name });
        Self { pid, name, command, uid, user, job, container, pod, pod_name, started: None }
    }
}

impl From<Outlier> for wire::Outlier {
    fn from(Outlier { metric, unit, value, typical }: Outlier) -> Self {
        Self { metric, unit: Name(unit), value, typical }
    }
}

impl From<wire::Outlier> for Outlier {
    fn from(wire::Outlier { metric, unit: Name(unit), value, typical }: wire::Outlier) -> Self {
        Self { metric, unit, value, typical }
    }
}

impl From<&Event> for wire::Event {
    fn from(event: &Event) -> Self {
        let Event { time, agent, kind, severity, message, detail, pid, count } = event.clone();
        let (mut all_processes, mut exit_status, mut xid) = (None, None, None);
        match detail {
            Some(EventDetail::Listening(scope)) => {
                all_processes = Some(scope == DriverScope::AllProcesses);
            }
            Some(EventDetail::ExitStatus(status)) => exit_status = Some(status),
            Some(EventDetail::Xid(number)) => xid = Some(number),
            None => {}
        }
        Self {
            time,
            agent: agent.map(Into::into),
            kind: Name(kind),
            message,
            pid,
            count,
            new_kind: kind.stored_name().is_none().then(|| kind.name().into()),
            all_processes,
            exit_status,
            xid,
            harmless: severity < kind.severity(),
        }
    }
}

impl From<wire::Event> for Event {
    fn from(event: wire::Event) -> Self {
        let wire::Event {
            time,
            agent,
            kind,
            message,
            pid,
            count,
            new_kind,
            all_processes,
            exit_status,
            xid,
            harmless,
        } = event;
        let kind = new_kind.and_then(|name| name.parse().ok()).unwrap_or(kind.0);
        let scope = if all_processes.unwrap_or(message == "listening to the driver") {
            DriverScope::AllProcesses
        } else {
            DriverScope::DeviceOnly
        };
        let detail = (kind == EventKind::Listening).then_some(EventDetail::Listening(scope));
        let detail =
            detail.or(exit_status.map(EventDetail::ExitStatus)).or(xid.map(EventDetail::Xid));
        let severity = if harmless { Severity::Info } else { kind.severity() };
        Self { time, agent: agent.map(Into::into), kind, severity, message, detail, pid, count }
    }
}

impl From<&Metric> for wire::Metric {
    fn from(metric: &Metric) -> Self {
        let metric = metric.clone();
        let (released, newer): (Vec<_>, Vec<_>) = metric
            .dimensions
            .into_iter()
            .partition(|(dimension, _)| dimension.stored_name().is_some());
        let claim = |Claim { pool, slots }| wire::Claim { pool, slots };
        Self {
            name: metric.name,
            unit: Name(metric.unit),
            block: metric.block,
            description: metric.description,
            expression: metric.expression,
            assumes: metric.assumes,
            dimensions: released.into_iter().map(|(d, extent)| (Name(d), extent)).collect(),
            more_dimensions: newer
                .into_iter()
                .map(|(d, extent)| (d.name().into(), extent))
                .collect(),
            fold: Name(metric.fold),
            origin: match metric.origin {
                Origin::Sensor => wire::Origin::Sensor,
                Origin::Counter(claims) => {
                    wire::Origin::Counter(claims.into_iter().map(claim).collect())
                }
                Origin::Derived { inputs, is_coupled } => {
                    wire::Origin::Derived { inputs, is_coupled }
                }
            },
            peak: metric.peak,
            accumulates: metric.is_cumulative,
            flows: metric.is_throughput,
            default: metric.default,
            companion_of: metric.companion_of,
        }
    }
}

impl From<wire::Metric> for Metric {
    fn from(metric: wire::Metric) -> Self {
        let released = metric.dimensions.into_iter().map(|(Name(d), extent)| (d, extent));
        let newer = metric
            .more_dimensions
            .into_iter()
            .filter_map(|(name, extent)| Some((name.parse().ok()?, extent)));
        let declared = portable::find(&metric.name);
        let claim = |wire::Claim { pool, slots }| Claim { pool, slots };
        Self {
            is_flag: declared.is_some_and(|declared| declared.is_flag),
            is_constant: declared.is_some_and(|declared| declared.is_constant),
            name: metric.name,
            unit: metric.unit.0,
            block: metric.block,
            description: metric.description,
            expression: metric.expression,
            assumes: metric.assumes,
            dimensions: released.chain(newer).collect(),
            fold: metric.fold.0,
            origin: match metric.origin {
                wire::Origin::Sensor => Origin::Sensor,
                wire::Origin::Counter(claims) => {
                    Origin::Counter(claims.into_iter().map(claim).collect())
                }
                wire::Origin::Derived { inputs, is_coupled } => {
                    Origin::Derived { inputs, is_coupled }
                }
            },
            peak: metric.peak,
            is_cumulative: metric.accumulates,
            is_throughput: metric.flows,
            default: metric.default,
            companion_of: metric.companion_of,
        }
    }
}
