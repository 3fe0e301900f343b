//! Which GPU is joined to which, and through which port where the driver says so.

use std::path::Path;

use super::Gpu;
use crate::model::{Peer, Topology};
use crate::os::sysfs::{numa_node, text};

const MAX_CABLES: usize = 256;

/// One end of a link: a GPU's number within its hive, and a port.
type End = (u16, u16);

/// In the order of `gpus`.
pub fn of(root: &Path, gpus: &[Gpu]) -> Vec<Topology> {
    let hives: Vec<_> = gpus.iter().map(hive).collect();
    let cables: Vec<_> = gpus
        .iter()
        .map(|gpu| cables(&text(gpu.directory.join("xgmi_port_num")).unwrap_or_default()))
        .collect();
    let topology = |(own, gpu): (usize, &Gpu)| {
        let in_hive = gpu.parts.first().filter(|_| hives[own].is_some());
        let neighbours: Vec<_> =
            in_hive.iter().flat_map(|part| part.node.xgmi_neighbours(root)).collect();
        let peer = |(other, peer): (usize, &Gpu)| {
            // The numbers are the hive's own, so a port counts only if the far end names it too.
            let is_mutual = |&&(from, to): &&(End, End)| {
                hives[own] == hives[other] && cables[other].contains(&(to, from))
            };
            let ports: Vec<_> =
                cables[own].iter().filter(is_mutual).map(|&((_, port), _)| port).collect();
            let link = neighbours.iter().find(|(node, _)| {
                peer.parts.iter().any(|part| u64::from(part.node.number) == *node)
            });
            (other != own && (link.is_some() || !ports.is_empty())).then(|| Peer {
                pci: peer.pci,
                capacity: link.and_then(|link| link.1),
                ports,
            })
        };
        let mut peers: Vec<_> = gpus.iter().enumerate().filter_map(peer).collect();
        peers.sort_by_key(|peer| peer.pci);
        Topology { hive: hives[own], numa_node: numa_node(&gpu.directory), peers }
    };
    gpus.iter().enumerate().map(topology).collect()
}

fn hive(gpu: &Gpu) -> Option<u64> {
    let from_kfd = gpu.parts.first().and_then(|part| part.node.property("hive_id"));
    let from_file = || text(gpu.directory.join("xgmi_hive_info/xgmi_hive_id"))?.parse().ok();
    from_kfd.or_else(from_file).filter(|&id| id != 0)
}

/// Reads lines like `01:02 ->  03:05`.
fn cables(text: &str) -> Vec<(End, End)> {
    let end = |text: &str| {
        let (node, port) = text.trim().split_once(':')?;
        Some((u16::from_str_radix(node, 16).ok()?, u16::from_str_radix(port, 16).ok()?))
    };
    let cable = |line: &str| line.split_once("->").and_then(|(from, to)| end(from).zip(end(to)));
    text.lines().take(MAX_CABLES).filter_map(cable).collect()
}
