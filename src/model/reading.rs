use std::sync::Arc;

use super::{Dimension, Gap, Instance, Metric, Position};

/// One metric in one frame: a measured value, or the reason that there is none.
#[derive(Debug, Clone, PartialEq)]
pub struct Reading {
    pub metric: Arc<Metric>,
    pub value: Result<f64, Gap>,
    /// The share of the window in which a counter really counted, or that a sensor's sample
    /// stands for if sampling stalled.
    pub coverage: Option<f64>,
    /// A sensor's value stands for its whole window, however long, since the hardware integrated
    /// it. Other sensors are samples of about one moment.
    pub is_window_mean: bool,
    /// The ceiling that the value is judged against: a capacity, a cap or a peak.
    pub limit: Option<f64>,
    /// The standard deviation, where the value is the mean of several runs.
    pub stddev: Option<f64>,
    pub instances: Vec<Instance>,
}

impl Reading {
    pub fn new(metric: &Arc<Metric>, value: Result<f64, Gap>) -> Self {
        let limit = metric.peak;
        Self {
            metric: metric.clone(),
            value,
            coverage: None,
            is_window_mean: false,
            stddev: None,
            limit,
            instances: Vec::new(),
        }
    }

    pub fn share_of_limit(&self) -> Option<f64> {
        Some(self.measured()? / self.limit?)
    }

    /// How much of its window the value may be summed over. A counter's is scaled to all of it.
    pub fn share_of_window(&self) -> f64 {
        self.coverage.filter(|_| self.metric.is_sensor()).unwrap_or(1.0)
    }

    /// The values of its instances, unless it is a hardware counter, which has thousands.
    pub fn coarse_instances(&self) -> impl Iterator<Item = (Position, f64)> {
        let is_coarse =
            |one: &&Instance| self.metric.is_sensor() || one.at.index(Dimension::Link).is_some();
        self.instances.iter().filter(is_coarse).filter_map(|one| Some((one.at, one.value.ok()?)))
    }

    /// What the value assumes, if there is one and it is an estimate.
    pub fn assumes(&self) -> Option<&str> {
        self.metric.assumes.as_deref().filter(|_| self.value.is_ok())
    }

    pub fn measured(&self) -> Option<f64> {
        self.value.as_ref().ok().copied()
    }
}
