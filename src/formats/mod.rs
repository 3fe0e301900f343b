//! The output formats, and the readers of those that we also read back.

mod checklist;
pub mod compact;
pub mod csv;
pub mod eval;
pub mod folded;
pub mod jobs;
pub mod json;
mod junit;
pub mod prometheus;
pub mod recording;
pub mod report;
pub mod stat;
mod table;
pub mod text;
pub mod trace;
pub mod why;
pub mod wide_csv;

use std::sync::Arc;

use serde::Serialize;
use strum::{EnumMessage, IntoStaticStr, VariantArray};

pub use self::checklist::Checklist;
use self::junit::junit;
use crate::model::Metric;

#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Format {
    Json,
    Csv,
    Text,
    /// Prometheus's text format
    Prometheus,
    /// A trace of counter tracks, for ui.perfetto.dev
    #[strum(to_string = "perfetto", serialize = "trace")]
    Perfetto,
    /// JUnit XML, for stat, report, selftest and doctor
    Junit,
    /// One line for each GPU, for scripts and status bars
    Compact,
    /// A row for each agent, and a column for each metric
    #[strum(to_string = "wide-csv", serialize = "wide_csv", serialize = "wide")]
    WideCsv,
    /// Python stacks, for flame graph tools
    Folded,
    /// For report: to paste into a pull request
    #[strum(to_string = "markdown", serialize = "md")]
    Markdown,
    /// For report: one page that works offline
    Html,
}

/// What `list` prints: the metrics that each agent can measure.
#[derive(Serialize)]
pub struct Listing {
    pub simulated: bool,
    pub agents: Vec<ListedAgent>,
}

#[derive(Serialize)]
pub struct ListedAgent {
    pub id: String,
    pub name: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<Arc<str>>,
    #[serde(serialize_with = "json::metrics")]
    pub metrics: Vec<Arc<Metric>>,
}
