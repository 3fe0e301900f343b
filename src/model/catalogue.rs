use std::sync::Arc;

use super::{AgentId, Metric, Selection};

/// A place in `Catalogue::metrics`.
pub type MetricIndex = usize;

/// All that one source can measure on one agent.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Catalogue {
    pub metrics: Vec<Arc<Metric>>,
    pub pools: Vec<Pool>,
    /// Set where the metrics depend on the architecture.
    pub arch: Option<String>,
}

/// Hardware slots that a group of counters competes for.
#[derive(Debug, Clone, PartialEq)]
pub struct Pool {
    pub name: String,
    pub slots: usize,
}

impl Catalogue {
    pub fn of_sensors(metrics: impl IntoIterator<Item = Metric>) -> Arc<Self> {
        Arc::new(Self { metrics: metrics.into_iter().map(Arc::new).collect(), ..Self::default() })
    }

    pub fn selected(&self, agent: AgentId, selection: &Selection) -> Vec<MetricIndex> {
        let is_wanted =
            |&at: &usize| selection.includes(agent, self.arch.as_deref(), &self.metrics[at]);
        (0..self.metrics.len()).filter(is_wanted).collect()
    }
}
