//! The results of `doctor` and `selftest`.

use serde::Serialize;

use super::{Format, csv, json, text};
use crate::model::Gap;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Pass,
    Warning,
    Fail,
    Skipped,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Warning => "warning",
            Self::Fail => "fail",
            Self::Skipped => "skipped",
        }
    }
}

impl Serialize for Status {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: String,
    pub agent: Option<String>,
    pub status: Status,
    pub detail: String,
    pub fix: Option<String>,
}

impl Check {
    pub fn new(name: &str, status: Status, detail: impl Into<String>) -> Self {
        Self { name: name.into(), agent: None, status, detail: detail.into(), fix: None }
    }

    /// A gap's detail is its cause, and after a semicolon its fix.
    pub fn of_gap(name: &str, status: Status, gap: &Gap) -> Self {
        let detail = gap.detail.as_deref().unwrap_or(gap.kind.name());
        match detail.split_once("; ") {
            Some((cause, fix)) => Self::new(name, status, cause).fixed_by(fix),
            None => Self::new(name, status, detail),
        }
    }

    pub fn on(self, agent: impl ToString) -> Self {
        Self { agent: Some(agent.to_string()), ..self }
    }

    pub fn fixed_by(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }
}

/// With the versions that a bug report needs.
#[derive(Serialize)]
pub struct Checklist {
    schema: u32,
    version: &'static str,
    kernel: String,
    pub passed: bool,
    pub checks: Vec<Check>,
}

impl Checklist {
    /// It has passed if nothing failed and something was checked.
    pub fn new(checks: Vec<Check>) -> Self {
        let has = |status| checks.iter().any(|check| check.status == status);
        Self {
            schema: json::SCHEMA,
            version: env!("CARGO_PKG_VERSION"),
            kernel: rustix::system::uname().release().to_string_lossy().into(),
            passed: has(Status::Pass) && !has(Status::Fail),
            checks,
        }
    }

    pub fn render(&self, format: Format) -> Vec<u8> {
        match format {
            Format::Json => json::line(self),
            Format::Text => {
                let heading = format!("rocount-top {} on Linux {}", self.version, self.kernel);
                let result =
                    format!("result: {}", if self.passed { "passed" } else { "not passed" });
                text::joined(&[vec![heading], self.lines(), vec![result]].concat()).into_bytes()
            }
            Format::Csv => {
                let mut sheet = csv::Sheet::new();
                sheet.row(["check", "agent", "status", "detail", "fix"]);
                for Check { name, agent, status, detail, fix } in &self.checks {
                    let [agent, fix] = [agent, fix].map(|cell| cell.as_deref().unwrap_or_default());
                    sheet.row([name, agent, status.name(), detail, fix]);
                }
                sheet.finish()
            }
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let subject = |check: &Check| {
            format!("{} {}", check.agent.as_deref().unwrap_or_default(), check.name)
                .trim()
                .to_owned()
        };
        let width = self.checks.iter().map(|check| subject(check).len()).max().unwrap_or(0);
        let mut lines = Vec::new();
        for check in &self.checks {
            lines.push(format!(
                "{:7}  {:width$}  {}",
                check.status.name(),
                subject(check),
                check.detail
            ));
            lines
                .extend(check.fix.iter().map(|fix| format!("{:7}  {:width$}  fix: {fix}", "", "")));
        }
        lines
    }
}
