//! What to sample, with flags and files resolved.

use std::time::Duration;

use crate::analysis::{AlertSource, Alerts, Analyzer, Thresholds};
use crate::devices::Backends;
use crate::model::formula::Defines;
use crate::model::{Pattern, Selection};

#[derive(Clone, Default)]
pub struct Plan {
    pub backends: Backends,
    /// Ids, PCI addresses or UUIDs. Empty means all.
    pub agents: Vec<String>,
    pub interval: Duration,
    pub selection: Selection,
    /// Names that the user typed, each of which must match some metric.
    pub required: Vec<Pattern>,
    pub defines: Defines,
    pub alerts: Alerts,
    pub thresholds: Thresholds,
}

impl Plan {
    pub fn analyzer(&self) -> Analyzer {
        Analyzer::new(self.thresholds.clone(), self.alerts.clone())
    }

    /// For another host. Only it knows which inputs are counters, and the picker must keep those.
    pub fn select_alert_inputs(&mut self) {
        let inputs = self.alerts.inputs(AlertSource::Flag);
        self.selection =
            self.selection.extended_by(inputs.iter().map(|name| Pattern::new(name)).collect());
    }
}
