//! NVLink, port by port.

use nvml_wrapper::Device;
use nvml_wrapper::error::NvmlError;

use super::gap_for;
use crate::model::{Dimension, Gap, GapKind, Instance, PciAddress, Peer, Position};

/// The ports that GPM has metrics for.
const PORTS: u32 = 18;

/// 1 for each port that is up, and 0 for each that is down.
pub fn states(gpu: &Device) -> Result<Vec<Instance>, Gap> {
    let mut states = Vec::new();
    for port in 0..PORTS {
        match gpu.link_wrapper_for(port).is_active() {
            Ok(is_up) => states.push(Instance {
                at: Position::along(Dimension::Link, port as usize),
                value: Ok(is_up.into()),
            }),
            // NVML numbers the ports from 0, and refuses the first that the GPU lacks.
            Err(NvmlError::InvalidArg) => break,
            Err(error) => match gap_for(error) {
                gap if gap.kind == GapKind::Unsupported => {}
                gap => return Err(gap),
            },
        }
    }
    Some(states).filter(|states| !states.is_empty()).ok_or(GapKind::Unsupported.into())
}

/// The far end of each port, which on larger machines is a switch rather than a GPU.
pub fn far_ends(gpu: &Device) -> Vec<Peer> {
    let mut peers: Vec<Peer> = Vec::new();
    for port in 0..PORTS {
        let far_end = gpu.link_wrapper_for(port).remote_pci_info().ok();
        let Some(pci) = far_end.and_then(|info| info.bus_id.parse::<PciAddress>().ok()) else {
            continue;
        };
        match peers.iter_mut().find(|peer| peer.pci == pci) {
            Some(peer) => peer.ports.push(port as u16),
            None => peers.push(Peer { pci, capacity: None, ports: vec![port as u16] }),
        }
    }
    peers
}
