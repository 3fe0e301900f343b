//! The devices seen so far, their agents' ids and their sources.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tokio::time::Instant;

use super::slot::Slot;
use super::{Device, Source};
use crate::model::formula::{BoundDefines, Defines};
use crate::model::{
    Agent, AgentFrame, AgentId, Event, GapKind, InputError, PciAddress, Selection, State, Topology,
};

pub struct Registry {
    /// In the order of their ids. A device keeps its place, and so its id, after it has gone.
    entries: Vec<Entry>,
    /// The names of the agents to watch. Empty means all.
    watched: Vec<String>,
    last_slot_id: u64,
    defines: Defines,
    bound: HashMap<AgentId, BoundDefines>,
}

struct Entry {
    pci: Option<PciAddress>,
    agents: Vec<Arc<Agent>>,
    /// `None` once the device has gone.
    fingerprint: Option<u64>,
    topology: Option<Arc<Topology>>,
    slots: Vec<Slot>,
}

impl Registry {
    pub fn new(watched: Vec<String>, defines: Defines) -> Self {
        Self { entries: Vec::new(), watched, last_slot_id: 0, defines, bound: HashMap::new() }
    }

    pub fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.entries.iter().flat_map(|entry| &entry.slots)
    }

    pub fn slots_mut(&mut self) -> impl Iterator<Item = &mut Slot> {
        self.entries.iter_mut().flat_map(|entry| &mut entry.slots)
    }

    pub fn has_gpus(&self) -> bool {
        self.entries.iter().any(|entry| entry.pci.is_some())
    }

    /// Applies a device scan, and returns the sources that are no longer needed.
    pub fn update(&mut self, devices: Vec<Device>) -> Vec<Box<dyn Source>> {
        let by_address = |device: Device| Some((device.identities.first()?.pci, device));
        let mut devices: BTreeMap<_, _> = devices.into_iter().filter_map(by_address).collect();
        for &pci in devices.keys() {
            if !self.entries.iter().any(|entry| entry.pci == pci) {
                let entry = Entry {
                    pci,
                    agents: Vec::new(),
                    fingerprint: None,
                    topology: None,
                    slots: Vec::new(),
                };
                self.entries.push(entry);
            }
        }
        self.entries.sort_by_key(|entry| entry.pci.is_none());

        let mut retired = Vec::new();
        for index in 0..self.entries.len() {
            let entry = &mut self.entries[index];
            let mut device = devices.remove(&entry.pci);
            // It changes when a peer comes or goes, which must not restart this GPU's counters.
            if let Some(topology) = device.as_mut().and_then(|device| device.topology.take()) {
                entry.topology = Some(Arc::new(topology));
            }
            if !device.as_ref().is_some_and(|device| entry.is_same_as(device)) {
                let gone = GapKind::Error.because("the device is gone");
                retired.extend(entry.slots.iter_mut().filter_map(|slot| slot.retire(gone.clone())));
                entry.fingerprint = None;
                if let Some(device) = device {
                    self.open_sources(index, device);
                }
            }
        }
        retired
    }

    fn open_sources(&mut self, index: usize, device: Device) {
        let entry = &mut self.entries[index];
        let agents = device.identities.into_iter().map(|identity| {
            let gpu = AgentId::Gpu { index: index as u32, partition: identity.partition };
            Arc::new(Agent { id: identity.pci.map_or(AgentId::Cpu, |_| gpu), identity })
        });
        entry.agents = agents.collect();
        for agent in &entry.agents {
            tracing::info!(agent = %agent.id, identity = ?agent.identity, "opening a device");
        }
        entry.fingerprint = Some(device.fingerprint);
        entry.slots.clear();
        let watched = entry.agents.iter().filter(|agent| is_watched(&self.watched, agent));
        let watched: Vec<_> = watched.cloned().collect();
        if !watched.is_empty() {
            let ids: Vec<_> = entry.agents.iter().map(|agent| agent.id).collect();
            for source in (device.open)(&entry.agents, &watched) {
                self.last_slot_id += 1;
                entry.slots.push(Slot::new(self.last_slot_id, ids.clone(), source));
            }
        }
    }

    /// Fails on the first watched name that no agent has.
    pub fn check_watched(&self) -> Result<(), InputError> {
        let agents = || self.entries.iter().flat_map(|entry| &entry.agents);
        let Some(name) = self.watched.iter().find(|n| !agents().any(|a| a.is_named(n))) else {
            return Ok(());
        };
        let names = agents().flat_map(|agent| {
            let pci = agent.identity.pci.map(|pci| pci.to_string());
            [Some(agent.id.to_string()), pci, agent.identity.uuid.clone()]
        });
        Err(InputError::unknown("agent", name, names.flatten()))
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        self.slots_mut().flat_map(|slot| slot.events.drain(..)).collect()
    }

    /// Gathers the reports for the tick that began at `tick`.
    pub fn frames(&mut self, selection: &Selection, tick: Instant) -> Vec<AgentFrame> {
        let mut frames = Vec::with_capacity(self.entries.len());
        for entry in self.entries.iter_mut().filter(|entry| !entry.slots.is_empty()) {
            let first = frames.len();
            frames.extend(entry.agents.iter().map(|agent| AgentFrame {
                state: if entry.fingerprint.is_some() { State::Active } else { State::Gone },
                topology: entry.topology.clone().filter(|_| agent.id.parent().is_none()),
                ..AgentFrame::new(agent.clone())
            }));
            for slot in &mut entry.slots {
                slot.contribute(&mut frames[first..], selection, tick);
            }
        }
        frames.retain(|frame| is_watched(&self.watched, &frame.agent));
        for frame in frames.iter_mut().filter(|_| !self.defines.is_empty()) {
            self.bound.entry(frame.id()).or_default().extend(frame, &self.defines, selection, 1.0);
        }
        frames
    }
}

impl Entry {
    fn is_same_as(&self, device: &Device) -> bool {
        self.fingerprint == Some(device.fingerprint)
            && self.agents.iter().map(|agent| &agent.identity).eq(&device.identities)
    }
}

fn is_watched(watched: &[String], agent: &Agent) -> bool {
    watched.is_empty() || watched.iter().any(|name| agent.is_named(name))
}
