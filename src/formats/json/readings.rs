//! Readings and their instances as JSON.

use std::borrow::Cow;

use serde::{Serialize, Serializer};

use super::Number;
use crate::model::{Instance, Position, Reading, Unit};

/// A map from each metric's name to its reading.
pub struct Readings<'a>(pub &'a [Reading]);

impl Serialize for Readings<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|r| (&r.metric.name, reading(r))))
    }
}

#[derive(Serialize)]
struct ReadingJson<'a> {
    value: Option<Number>,
    unit: Unit,
    #[serde(skip_serializing_if = "Option::is_none")]
    gap: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    coverage: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    assumes: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    limit: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stddev: Option<Number>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    instances: Vec<InstanceJson>,
}

pub fn reading(reading: &Reading) -> impl Serialize {
    let gap = reading.value.as_ref().err();
    ReadingJson {
        value: reading.measured().map(Number),
        unit: reading.metric.unit,
        gap: gap.map(|gap| gap.kind.name()),
        detail: gap.and_then(|gap| gap.detail()),
        coverage: reading.coverage.map(Number),
        assumes: reading.assumes(),
        limit: reading.limit.map(Number),
        stddev: reading.stddev.map(Number),
        instances: reading.instances.iter().map(instance).collect(),
    }
}

#[derive(Serialize)]
struct InstanceJson {
    #[serde(serialize_with = "indices")]
    at: Position,
    value: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gap: Option<&'static str>,
}

fn instance(&Instance { at, value }: &Instance) -> InstanceJson {
    InstanceJson { at, value: value.ok().map(Number), gap: value.err().map(|kind| kind.name()) }
}

fn indices<S: Serializer>(at: &Position, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(at.indices().map(|(dimension, index)| (dimension.name(), index)))
}
