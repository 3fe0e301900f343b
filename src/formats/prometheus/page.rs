//! Writes Prometheus's text format, which allows each family and each series only once.

use std::collections::BTreeMap;
use std::fmt::Write;

use strum::Display;

use super::names;
use crate::model::Position;
use crate::model::display::printable;

#[derive(Clone, Copy, Display)]
#[strum(serialize_all = "snake_case")]
pub enum Type {
    Gauge,
    Counter,
    Untyped,
}

#[derive(Clone, Default)]
pub struct Labels(String);

impl Labels {
    /// An empty value adds nothing, since Prometheus treats it as no label.
    pub fn with(&self, name: &str, value: impl ToString) -> Self {
        let value = escaped(&value.to_string()).replace('"', "\\\"");
        if value.is_empty() {
            return self.clone();
        }
        let separator = if self.0.is_empty() { "" } else { "," };
        Self(format!("{}{separator}{name}=\"{value}\"", self.0))
    }

    /// The label is `true`, or absent.
    pub fn with_flag(&self, name: &str, is_set: bool) -> Self {
        self.with_some(name, is_set.then_some(true))
    }

    pub fn with_position(&self, at: Position) -> Self {
        at.indices().fold(self.clone(), |labels, (d, index)| labels.with(names::label(d), index))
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
    pub fn add(&mut self, name: &str, kind: Type, help: &str, labels: &Labels, value: f64) {
        let family = self.0.entry(name.into()).or_insert_with(|| Family {
            kind,
            help: escaped(help),
            series: BTreeMap::new(),
        });
        if value.is_finite() {
            family.series.entry(labels.0.clone()).or_insert(value);
        }
    }

    /// Adds a series that is always 1, and carries its information in its labels.
    pub fn add_info(&mut self, name: &str, help: &str, labels: &Labels) {
        self.add(name, Type::Gauge, help, labels, 1.0);
    }

    pub fn finish(self) -> String {
        let mut text = String::new();
        for (name, Family { kind, help, series }) in self.0 {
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
