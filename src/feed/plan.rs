//! What to sample, with flags and files resolved.

use std::sync::Arc;
use std::time::Duration;

use crate::analysis::{AlertSource, Alerts, Analyzer, Thresholds};
use crate::devices::Backends;
use crate::model::formula::{Defines, check_names, unknown_names};
use crate::model::{Catalogue, InputError, Pattern, Selection};
use crate::os::stderr::warn;

#[derive(Clone, Default)]
pub struct Plan {
    pub backends: Backends,
    /// Ids, PCI addresses or UUIDs. Empty means all.
    pub agents: Vec<String>,
    pub interval: Duration,
    pub selection: Selection,
    /// Names that the user typed, each of which must match some metric.
    pub required: Vec<Pattern>,
    /// Names from a file that may be meant for several chips. One of them must match.
    pub optional: Vec<Pattern>,
    pub defines: Defines,
    pub alerts: Alerts,
    pub thresholds: Thresholds,
    /// Prometheus is asked for no more than the fleet view shows.
    pub wants_only_headlines: bool,
}

impl Plan {
    pub fn analyzer(&self) -> Analyzer {
        Analyzer::new(self.thresholds.clone(), self.alerts.clone())
    }

    /// Whether there is any name to check.
    pub fn has_names(&self) -> bool {
        !self.required.is_empty() || !self.optional.is_empty()
    }

    /// Checks the names against agents that are given as their catalogues, and warns of optional
    /// ones that are left out.
    pub fn check_names(&self, agents: &[Vec<Arc<Catalogue>>]) -> Result<(), InputError> {
        check_names(agents, &self.required, &self.defines)?;
        let unknown = unknown_names(agents, &self.optional, &self.defines);
        if unknown.len() == self.optional.len() {
            return check_names(agents, &self.optional, &self.defines);
        }
        if !unknown.is_empty() {
            warn(&format!("left out, since no agent has them: {}", unknown.join(", ")));
        }
        Ok(())
    }

    /// For another host. Only it knows which inputs are counters, and the picker must keep those.
    pub fn select_alert_inputs(&mut self) {
        let inputs = self.alerts.inputs(AlertSource::Flag);
        self.selection =
            self.selection.extended_by(inputs.iter().map(|name| Pattern::new(name)).collect());
    }
}
