use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::{
    Agent, AgentId, AgentKind, Allocation, Catalogue, Diagnosis, Event, Finding, GapKind, Metric,
    Note, Outlier, PciAddress, ProcessStacks, Processes, Reading, State, Topology, Verdict,
    portable,
};

/// Everything measured at one tick.
#[derive(Debug, Clone)]
pub struct Frame {
    pub time: SystemTime,
    /// The time since the frame before; zero in the first, which has no rates.
    pub window: Duration,
    pub host: Arc<str>,
    pub simulated: bool,
    /// Whether the machine has any GPU, watched or not.
    pub has_gpus: bool,
    /// The percentage of one core that this program and its workers used in the window.
    pub monitor_cpu: Option<f64>,
    /// It is the last of its run: counters were stopped after it.
    pub is_last: bool,
    /// Frames just before this one that their consumer was too slow to take.
    pub dropped_before: u32,
    pub agents: Vec<AgentFrame>,
    /// What happened since the frame before, oldest first.
    pub events: Vec<Event>,
    /// While stacks are sampled, one for each process on a GPU.
    pub stacks: Vec<ProcessStacks>,
}

impl Frame {
    pub fn new(
        time: SystemTime,
        window: Duration,
        host: Arc<str>,
        agents: Vec<AgentFrame>,
    ) -> Self {
        let has_gpus = agents.iter().any(|agent| agent.id() != AgentId::Cpu);
        Self {
            time,
            window,
            host,
            simulated: false,
            has_gpus,
            monitor_cpu: None,
            is_last: false,
            dropped_before: 0,
            agents,
            events: Vec::new(),
            stacks: Vec::new(),
        }
    }

    /// A placeholder for the frame that should have come `window` later: the same agents, all stale.
    pub fn stale_after(&self, window: Duration, cause: &str) -> Self {
        let gap = GapKind::Stale.because(cause.to_owned());
        let agents = self.agents.iter().map(|agent| AgentFrame {
            state: State::Unresponsive,
            readings: agent
                .readings
                .iter()
                .map(|reading| Reading::new(&reading.metric, Err(gap.clone())))
                .collect(),
            catalogues: agent.catalogues.clone(),
            processes: Processes { list: Vec::new(), gap: Some(gap.clone()) },
            topology: agent.topology.clone(),
            ..AgentFrame::new(agent.agent.clone())
        });
        let frame = Self::new(self.time + window, window, self.host.clone(), agents.collect());
        Self { simulated: self.simulated, has_gpus: self.has_gpus, ..frame }
    }

    /// The time that it covers.
    pub fn times(&self) -> Range<SystemTime> {
        self.time.checked_sub(self.window).unwrap_or(self.time)..self.time
    }

    /// Also removes the events and stacks of the agents that it removes.
    pub fn retain_agents(&mut self, is_kept: impl Fn(&AgentFrame) -> bool) {
        self.agents.retain(is_kept);
        self.events.retain(|event| {
            event.agent.is_none_or(|id| self.agents.iter().any(|agent| agent.id() == id))
        });
        self.remove_stray_stacks();
    }

    /// Removes the stacks of processes that it does not list.
    pub fn remove_stray_stacks(&mut self) {
        let processes = || self.agents.iter().flat_map(|agent| &agent.processes.list);
        self.stacks.retain(|stacks| processes().any(|process| process.info.pid == stacks.pid));
    }

    pub fn stacks_of(&self, pid: u32) -> Option<&ProcessStacks> {
        self.stacks.iter().find(|stacks| stacks.pid == pid)
    }

    /// Keeps the agents that have one of `names`, or all if there is no name.
    pub fn retain_named(&mut self, names: &[String]) {
        if !names.is_empty() {
            self.retain_agents(|agent| names.iter().any(|name| agent.agent.is_named(name)));
        }
    }

    pub fn agent(&self, id: AgentId) -> Option<&AgentFrame> {
        self.agents.iter().find(|agent| agent.id() == id)
    }

    /// They follow their GPU, since agents are sorted by id.
    pub fn partitions_of(&self, gpu: AgentId) -> &[AgentFrame] {
        let after = &self.agents[self.agents.partition_point(|agent| agent.id() <= gpu)..];
        &after[..after.iter().take_while(|agent| agent.id().parent() == Some(gpu)).count()]
    }

    /// How much of a GPU `agent` is, from 0 to 1.
    pub fn gpu_share(&self, agent: &AgentFrame) -> f64 {
        let Some(gpu) = agent.id().parent() else { return 1.0 };
        let of_equals = || 1.0 / self.partitions_of(gpu).len().max(1) as f64;
        agent.agent.identity.gpu_share.map_or_else(of_equals, |share| share.clamp(0.0, 1.0))
    }

