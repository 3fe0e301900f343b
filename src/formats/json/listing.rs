//! The output of `list` as JSON.

use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::{Number, SCHEMA, line};
use crate::formats::Listing;
use crate::model::{Dimension, Metric, Origin, Unit};

pub fn listing(listing: &Listing) -> Vec<u8> {
    line(&ListingJson { schema: SCHEMA, listing })
}

pub fn metrics<S: Serializer>(metrics: &[Arc<Metric>], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(metrics.iter().map(|each| metric(each)))
}

#[derive(Serialize)]
struct ListingJson<'a> {
    schema: u32,
    #[serde(flatten)]
    listing: &'a Listing,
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

fn metric(metric: &Metric) -> MetricJson<'_> {
    let dimension = |&(d, size): &(Dimension, _)| DimensionJson { name: d.name(), size };
    MetricJson {
        name: &metric.name,
        unit: metric.unit,
        block: &metric.block,
        description: &metric.description,
        expression: metric.expression.as_deref(),
        instance_count: metric.instance_count(),
        dimensions: metric.dimensions.iter().map(dimension).collect(),
        kind: match metric.origin {
            Origin::Sensor => "sensor",
            Origin::Counter(_) => "counter",
            Origin::Derived { .. } => "derived",
        },
        default: metric.default,
        peak: metric.peak.map(Number),
    }
}
