//! The text format: each family once, with each of its series once.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::model::display::printable;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Gauge,
    Counter,
    Untyped,
}

#[derive(Clone, Default)]
pub struct Labels(String);

impl Labels {
    /// An empty value is no label, in Prometheus as here.
    pub fn with(&self, name: &str, value: impl ToString) -> Self {
        let value = escaped(&value.to_string()).replace('"', "\\\"");
        match (value.is_empty(), self.0.is_empty()) {
            (true, _) => self.clone(),
            (_, true) => Self(format!("{name}=\"{value}\"")),
            _ => Self(format!("{},{name}=\"{value}\"", self.0)),
        }
    }

    pub fn with_some(&self, name: &str, value: Option<impl ToString>) -> Self {
        value.map_or_else(|| self.clone(), |value| self.with(name, value))
    }
}

#[derive(Default)]
pub struct Page(BTreeMap<String, Family>);

struct Family {
    kind: Type,
    help: String,
    series: BTreeMap<String, f64>,
}

impl Page {
    pub fn add(
        &mut self,
        name: impl Into<String>,
        kind: Type,
        help: &str,
        labels: &Labels,
        value: f64,
    ) {
        let family = self.0.entry(name.into()).or_insert_with(|| Family {
            kind,
            help: escaped(help),
            series: BTreeMap::new(),
        });
        if value.is_finite() {
            family.series.entry(labels.0.clone()).or_insert(value);
        }
    }

    /// A series whose labels are all that it says.
    pub fn state(&mut self, name: &str, help: &str, labels: &Labels) {
        self.add(name, Type::Gauge, help, labels, 1.0);
    }

    pub fn finish(self) -> String {
        let mut text = String::new();
        for (name, Family { kind, help, series }) in self.0 {
            let kind = match kind {
                Type::Gauge => "gauge",
                Type::Counter => "counter",
                Type::Untyped => "untyped",
            };
            let help = if help.trim().is_empty() { &name } else { &help };
            let _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} {kind}");
            for (labels, value) in series {
                let _ = writeln!(text, "{name}{{{labels}}} {value}");
            }
        }
        text
    }
}

fn escaped(text: &str) -> String {
    printable(text).replace('\\', "\\\\")
}
