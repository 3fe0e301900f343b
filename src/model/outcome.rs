use super::{AgentId, Check, Gap, Status};

/// The result of one expectation on one agent.
pub struct Outcome {
    pub expectation: String,
    pub agent: Option<AgentId>,
    pub measured: Result<f64, Gap>,
    pub expected: Result<f64, Gap>,
    pub passed: bool,
}

impl Outcome {
    pub fn gap(&self) -> Option<&Gap> {
        self.measured.as_ref().err().or(self.expected.as_ref().err())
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
        Check {
            agent: self.agent.map(|agent| agent.to_string()),
            ..Check::new(&self.expectation, status, detail)
        }
    }
}
