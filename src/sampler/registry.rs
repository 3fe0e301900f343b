//! The devices seen so far, their agents' ids and their sources.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tokio::time::Instant;

use super::slot::Slot;
use super::{Device, Source};
use crate::model::display::unknown;
use crate::model::formula::{BoundDefines, Defines};
use crate::model::{
    Agent, AgentFrame, AgentId, Event, GapKind, PciAddress, Selection, State, Wiring,
};

pub struct Roster {
    /// In the order of their ids. A device keeps its place, and so its id, after it has gone.
    members: Vec<Member>,
    /// The names of the agents to watch. Empty means all.
    watched: Vec<String>,
    slots_made: u64,
    defines: Defines,
    bound: HashMap<AgentId, BoundDefines>,
}

struct Member {
    pci: Option<PciAddress>,
    agents: Vec<Arc<Agent>>,
    /// `None` once the device has gone.
    fingerprint: Option<u64>,
    wiring: Option<Arc<Wiring>>,
    slots: Vec<Slot>,
}

impl Roster {
    pub fn new(watched: Vec<String>, defines: Defines) -> Self {
        Self { members: Vec::new(), watched, slots_made: 0, defines, bound: HashMap::new() }
    }

    pub fn slots(&mut self) -> impl Iterator<Item = &mut Slot> {
        self.members.iter_mut().flat_map(|member| &mut member.slots)
    }

    pub fn has_gpus(&self) -> bool {
        self.members.iter().any(|member| member.pci.is_some())
    }

    /// Brings the roster in line with a scan, and returns the sources that are no longer needed.
    pub fn update(&mut self, devices: Vec<Device>) -> Vec<Box<dyn Source>> {
        let by_address = |device: Device| Some((device.identities.first()?.pci, device));
        let mut devices: BTreeMap<_, _> = devices.into_iter().filter_map(by_address).collect();
        for &pci in devices.keys() {
            if !self.members.iter().any(|member| member.pci == pci) {
                let member = Member {
                    pci,
                    agents: Vec::new(),
                    fingerprint: None,
                    wiring: None,
                    slots: Vec::new(),
                };
                self.members.push(member);
            }
        }
        self.members.sort_by_key(|member| member.pci.is_none());

        let mut retired = Vec::new();
        for index in 0..self.members.len() {
            let member = &mut self.members[index];
            let mut device = devices.remove(&member.pci);
            // A peer that comes or goes changes it, which is no reason to restart this GPU's counters.
            if let Some(wiring) = device.as_mut().and_then(|device| device.wiring.take()) {
                member.wiring = Some(Arc::new(wiring));
            }
            if !device.as_ref().is_some_and(|device| member.is_same_as(device)) {
                let gone = GapKind::Error.because("the device is gone");
                retired
                    .extend(member.slots.iter_mut().filter_map(|slot| slot.retire(gone.clone())));
                member.fingerprint = None;
                device.into_iter().for_each(|device| self.admit(index, device));
            }
        }
        retired
    }

    fn admit(&mut self, index: usize, device: Device) {
        let member = &mut self.members[index];
        let agents = device.identities.into_iter().map(|identity| {
            let gpu = AgentId::Gpu { index: index as u32, partition: identity.partition };
            Arc::new(Agent { id: identity.pci.map_or(AgentId::Cpu, |_| gpu), identity })
        });
        member.agents = agents.collect();
        member.fingerprint = Some(device.fingerprint);
        member.slots.clear();
        let watched = member.agents.iter().filter(|agent| is_watched(&self.watched, agent));
        let watched: Vec<_> = watched.cloned().collect();
        if !watched.is_empty() {
            let ids: Vec<_> = member.agents.iter().map(|agent| agent.id).collect();
            for source in (device.open)(&member.agents, &watched) {
                self.slots_made += 1;
                member.slots.push(Slot::new(self.slots_made, ids.clone(), source));
            }
        }
    }

    /// Fails on the first watched name that no agent answers to.
    pub fn check_watched(&self) -> Result<(), String> {
        let agents = || self.members.iter().flat_map(|member| &member.agents);
        let Some(name) = self.watched.iter().find(|n| !agents().any(|a| a.answers_to(n))) else {
            return Ok(());
        };
        let names = agents().flat_map(|agent| {
            let pci = agent.identity.pci.map(|pci| pci.to_string());
            [Some(agent.id.to_string()), pci, agent.identity.uuid.clone()]
        });
        Err(unknown("agent", name, names.flatten()))
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        self.slots().flat_map(|slot| slot.events.drain(..)).collect()
    }

    /// Gathers the answers to the tick that began at `tick`.
    pub fn frames(&mut self, selection: &Selection, tick: Instant) -> Vec<AgentFrame> {
        let mut frames = Vec::with_capacity(self.members.len());
        for member in self.members.iter_mut().filter(|member| !member.slots.is_empty()) {
            let first = frames.len();
            frames.extend(member.agents.iter().map(|agent| AgentFrame {
                state: if member.fingerprint.is_some() { State::Active } else { State::Gone },
                wiring: member.wiring.clone().filter(|_| agent.id.parent().is_none()),
                ..AgentFrame::new(agent.clone())
            }));
            for slot in &mut member.slots {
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

impl Member {
    fn is_same_as(&self, device: &Device) -> bool {
        self.fingerprint == Some(device.fingerprint)
            && self.agents.iter().map(|agent| &agent.identity).eq(&device.identities)
    }
}

fn is_watched(watched: &[String], agent: &Agent) -> bool {
    watched.is_empty() || watched.iter().any(|name| agent.answers_to(name))
}
