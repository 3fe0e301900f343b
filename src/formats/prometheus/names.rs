//! The names of our metrics in Prometheus. The fleet view reads them back by the same rules.

use strum::{Display, EnumString};

use crate::model::{Dimension, Metric, Unit};

pub const PREFIX: &str = "rocount_";
pub const FRAME_TIME: &str = "rocount_frame_timestamp_seconds";
pub const METRIC_INFO: &str = "rocount_metric_info";
pub const AGENT_INFO: &str = "rocount_agent_info";
pub const AGENT_STATE: &str = "rocount_agent_state";
pub const PROCESS_INFO: &str = "rocount_process_info";
pub const PROCESS_LIST_GAP: &str = "rocount_process_list_gap";
pub const POD_INFO: &str = "rocount_pod_info";
pub const PEER_INFO: &str = "rocount_peer_info";
pub const VERDICT: &str = "rocount_verdict";
pub const FINDING: &str = "rocount_finding";
pub const FINDING_LOST: &str = "rocount_finding_lost_ratio";
pub const ODD_ONE_OUT: &str = "rocount_odd_one_out";

/// The `kind` label of [`METRIC_INFO`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display, EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum MetricKind {
    Sensor,
    Counter,
    Process,
}

/// Each part of a reading has a family of its own in Prometheus.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Value,
    Limit,
    Coverage,
    /// Kept apart from `Value`, so that a sum over either family counts everything once.
    Instances,
    OfProcess,
}

pub fn family(metric: &Metric, part: Part) -> String {
    let words = metric.name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|w| !w.is_empty());
    let stem = Vec::from_iter(words).join("_").to_lowercase();
    let unit = match metric.unit {
        Unit::Count => String::new(),
        Unit::Percent => "_ratio".into(),
        unit => format!("_{}", unit.name()),
    };
    let total = if metric.is_cumulative { "_total" } else { "" };
    match part {
        Part::Value => format!("{PREFIX}{stem}{unit}{total}"),
        Part::Limit => format!("{PREFIX}{stem}_limit{unit}"),
        Part::Coverage => format!("{PREFIX}{stem}_coverage_ratio"),
        Part::Instances => format!("{PREFIX}{stem}_instance{unit}{total}"),
        // Prometheus keeps the ending `_count` for histograms.
        Part::OfProcess => {
            format!("{PREFIX}process_{}{unit}{total}", stem.trim_end_matches("_count"))
        }
    }
}

/// How many of our units make one of Prometheus's.
pub fn scale(unit: Unit) -> f64 {
    if unit == Unit::Percent { 100.0 } else { 1.0 }
}

/// The label for a dimension. Prometheus reserves `instance` for the scraped target.
pub fn label(dimension: Dimension) -> &'static str {
    if dimension == Dimension::Instance { "index" } else { dimension.name() }
}
