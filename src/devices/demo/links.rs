//! The links of the simulated node: each GPU has one to every other.

use std::ops::Range;

use super::load::LINK_PEAK;
use super::scenario::{Scenario, Workload};
use super::{BUSES, address};
use crate::model::{Peer, Topology};

/// Port 0 is not a link to a peer.
pub const PORTS: Range<usize> = 1..BUSES.len();
/// In the faults scenario, the link between these GPUs fails now and then.
const FLAKY_LINK: [usize; 2] = [0, 5];

impl Workload {
    fn peer(self, port: usize) -> usize {
        (self.gpu + port) % BUSES.len()
    }

    pub fn topology(self) -> Topology {
        let peer = |port| Peer {
            pci: address(self.peer(port)),
            capacity: Some(LINK_PEAK),
            ports: vec![port as u16],
        };
        let mut peers: Vec<_> = PORTS.map(peer).collect();
        peers.sort_by_key(|peer| peer.pci);
        Topology { hive: Some(0xde30_4a11), numa_node: Some(self.gpu as u32 / 4), peers }
    }

    pub fn is_link_up(self, port: usize, time: f64) -> bool {
        let is_flaky = FLAKY_LINK.contains(&self.gpu) && FLAKY_LINK.contains(&self.peer(port));
        !(self.scenario == Scenario::Faults && is_flaky && (6.0..26.0).contains(&(time % 45.0)))
    }

    /// How much of the GPU's link load goes through `port`.
    pub fn link_weight(self, port: usize, time: f64) -> f64 {
        let peer = self.peer(port);
        let is_within = |job: &[usize]| job.contains(&self.gpu) && job.contains(&peer);
        let pattern = match self.scenario {
            _ if !self.is_link_up(port, time) => 0.0,
            // Neighbours in the ring carry the most.
            Scenario::Training => 1.0 - 0.12 * (port.min(BUSES.len() - port) - 1) as f64,
            // One model is split over four GPUs, and another over two.
            Scenario::Inference if is_within(&[0, 1, 2, 3]) || is_within(&[4, 5]) => 1.0,
            Scenario::Faults if is_within(&[0, 3, 5]) => 9.0,
            Scenario::Problems if is_within(&[6, 7]) => 1.0,
            _ => 0.0,
        };
        pattern * (0.92 + 0.08 * self.random((self.gpu + peer) as u64, 2))
    }
}
