use std::sync::Arc;

use super::display::quantity;
use super::{AgentId, Check, Gap, Status, Unit};

/// The result of one expectation on one agent.
pub struct Outcome {
    pub expectation: String,
    /// Set where there are several.
    pub host: Option<Arc<str>>,
    pub agent: Option<AgentId>,
    pub measured: Result<f64, Gap>,
    pub expected: Result<f64, Gap>,
    pub passed: bool,
    pub terms: Terms,
}

/// How a condition was written, and so how its outcome is worded.
#[derive(Debug, Clone, Copy)]
pub enum Terms {
    Numbers,
    Unit(Unit),
    /// It asks only whether there is a finding.
    Finding,
    /// It asks for a change against a base, which counts as 0% because it is not real.
    NoChange,
}

impl Outcome {
    pub fn gap(&self) -> Option<&Gap> {
        self.measured.as_ref().err().or(self.expected.as_ref().err())
    }

    /// `gpu0`, or `node7:gpu0`. `None` if it is about the whole job.
    pub fn subject(&self) -> Option<String> {
        let host = self.host.as_ref().map(|host| format!("{host}:")).unwrap_or_default();
        self.agent.map(|agent| format!("{host}{agent}"))
    }

    pub fn check(&self) -> Check {
        let shown = |side: &Result<f64, Gap>| match (side, self.terms) {
            (Err(_), _) => "nothing".into(),
            (Ok(value), Terms::Unit(unit)) => quantity(*value, unit),
            (Ok(value), _) => ((value * 1e6).round() / 1e6).to_string(),
        };
        let figures = match (self.terms, &self.measured) {
            (Terms::Finding, Ok(0.0)) => "not found".into(),
            (Terms::Finding, Ok(_)) => "found".into(),
            (Terms::Finding, Err(_)) => "not judged".into(),
            (Terms::NoChange, _) => "no real change".into(),
            _ => format!("expected {}, measured {}", shown(&self.expected), shown(&self.measured)),
        };
        let detail = figures + &self.gap().map(|gap| format!(" ({gap})")).unwrap_or_default();
        let status = if self.passed { Status::Pass } else { Status::Fail };
        Check { agent: self.subject(), ..Check::new(&self.expectation, status, detail) }
    }
}
