use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::{Agent, AgentId, Catalogue, Kind, Metric, Oddity, Reading, State, Verdict};

/// Everything measured at one tick. Screens and exports see nothing else.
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
    pub own_cpu: Option<f64>,
    /// Counters were stopped after it.
    pub is_last: bool,
    pub agents: Vec<AgentFrame>,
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
            own_cpu: None,
            is_last: false,
            agents,
        }
    }

    pub fn agent(&self, id: AgentId) -> Option<&AgentFrame> {
        self.agents.iter().find(|agent| agent.id() == id)
    }

    /// The cost of counters that are running, if it is one that the user should know of.
    pub fn caution(&self) -> Option<&'static str> {
        self.agents.iter().find_map(|agent| {
            let counted =
                || agent.readings.iter().filter(|r| r.value.is_ok() && !r.metric.is_sensor());
            agent.catalogues.iter().find_map(|c| c.caution.filter(|_| c.is_read_in(counted())))
        })
    }

    pub fn gpus(&self) -> impl Iterator<Item = &AgentFrame> {
        self.agents.iter().filter(|agent| agent.id().kind() == Kind::Gpu)
    }
}

#[derive(Debug, Clone)]
pub struct AgentFrame {
    pub agent: Arc<Agent>,
    pub state: State,
    pub readings: Vec<Reading>,
    /// What the user should know that belongs to no single metric.
    pub notes: Vec<Arc<str>>,
    /// One for each source.
    pub catalogues: Vec<Arc<Catalogue>>,
    /// The most passes that any of its sources rotates.
    pub passes: usize,
    pub verdict: Option<Verdict>,
    pub oddity: Option<Oddity>,
    pub processes: Vec<Process>,
}

#[derive(Debug, Clone)]
pub struct Process {
    pub pid: u32,
    /// `None` where the pid may be of another namespace.
    pub name: Option<String>,
    pub readings: Vec<Reading>,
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
            oddity: None,
            processes: Vec::new(),
        }
    }

    pub fn id(&self) -> AgentId {
        self.agent.id
    }

    pub fn reading(&self, name: &str) -> Option<&Reading> {
        self.readings.iter().find(|reading| reading.metric.name == name)
    }

    pub fn value(&self, name: &str) -> Option<f64> {
        self.reading(name)?.measured()
    }

    /// Every metric on offer, selected or not.
    pub fn offered(&self) -> impl Iterator<Item = &Arc<Metric>> {
        self.catalogues.iter().flat_map(|catalogue| &catalogue.metrics)
    }
}
