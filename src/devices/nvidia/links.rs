//! NVLink, port by port.

use nvml_wrapper::Device;
use nvml_wrapper::error::NvmlError;

use super::failure::Failure;
use crate::model::{Dimension, GapKind, Instance, Peer, Position};

/// `NVML_NVLINK_MAX_LINKS`.
const MAX_PORTS: u16 = 36;

/// 1 for each port that is up, and 0 for each that is down.
pub fn states(gpu: &Device) -> Result<Vec<Instance>, Failure> {
    let mut states = Vec::new();
    for port in 0..MAX_PORTS {
        let is_up = match gpu.link_wrapper_for(port.into()).is_active() {
            // NVML numbers the ports from 0, and refuses the first that the GPU lacks.
            Err(NvmlError::InvalidArg) => break,
            result => result.map_err(Failure::from),
        };
        if !matches!(&is_up, Err(Failure::Other(gap)) if gap.kind == GapKind::Unsupported) {
            let at = Position::along(Dimension::Link, port.into());
            states.push(Instance { at, value: Ok(is_up?.into()) });
        }
    }
    if states.is_empty() { Err(NvmlError::NotSupported.into()) } else { Ok(states) }
}

/// The devices that the ports lead to, which on larger machines are switches rather than GPUs.
pub fn peers(gpu: &Device) -> Vec<Peer> {
    let mut peers: Vec<Peer> = Vec::new();
    for port in 0..MAX_PORTS {
        let Ok(remote) = gpu.link_wrapper_for(port.into()).remote_pci_info() else { continue };
        let Ok(pci) = remote.bus_id.parse() else { continue };
        match peers.iter_mut().find(|peer| peer.pci == pci) {
            Some(peer) => peer.ports.push(port),
            None => peers.push(Peer { pci, capacity: None, ports: vec![port] }),
        }
    }
    peers
}
