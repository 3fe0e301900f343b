//! Catalogues.

use std::sync::Arc;

use serde::Serialize;

use super::{Number, SCHEMA, line};
use crate::formats::Listing;
use crate::model::{Metric, Origin, Unit};

pub fn listing(listing: &Listing) -> Vec<u8> {
    let agents = listing.agents.iter().map(|agent| ListedJson {
        id: &agent.id,
        name: &agent.name,
        notes: &agent.notes,
        metrics: agent.metrics.iter().map(|metric| MetricJson::from(&**metric)).collect(),
    });
    line(&ListingJson { schema: SCHEMA, simulated: listing.simulated, agents: agents.collect() })
}

#[derive(Serialize)]
struct ListingJson<'a> {
    schema: u32,
    simulated: bool,
    agents: Vec<ListedJson<'a>>,
}

#[derive(Serialize)]
struct ListedJson<'a> {
    id: &'a str,
    name: &'a str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    notes: &'a [Arc<str>],
    metrics: Vec<MetricJson<'a>>,
}

#[derive(Serialize)]
struct MetricJson<'a> {
    name: &'a str,
    unit: Unit,
    block: &'a str,
    description: &'a str,
    expression: Option<&'a str>,
    instance_count: usize,
    dimensions: Vec<DimensionJson>,
    kind: &'static str,
    default: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    peak: Option<Number>,
}

#[derive(Serialize)]
struct DimensionJson {
    name: &'static str,
    size: usize,
}

impl<'a> From<&'a Metric> for MetricJson<'a> {
    fn from(metric: &'a Metric) -> Self {
        let dimensions = metric.dimensions.iter();
        Self {
            name: &metric.name,
            unit: metric.unit,
            block: &metric.block,
            description: &metric.description,
            expression: metric.expression.as_deref(),
            instance_count: metric.instance_count(),
            dimensions: dimensions
                .map(|&(d, size)| DimensionJson { name: d.name(), size })
                .collect(),
            kind: match metric.origin {
                Origin::Sensor => "sensor",
                Origin::Counter(_) => "counter",
                Origin::Derived { .. } => "derived",
            },
            default: metric.default,
            peak: metric.peak.map(Number),
        }
    }
}
