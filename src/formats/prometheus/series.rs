use std::collections::BTreeMap;

use serde::Deserialize;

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

    pub fn name(&self) -> &str {
        self.label("__name__").unwrap_or_default()
    }

    /// Each time in seconds, with its value.
    pub fn points(&self) -> impl Iterator<Item = (f64, f64)> {
        let points = self.value.iter().chain(&self.values);
        points.filter_map(|(time, value)| {
            Some((*time, value.parse().ok().filter(|value: &f64| value.is_finite())?))
        })
    }
}
