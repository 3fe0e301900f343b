//! The results of `doctor` and `selftest`.

use serde::Serialize;

use super::{Format, csv, json, junit, text};
use crate::model::{Check, Status};

/// The checks, and the versions that a bug report needs.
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

    /// `suite` names the checks in JUnit.
    pub fn render(&self, suite: &str, format: Format) -> Vec<u8> {
        match format {
            Format::Json => json::line(self),
            Format::Junit => junit(suite, &self.checks),
            Format::Csv => {
                let mut sheet = csv::Sheet::new();
                sheet.row(["check", "agent", "status", "detail", "fix"]);
                for Check { name, agent, status, detail, fix } in &self.checks {
                    let [agent, fix] = [agent, fix].map(|cell| cell.as_deref().unwrap_or_default());
                    sheet.row([name, agent, status.name(), detail, fix]);
                }
                sheet.finish()
            }
            _ => {
                let heading = format!("rocount-top {} on Linux {}", self.version, self.kernel);
                let result = if self.passed { "result: passed" } else { "result: not passed" };
                text::joined(&[vec![heading], self.lines(), vec![result.into()]].concat()).into()
            }
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let subject = |check: &Check| match &check.agent {
            Some(agent) => format!("{agent} {}", check.name),
            None => check.name.clone(),
        };
        let width = self.checks.iter().map(|check| subject(check).len()).max().unwrap_or(0);
        let mut lines = Vec::new();
        for check in &self.checks {
            let status = check.status.name();
            lines.push(format!("{status:7}  {:width$}  {}", subject(check), check.detail));
            if let Some(fix) = &check.fix {
                lines.push(format!("{:7}  {:width$}  fix: {fix}", "", ""));
            }
        }
        lines
    }
}
