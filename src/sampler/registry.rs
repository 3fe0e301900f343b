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

const MAX_SCANS_BETWEEN_RETRIES: u32 = 64;

pub struct Registry {
    /// In the order of their ids. A device keeps its place, and so its id, after it has gone.
    entries: Vec<Entry>,
    /// The names of the agents to watch. Empty means all.
    watched: Vec<String>,
    last_slot_id: u64,
    defines: Defines,
    bound: HashMap<AgentId, BoundDefines>,
}

#[derive(Default)]
struct Entry {
    pci: Option<PciAddress>,
    /// The index of the provider that found it.
    provider: usize,
    agents: Vec<Arc<Agent>>,
    /// `None` once the device has gone.
    fingerprint: Option<u64>,
    topology: Option<Arc<Topology>>,
    slots: Vec<Slot>,
    /// The scans in a row at which one of its sources had failed.
    failed_scans: u32,
    is_expired: bool,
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

    /// Has the next update reopen the devices that have lost a source. That restarts their other
    /// sources too, so each further failure doubles the wait.
    pub fn expire_failed(&mut self) {
        for entry in self.entries.iter_mut().filter(|entry| entry.fingerprint.is_some()) {
            if entry.slots.iter().any(Slot::is_retired) {
                entry.failed_scans += 1;
                entry.is_expired = entry.failed_scans.is_power_of_two()
                    || entry.failed_scans.is_multiple_of(MAX_SCANS_BETWEEN_RETRIES);
            } else {
                entry.failed_scans = 0;
            }
        }
    }

    /// Applies what each provider has found, and returns the sources that are no longer needed.
    /// The devices of a provider whose scan has failed stay as they are.
    pub fn update(&mut self, found: Vec<Option<Vec<Device>>>) -> Vec<Box<dyn Source>> {
        let has_failed: Vec<_> = found.iter().map(Option::is_none).collect();
        let mut devices = BTreeMap::new();
        for (provider, of_provider) in found.into_iter().enumerate() {
            for device in of_provider.into_iter().flatten() {
                if let Some(identity) = device.identities.first() {
                    devices.insert(identity.pci, (provider, device));
                }
            }
        }
        for (&pci, &(provider, _)) in &devices {
            if !self.entries.iter().any(|entry| entry.pci == pci) {
                self.entries.push(Entry { pci, provider, ..Entry::default() });
            }
        }
        self.entries.sort_by_key(|entry| entry.pci.is_none());

        let mut retired = Vec::new();
        for index in 0..self.entries.len() {
            let entry = &mut self.entries[index];
            if has_failed[entry.provider] {
                continue;
            }
            let mut device = devices.remove(&entry.pci).map(|(_, device)| device);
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
        entry.is_expired = false;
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
        !self.is_expired
            && self.fingerprint == Some(device.fingerprint)
            && self.agents.iter().map(|agent| &agent.identity).eq(&device.identities)
    }
}

fn is_watched(watched: &[String], agent: &Agent) -> bool {
    watched.is_empty() || watched.iter().any(|name| agent.is_named(name))
}
