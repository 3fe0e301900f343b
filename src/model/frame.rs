use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::{Agent, AgentId, Catalogue, Kind, Metric, Reading, State};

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
    pub agents: Vec<AgentFrame>,
}

impl Frame {
    pub fn agent(&self, id: AgentId) -> Option<&AgentFrame> {
        self.agents.iter().find(|agent| agent.id() == id)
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
}

impl AgentFrame {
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
