//! The result of `stat`.

use std::borrow::Cow;

use serde::Serialize;

use super::json::{self, FrameJson, Number};
use super::report::gpu_table;
use super::{Checklist, Format, csv, text};
use crate::model::{AgentId, Frame, Gap, Outcome};

pub struct StatResult {
    /// Stands for the whole run.
    pub frame: Frame,
    pub outcomes: Vec<Outcome>,
    pub runs: usize,
    pub exit_status: u8,
}

impl StatResult {
    pub fn checklist(&self) -> Checklist {
        Checklist::new(self.outcomes.iter().map(Outcome::check).collect())
    }

    /// CSV has no place for the outcomes.
    pub fn render(&self, format: Format) -> Vec<u8> {
        let frame = &self.frame;
        match format {
            Format::Junit => self
                .checklist()
                .render(if frame.simulated { "stat (SIMULATED)" } else { "stat" }, format),
            Format::Json => json::line(&StatJson {
                frame: frame.into(),
                runs: self.runs,
                exit_status: self.exit_status,
                expectations: self.outcomes.iter().map(OutcomeJson::from).collect(),
            }),
            Format::Csv => csv::frame(frame, true),
            _ => {
                let mut elapsed = format!("{:.6} s elapsed", frame.window.as_secs_f64());
                if self.runs > 1 {
                    elapsed += &format!(", the mean of {} runs", self.runs);
                }
                let ending = [vec![String::new(), elapsed], self.checklist().lines()].concat();
                [summary(frame), text::frame(frame, true), text::joined(&ending)]
                    .concat()
                    .into_bytes()
            }
        }
    }
}

/// A line for each GPU, since the totals of several fill many screens.
fn summary(frame: &Frame) -> String {
    let gpus = Vec::from_iter(frame.agents.iter().filter(|agent| agent.id() != AgentId::Cpu));
    if gpus.len() < 2 {
        return String::new();
    }
    let table = gpu_table(gpus.into_iter().map(|gpu| (gpu.id().to_string(), gpu)));
    text::joined(&table.lines()) + "\n"
}

#[derive(Serialize)]
struct StatJson<'a> {
    #[serde(flatten)]
    frame: FrameJson<'a>,
    runs: usize,
    exit_status: u8,
    expectations: Vec<OutcomeJson<'a>>,
}

#[derive(Serialize)]
pub(super) struct OutcomeJson<'a> {
    expectation: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<&'a str>,
    agent: Option<String>,
    expected: Option<Number>,
    measured: Option<Number>,
    passed: bool,
    gap: Option<&'static str>,
    detail: Option<Cow<'a, str>>,
}

impl<'a> From<&'a Outcome> for OutcomeJson<'a> {
    fn from(outcome: &'a Outcome) -> Self {
        Self {
            expectation: &outcome.expectation,
            host: outcome.host.as_deref().filter(|_| outcome.agent.is_some()),
            agent: outcome.agent.map(|agent| agent.to_string()),
            expected: outcome.expected.clone().ok().map(Number),
            measured: outcome.measured.clone().ok().map(Number),
            passed: outcome.passed,
            gap: outcome.gap().map(|gap| gap.kind.name()),
            detail: outcome.gap().and_then(Gap::detail),
        }
    }
}