    /// The whole GPU at this address.
    pub fn gpu_at(&self, pci: PciAddress) -> Option<&AgentFrame> {
        self.gpus().find(|gpu| gpu.agent.identity.pci == Some(pci))
    }

    /// The GPU that a port of `agent` is known to lead to.
    pub fn peer_on(&self, agent: &AgentFrame, port: u16) -> Option<&AgentFrame> {
        self.gpu_at(agent.peers().iter().find(|peer| peer.ports.contains(&port))?.pci)
    }

    /// What the running counters may cost the job, if there is a cost to warn of.
    pub fn cost_note(&self) -> Option<&str> {
        self.agents.iter().find_map(|agent| {
            let counted =
                || agent.readings.iter().filter(|r| r.value.is_ok() && !r.metric.is_sensor());
            agent
                .catalogues
                .iter()
                .find_map(|c| c.cost_note.as_deref().filter(|_| c.is_read_in(counted())))
        })
    }

    pub fn gpus(&self) -> impl Iterator<Item = &AgentFrame> {
        self.agents.iter().filter(|agent| agent.id().kind() == AgentKind::Gpu)
    }
}

#[derive(Debug, Clone)]
pub struct AgentFrame {
    pub agent: Arc<Agent>,
    pub state: State,
    pub readings: Vec<Reading>,
    pub notes: Vec<Note>,
    /// One for each source.
    pub catalogues: Vec<Arc<Catalogue>>,
    /// The most passes that any of its sources rotates.
    pub passes: usize,
    pub verdict: Option<Verdict>,
    pub outlier: Option<Outlier>,
    pub diagnosis: Option<Arc<Diagnosis>>,
    pub processes: Processes,
    /// The jobs on it, from a source that names them and lists no processes.
    pub allocations: Vec<Allocation>,
    /// Only a whole GPU has one.
    pub topology: Option<Arc<Topology>>,
}

impl AgentFrame {
    /// Active, and with nothing known of it yet.
    pub fn new(agent: Arc<Agent>) -> Self {
        Self {
            agent,
            state: State::Active,
            readings: Vec::new(),
            notes: Vec::new(),
            catalogues: Vec::new(),
            passes: 0,
            verdict: None,
            outlier: None,
            diagnosis: None,
            processes: Processes::default(),
            allocations: Vec::new(),
            topology: None,
        }
    }

    pub fn id(&self) -> AgentId {
        self.agent.id
    }

    pub fn reading(&self, name: &str) -> Option<&Reading> {
        self.readings.iter().find(|reading| reading.metric.name == name)
    }

    /// Worst first.
    pub fn findings(&self) -> &[Finding] {
        self.diagnosis.as_ref().map_or(&[], |diagnosis| &diagnosis.findings)
    }

    /// The agent's own readings, and then those of its processes.
    pub fn all_readings(&self) -> impl Iterator<Item = &Reading> {
        self.readings.iter().chain(self.processes.list.iter().flat_map(|process| &process.readings))
    }

    pub fn all_readings_mut(&mut self) -> impl Iterator<Item = &mut Reading> {
        let of_processes = self.processes.list.iter_mut().flat_map(|process| &mut process.readings);
        self.readings.iter_mut().chain(of_processes)
    }

    pub fn value(&self, name: &str) -> Option<f64> {
        self.reading(name)?.measured()
    }

    /// The percentage of the time for which heat held its clocks down.
    pub fn thermal_throttle_percent(&self) -> Option<f64> {
        self.time_share(
            &[portable::THROTTLE_THERMAL, portable::THROTTLE_MEMORY],
            &[portable::THROTTLED_THERMAL],
        )
    }

    /// The same, for its limits of power and current.
    pub fn power_throttle_percent(&self) -> Option<f64> {
        self.time_share(
            &[portable::THROTTLE_POWER],
            &[portable::THROTTLED_POWER, portable::THROTTLED_CURRENT],
        )
    }

    /// In percent of the peak FLOP/s.
    pub fn compute_share(&self) -> Option<f64> {
        Some(100.0 * self.reading(portable::FLOPS)?.share_of_limit()?)
    }

    /// In percent of the peak bandwidth, or else as the memory controllers' load.
    pub fn memory_share(&self) -> Option<f64> {
        let of_peak = self.reading(portable::MEM_TOTAL).and_then(|it| it.share_of_limit());
        of_peak.map(|share| 100.0 * share).or(self.value(portable::MEM_BUSY))
    }

    fn time_share(&self, shares: &[&str], flags: &[&str]) -> Option<f64> {
        let flags = flags.iter().filter_map(|name| Some(100.0 * self.value(name)?));
        shares.iter().filter_map(|name| self.value(name)).chain(flags).reduce(f64::max)
    }

    /// Every metric on offer, selected or not.
    pub fn offered(&self) -> impl Iterator<Item = &Arc<Metric>> {
        self.catalogues.iter().flat_map(|catalogue| &catalogue.metrics)
    }
}
