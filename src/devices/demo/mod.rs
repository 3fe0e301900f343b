//! A simulated node of eight MI300X. Sensors and counters agree, since both come from one model of
//! the load. Runs repeat exactly, since that depends only on the seed and the scheduled time.

mod counters;
mod events;
mod links;
mod load;
mod problems;
mod processes;
mod scenario;
mod sensors;
mod stacks;

use std::io;
use std::ops::Range;
use std::sync::Arc;

use self::counters::SimulatedCounters;
pub use self::scenario::Scenario;
use self::scenario::Workload;
use self::sensors::SimulatedSensors;
use self::stacks::SimulatedStacks;
use crate::model::{Agent, Identity, PciAddress, Vendor};
use crate::sampler::counters::Meter;
use crate::sampler::{Device, Provider, Source, StackSampler};

/// Each GPU's PCI bus.
const BUSES: [u16; 8] = [0x05, 0x27, 0x47, 0x65, 0x85, 0xa7, 0xc7, 0xe5];
const XCCS: usize = 8;
const UNITS_PER_XCC: usize = 38;

#[derive(Clone, Copy)]
pub struct DemoProvider {
    pub scenario: Scenario,
    pub seed: u64,
}

impl Provider for DemoProvider {
    fn simulated_host(&self) -> Option<&'static str> {
        Some("demo-node")
    }

    fn stack_sampler(&mut self) -> Option<Box<dyn StackSampler>> {
        Some(Box::new(SimulatedStacks(self.scenario)))
    }

    fn scan(&mut self) -> io::Result<Vec<Device>> {
        let device = |gpu| device(Workload { scenario: self.scenario, seed: self.seed, gpu });
        Ok((0..BUSES.len()).map(device).collect())
    }
}

fn address(gpu: usize) -> PciAddress {
    PciAddress { domain: 0, location: BUSES[gpu] << 8 }
}

/// Each partition is one XCC.
fn xccs_of(agent: &Agent) -> Range<usize> {
    agent.identity.partition.map(usize::from).map_or(0..XCCS, |xcc| xcc..xcc + 1)
}

fn device(workload: Workload) -> Device {
    let gpu = workload.gpu;
    let is_split = workload.scenario == Scenario::Partitions;
    let whole = Identity {
        vendor: Some(Vendor::Amd),
        name: "AMD Instinct MI300X".into(),
        arch: Some("gfx942".into()),
        pci: Some(address(gpu)),
        uuid: Some(format!("GPU-{:016x}", 0xde30_0000_0000_0000 + gpu as u64)),
        hip_index: (!is_split).then_some(gpu as u32),
        compute_units: (!is_split).then_some((XCCS * UNITS_PER_XCC) as u32),
        ..Identity::default()
    };
    let partitions = (0..XCCS).filter(|_| is_split).map(|xcc| Identity {
        partition: Some(xcc as u8),
        hip_index: Some((gpu * XCCS + xcc) as u32),
        compute_units: Some(UNITS_PER_XCC as u32),
        ..whole.clone()
    });
    Device {
        identities: std::iter::once(whole.clone()).chain(partitions).collect(),
        fingerprint: 0,
        topology: Some(workload.topology()),
        open: Box::new(move |agents, _| sources(workload, agents)),
    }
}

fn sources(workload: Workload, agents: &[Arc<Agent>]) -> Vec<Box<dyn Source>> {
    let mut sources: Vec<Box<dyn Source>> = vec![Box::new(SimulatedSensors::new(workload, agents))];
    for agent in agents.iter().filter(|agent| agent.identity.hip_index.is_some()) {
        let counters = SimulatedCounters::new(workload, xccs_of(agent));
        sources.push(Box::new(Meter::new(agent.id, counters.set.clone(), counters)));
    }
    sources
}
