//! Which GPUs XGMI joins, and through which ports where the driver says so.

use std::path::Path;

use super::Gpu;
use crate::model::{Peer, Topology};
use crate::os::sysfs::{numa_node, text};

const MAX_CABLES: usize = 256;

/// One end of a link: a GPU's number within its hive, and a port.
type End = (u16, u16);

struct Wiring<'a> {
    gpu: &'a Gpu,
    hive: Option<u64>,
    /// Each with this GPU's end first.
    cables: Vec<(End, End)>,
    kfd_links: Vec<(u64, Option<f64>)>,
}

/// In the order of `gpus`.
pub fn read(root: &Path, gpus: &[Gpu]) -> Vec<Topology> {
    let all: Vec<_> = gpus.iter().map(|gpu| Wiring::read(root, gpu)).collect();
    let topology = |near: &Wiring| {
        let others = all.iter().filter(|&far| !std::ptr::eq(far, near));
        let mut peers: Vec<_> = others.filter_map(|far| near.connection_to(far)).collect();
        peers.sort_by_key(|peer| peer.pci);
        Topology { hive: near.hive, numa_node: numa_node(&near.gpu.directory), peers }
    };
    all.iter().map(topology).collect()
}

impl<'a> Wiring<'a> {
    fn read(root: &Path, gpu: &'a Gpu) -> Self {
        let from_kfd = gpu.first_node().and_then(|node| node.property("hive_id"));
        let from_file = || text(gpu.directory.join("xgmi_hive_info/xgmi_hive_id"))?.parse().ok();
        let hive = from_kfd.or_else(from_file).filter(|&id| id != 0);
        let kfd_links = hive.and(gpu.first_node()).map(|node| node.xgmi_links(root));
        let ports = text(gpu.directory.join("xgmi_port_num")).unwrap_or_default();
        let cables = ports.lines().take(MAX_CABLES).filter_map(parse_cable).collect();
        Self { gpu, hive, cables, kfd_links: kfd_links.unwrap_or_default() }
    }

    fn connection_to(&self, far: &Wiring) -> Option<Peer> {
        // Nothing maps a number within a hive to a GPU, so look for cables that both GPUs list.
        let cables = if self.hive == far.hive { &self.cables[..] } else { &[] };
        let shared = cables.iter().filter(|&&(from, to)| far.cables.contains(&(to, from)));
        let ports: Vec<_> = shared.map(|((_, port), _)| *port).collect();
        let is_far = |node| far.gpu.parts.iter().any(|part| u64::from(part.node.number) == node);
        let link = self.kfd_links.iter().find(|(node, _)| is_far(*node));
        let capacity = link.and_then(|(_, capacity)| *capacity);
        (link.is_some() || !ports.is_empty()).then_some(Peer { pci: far.gpu.pci, capacity, ports })
    }
}

/// Parses a line like `01:02 ->  03:05`.
fn parse_cable(line: &str) -> Option<(End, End)> {
    let end = |text: &str| {
        let (node, port) = text.trim().split_once(':')?;
        Some((u16::from_str_radix(node, 16).ok()?, u16::from_str_radix(port, 16).ok()?))
    };
    let (from, to) = line.split_once("->")?;
    Some((end(from)?, end(to)?))
}
