//! Comparisons that the totals of a run must satisfy.

use std::path::Path;

use crate::model::formula::{Comparison, parse};
use crate::model::{AgentFrame, AgentId, Check, Frame, Gap, GapKind, Status};
use crate::os::text_file::read_file;

const LARGEST_FILE: u64 = 256 << 10;
#[derive(Debug, Default)]
pub struct Expectations {
    list: Vec<Comparison>,
    /// Metrics that are only to be reported.
    pub reported: Vec<String>,
}

/// One expectation on one agent.
pub struct Outcome {
    pub expectation: String,
    pub agent: Option<AgentId>,
    pub measured: Result<f64, Gap>,
    pub expected: Result<f64, Gap>,
    pub passed: bool,
}

impl Expectations {
    pub fn add(&mut self, text: &str) -> Result<(), String> {
        let text = text.trim();
        if parse(text).is_ok_and(|expression| expression.names() == [text]) {
            self.reported.push(text.into());
        } else {
            self.list.push(Comparison::parse(text)?);
        }
        Ok(())
    }

    pub fn add_file(&mut self, path: &Path) -> Result<(), String> {
        let (text, before) =
            (read_file(path, LARGEST_FILE)?, self.list.len() + self.reported.len());
        for (line, number) in text.lines().zip(1..) {
            let line = line.split('#').next().unwrap_or_default().trim();
            if !line.is_empty() {
                self.add(line)
                    .map_err(|cause| format!("{}, line {number}: {cause}", path.display()))?;
            }
        }
        // Otherwise a truncated file would pass every check.
        let is_empty = self.list.len() + self.reported.len() == before;
        if is_empty { Err(format!("{} holds no expectations", path.display())) } else { Ok(()) }
    }

    /// Each side as a metric of its own, by name and expression. Those are then measured like any.
    pub fn sides(&self) -> Vec<(String, String)> {
        let sides = self
            .list
            .iter()
            .enumerate()
            .flat_map(|(nth, one)| side_names(nth).into_iter().zip(one.sides.clone()));
        sides.collect()
    }

    /// Judges each on every agent that has its metrics, and takes the sides out of `frame`.
    pub fn judge(&self, frame: &mut Frame) -> Vec<Outcome> {
        let mut outcomes = Vec::new();
        for (nth, expectation) in self.list.iter().enumerate() {
            let names = side_names(nth);
            let on = |agent: &AgentFrame| {
                expectation.applies_to(&agent.agent).then_some(())?;
                let [measured, expected] = [agent.reading(&names[0])?, agent.reading(&names[1])?];
                Some(outcome(
                    expectation,
                    Some(agent.id()),
                    measured.value.clone(),
                    expected.value.clone(),
                ))
            };
            let before = outcomes.len();
            outcomes.extend(frame.agents.iter().filter_map(on));
            if outcomes.len() == before {
                let nowhere = Err(GapKind::Unsupported.because("no such agent has these metrics"));
                outcomes.push(outcome(expectation, None, nowhere.clone(), nowhere));
            }
            frame
                .agents
                .iter_mut()
                .for_each(|agent| agent.readings.retain(|r| !names.contains(&r.metric.name)));
        }
        outcomes
    }
}

fn side_names(nth: usize) -> [String; 2] {
    ["left", "right"].map(|side| format!("expectation{}.{side}", nth + 1))
}

fn outcome(
    expectation: &Comparison,
    agent: Option<AgentId>,
    measured: Result<f64, Gap>,
    expected: Result<f64, Gap>,
) -> Outcome {
    let passed = matches!((&measured, &expected), (&Ok(measured), &Ok(expected)) if expectation.holds(measured, expected));
    Outcome { expectation: expectation.text.clone(), agent, measured, expected, passed }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_never_passes() {
        for text in ["A != 1", "A < 1", "A >= 0 +- 100"] {
            assert!(
                !outcome(
                    &Comparison::parse(text).unwrap(),
                    None,
                    Err(GapKind::Stale.into()),
                    Ok(1.0)
                )
                .passed
            );
        }
    }
}
