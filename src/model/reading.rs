use std::sync::Arc;

use super::{Gap, Instance, Metric};

/// One metric in one frame: a measured value, or the reason that there is none.
#[derive(Debug, Clone, PartialEq)]
pub struct Reading {
    pub metric: Arc<Metric>,
    pub value: Result<f64, Gap>,
    /// For a counter, the share of the window in which it really counted.
    pub coverage: Option<f64>,
    /// The ceiling that the value is judged against: a capacity, a cap or a peak.
    pub limit: Option<f64>,
    /// The standard deviation, where the value is the mean of several runs.
    pub spread: Option<f64>,
    pub instances: Vec<Instance>,
}

impl Reading {
    pub fn new(metric: &Arc<Metric>, value: Result<f64, Gap>) -> Self {
        let limit = metric.peak;
        Self {
            metric: metric.clone(),
            value,
            coverage: None,
            spread: None,
            limit,
            instances: Vec::new(),
        }
    }

    pub fn share_of_limit(&self) -> Option<f64> {
        Some(self.measured()? / self.limit?)
    }

    pub fn measured(&self) -> Option<f64> {
        self.value.as_ref().ok().copied()
    }
}
