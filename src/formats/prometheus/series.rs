//! One series in an answer of Prometheus's query API.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::Deserialize;

use crate::model::display::printable;

#[derive(Deserialize)]
pub struct Series {
    #[serde(rename = "metric")]
    labels: BTreeMap<String, String>,
    value: Option<(f64, String)>,
    #[serde(default)]
    values: Vec<(f64, String)>,
}

impl Series {
    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.get(name).map(String::as_str)
    }

    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.labels.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The value in an answer to an instant query.
    pub fn value(&self) -> Option<f64> {
        self.points().next().map(|(_, value)| value)
    }

    /// A label that is safe to show.
    pub fn text(&self, name: &str) -> Option<String> {
        self.label(name).map(|text| printable(text).into())
    }

    pub fn parsed<T: FromStr>(&self, name: &str) -> Option<T> {
        self.label(name)?.parse().ok()
    }

    pub fn name(&self) -> &str {
        self.label("__name__").unwrap_or_default()
    }

    /// Each time in seconds, with its value. Values that are not finite are left out.
    pub fn points(&self) -> impl Iterator<Item = (f64, f64)> {
        let points = self.value.iter().chain(&self.values);
        let parsed = points.filter_map(|(time, value)| Some((*time, value.parse::<f64>().ok()?)));
        parsed.filter(|(_, value)| value.is_finite())
    }
}
