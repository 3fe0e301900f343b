//! The metrics that a source can measure, and the hardware slots that they need.

use std::borrow::Cow;
use std::sync::Arc;

use super::{AgentId, Metric, Reading, Selection};

/// An index into `Catalogue::metrics`.
pub type MetricIndex = usize;

/// All that one source can measure on one agent.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Catalogue {
    pub metrics: Vec<Arc<Metric>>,
    pub pools: Vec<SlotPool>,
    /// Set where the metrics depend on the architecture.
    pub arch: Option<String>,
    /// Values that expressions may name, such as `CU_NUM`.
    pub constants: Vec<(String, f64)>,
    /// What running these counters may cost the job.
    pub cost_note: Option<Cow<'static, str>>,
    /// Only the vendor's library knows which counters fit one pass, so `pools` states no limit.
    pub has_hidden_limits: bool,
    /// It holds the metrics from `--define` and the config, rather than a source's.
    pub is_user_defined: bool,
}

/// Hardware slots that a group of counters competes for.
#[derive(Debug, Clone, PartialEq)]
pub struct SlotPool {
    pub name: String,
    pub slots: usize,
}

/// The selected part of one catalogue.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Choice {
    pub metrics: Vec<MetricIndex>,
    /// Sets of metrics that must count over the same time, since a user-defined ratio divides them.
    pub couplings: Vec<Vec<MetricIndex>>,
}

impl Catalogue {
    pub fn of_sensors(metrics: impl IntoIterator<Item = Metric>) -> Arc<Self> {
        Arc::new(Self { metrics: metrics.into_iter().map(Arc::new).collect(), ..Self::default() })
    }

    /// Whether any of `readings` is of one of its metrics.
    pub fn is_read_in<'r>(&self, readings: impl IntoIterator<Item = &'r Reading>) -> bool {
        let mut names = readings.into_iter().map(|reading| &reading.metric.name);
        names.any(|name| self.metrics.iter().any(|metric| metric.name == *name))
    }

    pub fn choice(&self, agent: AgentId, selection: &Selection) -> Choice {
        let arch = self.arch.as_deref();
        let is_wanted = |&at: &usize| selection.includes(agent, arch, &self.metrics[at]);
        let metrics: Vec<_> = (0..self.metrics.len()).filter(is_wanted).collect();
        let coupled = selection.active_dependencies(agent, arch).filter(|d| d.is_coupled);
        let couplings = coupled.map(|dependency| {
            let is_input = |&at: &usize| dependency.inputs.contains(&self.metrics[at].name);
            metrics.iter().copied().filter(is_input).collect()
        });
        Choice { couplings: couplings.collect(), metrics }
    }
}
