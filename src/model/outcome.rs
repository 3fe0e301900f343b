use std::sync::Arc;

use super::{AgentId, Check, Gap, Status};

/// The result of one expectation on one agent.
pub struct Outcome {
    pub expectation: String,
    /// Set where there are several.
    pub host: Option<Arc<str>>,
    pub agent: Option<AgentId>,
    pub measured: Result<f64, Gap>,
    pub expected: Result<f64, Gap>,
    pub passed: bool,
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
        let shown = |side: &Result<f64, Gap>| {
            side.as_ref()
                .map_or("nothing".into(), |value| ((value * 1e6).round() / 1e6).to_string())
        };
        let cause = self.gap().map(|gap| format!(" ({gap})")).unwrap_or_default();
        let detail = format!(
            "expected {}, measured {}{cause}",
            shown(&self.expected),
            shown(&self.measured)
        );
        let status = if self.passed { Status::Pass } else { Status::Fail };
        Check { agent: self.subject(), ..Check::new(&self.expectation, status, detail) }
    }
}
