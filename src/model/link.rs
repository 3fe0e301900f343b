//! The links between GPUs: where each port leads, and its traffic in one frame.

use std::collections::BTreeSet;

use super::{AgentFrame, Dimension, GapKind, PciAddress, Reading, portable};

const XGMI: Fabric = Fabric {
    title: "XGMI",
    tx: portable::XGMI_TX,
    rx: portable::XGMI_RX,
    up: portable::XGMI_UP,
    peak: portable::XGMI_LINK_PEAK,
};
const NVLINK: Fabric = Fabric {
    title: "NVLink",
    tx: portable::NVLINK_TX,
    rx: portable::NVLINK_RX,
    up: portable::NVLINK_UP,
    peak: portable::NVLINK_LINK_PEAK,
};

/// One vendor's kind of link between GPUs, and the names of its metrics.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Fabric {
    pub title: &'static str,
    pub tx: &'static str,
    pub rx: &'static str,
    up: &'static str,
    peak: &'static str,
}

/// How a GPU is connected.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Topology {
    /// The same for all GPUs that XGMI joins.
    pub hive: Option<u64>,
    pub numa_node: Option<u32>,
    pub peers: Vec<Peer>,
}

/// A GPU that is one link away.
#[derive(Debug, Clone, PartialEq)]
pub struct Peer {
    pub pci: PciAddress,
    /// Bytes per second in one direction, over all links to it.
    pub capacity: Option<f64>,
    /// The ports that lead there. Empty where the driver does not say.
    pub ports: Vec<u16>,
}

/// One port in one frame.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Link {
    pub port: u16,
    pub peer: Option<PciAddress>,
    pub is_up: Option<bool>,
    pub tx: Result<f64, GapKind>,
    pub rx: Result<f64, GapKind>,
    pub capacity: Option<f64>,
}

impl AgentFrame {
    pub fn fabric(&self) -> Fabric {
        if self.reading(NVLINK.tx).is_some() { NVLINK } else { XGMI }
    }

    pub fn peers(&self) -> &[Peer] {
        self.topology.as_ref().map_or(&[], |topology| &topology.peers)
    }

    /// The state of each port that has one.
    pub fn link_states(&self) -> impl Iterator<Item = (u16, bool)> {
        let ports = self.reading(self.fabric().up).into_iter().flat_map(|up| &up.instances);
        ports.filter_map(|port| Some((port.at.index(Dimension::Link)?, port.value.ok()? > 0.0)))
    }

    pub fn links(&self) -> Vec<Link> {
        let fabric = self.fabric();
        let [tx, rx, up] = [fabric.tx, fabric.rx, fabric.up].map(|name| self.reading(name));
        // Firmware reports zero traffic on a disabled port, so prefer the ports that have a state.
        let listing = [up, tx, rx].into_iter().flatten().find(|r| !r.instances.is_empty());
        let instances = listing.into_iter().flat_map(|reading| &reading.instances);
        let mut ports: BTreeSet<_> =
            instances.filter_map(|i| i.at.index(Dimension::Link)).collect();
        ports.extend(self.peers().iter().flat_map(|peer| &peer.ports));
        let link = |port| {
            let peer = self.peers().iter().find(|peer| peer.ports.contains(&port));
            let port_capacity = peer.and_then(|p| Some(p.capacity? / p.ports.len() as f64));
            Link {
                port,
                peer: peer.map(|peer| peer.pci),
                is_up: on_port(up, port).ok().map(|state| state > 0.0),
                tx: on_port(tx, port),
                rx: on_port(rx, port),
                capacity: self.value(fabric.peak).or(port_capacity).filter(|&peak| peak > 0.0),
            }
        };
        ports.into_iter().map(link).collect()
    }
}

fn on_port(reading: Option<&Reading>, port: u16) -> Result<f64, GapKind> {
    let reading = reading.ok_or(GapKind::Unsupported)?;
    match reading.instances.iter().find(|i| i.at.index(Dimension::Link) == Some(port)) {
        Some(instance) => instance.value,
        None => Err(reading.value.as_ref().err().map_or(GapKind::Unsupported, |gap| gap.kind)),
    }
}
