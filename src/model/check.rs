//! The result of one check by `doctor`, `selftest` or an expectation.

use serde::Serialize;
use strum::IntoStaticStr;

use super::{AgentFrame, Gap, GapKind};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Pass,
    Warning,
    Fail,
    Skipped,
}

impl Status {
    pub fn name(self) -> &'static str {
        self.into()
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

    pub fn of_gap(name: &str, status: Status, gap: &Gap) -> Self {
        let cause = gap.cause.as_deref().unwrap_or(gap.kind.name());
        Self { fix: gap.fix.as_deref().map(String::from), ..Self::new(name, status, cause) }
    }

    /// Skipped if the machine lacks or forbids what it needs. Any other gap is a failure.
    pub fn skipped_or_failed(name: &str, gap: &Gap) -> Self {
        let status = match gap.kind {
            GapKind::Unsupported | GapKind::Denied | GapKind::Asleep => Status::Skipped,
            _ => Status::Fail,
        };
        Self::of_gap(name, status, gap)
    }

    /// Passes if the total of `metric` lies within `bounds`.
    pub fn of_total(name: &str, totals: &AgentFrame, metric: &str, bounds: [f64; 2]) -> Self {
        let Some(reading) = totals.reading(metric) else {
            return Self::new(
                name,
                Status::Skipped,
                format!("{metric} is not defined for this chip"),
            );
        };
        let total = match &reading.value {
            Ok(total) => total,
            Err(gap) => return Self::skipped_or_failed(name, gap),
        };
        let [min, max] = bounds.map(f64::round);
        let expected = if min == max { min.to_string() } else { format!("{min} to {max}") };
        let status = if (min..=max).contains(total) { Status::Pass } else { Status::Fail };
        Self::new(name, status, format!("{metric}: expected {expected}, measured {total}"))
    }

    pub fn on(self, agent: impl ToString) -> Self {
        Self { agent: Some(agent.to_string()), ..self }
    }

    pub fn with_fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }
}
