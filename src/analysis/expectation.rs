//! Comparisons that the totals of a run must satisfy.

use std::fmt::Display;

use crate::model::formula::{Comparison, Defines, parse};
use crate::model::{AgentId, Frame, Gap, GapKind, InputContext, InputError, Outcome};

#[derive(Debug, Default)]
pub struct Expectations {
    list: Vec<Comparison>,
    /// For each, the names of its sides among the metrics.
    sides: Vec<[String; 2]>,
    /// Metrics that are only to be reported.
    pub reported: Vec<String>,
}

impl Expectations {
    pub fn add(&mut self, text: &str) -> Result<(), InputError> {
        let text = text.trim();
        if parse(text).is_ok_and(|expression| expression.names() == [text]) {
            self.reported.push(text.into());
        } else {
            self.list.push(Comparison::parse(text)?);
        }
        Ok(())
    }

    /// Adds a line of `text` at a time. `file` is its name in messages.
    pub fn add_file(&mut self, text: &str, file: impl Display) -> Result<(), InputError> {
        let mut is_empty = true;
        for (line, number) in text.lines().zip(1..) {
            let line = line.split('#').next().unwrap_or_default().trim();
            if !line.is_empty() {
                self.add(line).at(format_args!("{file}, line {number}"))?;
                is_empty = false;
            }
        }
        // Otherwise a truncated file would pass every check.
        if is_empty {
            return Err(format!("{file} holds no expectations").into());
        }
        Ok(())
    }

    /// Makes each side a metric of its own, to be measured like any. Returns their names.
    pub fn define_sides(&mut self, defines: &mut Defines) -> Result<Vec<String>, InputError> {
        self.sides = self.list.iter().map(|it| defines.add_sides(it)).collect::<Result<_, _>>()?;
        Ok(self.sides.concat())
    }

    /// Checks each on every agent that has its metrics, and removes the sides from `frame`.
    pub fn evaluate(&self, frame: &mut Frame) -> Vec<Outcome> {
        let mut outcomes = Vec::new();
        for (expectation, names) in self.list.iter().zip(&self.sides) {
            let before = outcomes.len();
            for agent in &mut frame.agents {
                if expectation.applies_to(&agent.agent)
                    && let [Some(measured), Some(expected)] =
                        names.each_ref().map(|name| agent.reading(name))
                {
                    outcomes.push(outcome(
                        expectation,
                        Some(agent.id()),
                        measured.value.clone(),
                        expected.value.clone(),
                    ));
                }
                agent.readings.retain(|reading| !names.contains(&reading.metric.name));
            }
            if outcomes.len() == before {
                let gap = GapKind::Unsupported.because("no such agent has these metrics");
                outcomes.push(outcome(expectation, None, Err(gap.clone()), Err(gap)));
            }
        }
        outcomes
    }
}

fn outcome(
    expectation: &Comparison,
    agent: Option<AgentId>,
    measured: Result<f64, Gap>,
    expected: Result<f64, Gap>,
) -> Outcome {
    let passed = match (&measured, &expected) {
        (&Ok(measured), &Ok(expected)) => expectation.holds(measured, expected),
        _ => false,
    };
    Outcome { expectation: expectation.text.clone(), agent, measured, expected, passed }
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
