use serde::Serialize;

use super::{AgentFrame, Gap, GapKind};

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

impl Check {
    /// Passes if the total of `metric` lies within `bounds`.
    pub fn of_total(name: &str, totals: &AgentFrame, metric: &str, bounds: [f64; 2]) -> Check {
        let undefined =
            || Err(GapKind::Unsupported.because(format!("{metric} is not defined for this chip")));
        match totals.reading(metric).map_or_else(undefined, |reading| reading.value.clone()) {
            Err(gap) => Self::skipped_or_failed(name, &gap),
            Ok(total) => {
                let [least, most] = bounds.map(f64::round);
                let expected =
                    if least == most { least.to_string() } else { format!("{least} to {most}") };
                let status =
                    if (least..=most).contains(&total) { Status::Pass } else { Status::Fail };
                Check::new(name, status, format!("{metric}: expected {expected}, measured {total}"))
            }
        }
    }

    /// What the machine does not have or allow is skipped. Any other gap is a failure.
    pub fn skipped_or_failed(name: &str, gap: &Gap) -> Check {
        let is_absent =
            matches!(gap.kind, GapKind::Unsupported | GapKind::Denied | GapKind::Asleep);
        Check::of_gap(name, if is_absent { Status::Skipped } else { Status::Fail }, gap)
    }
}
