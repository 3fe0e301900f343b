//! Conditions that the totals of a run must satisfy.

use std::collections::HashSet;
use std::fmt::Display;

use super::judge::{Judge, Ruling};
use crate::model::formula::{Condition, Defines, parse};
use crate::model::{
    AgentFrame, FindingKind, Frame, GapKind, InputContext, InputError, Outcome, Terms, Unit,
};

#[derive(Debug, Default)]
pub struct Expectations {
    list: Vec<Condition>,
    judges: Vec<Judge>,
    /// Metrics that are only to be reported.
    pub reported: Vec<String>,
}

impl Expectations {
    pub fn add(&mut self, text: &str) -> Result<(), InputError> {
        let text = text.trim();
        let is_name = parse(text).is_ok_and(|expression| expression.names() == [text]);
        if is_name && text.parse::<FindingKind>().is_err() {
            self.reported.push(text.into());
        } else {
            self.list.push(Condition::parse(text)?);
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
        let judges = self.list.iter().map(|condition| Judge::new(condition.clone(), defines));
        self.judges = judges.collect::<Result<_, _>>()?;
        Ok(self.judges.iter().flat_map(Judge::side_names).cloned().collect())
    }

    /// Checks each on every agent that has its metrics, and removes the sides from `frame`.
    pub fn evaluate(&self, frame: &mut Frame) -> Vec<Outcome> {
        let read = |agent: &AgentFrame, side: &str| agent.reading(side).cloned();
        let mut outcomes = Vec::new();
        for judge in &self.judges {
            let outcome = |agent, Ruling { holds, measured, expected, terms, .. }| {
                let expectation = judge.condition.text.clone();
                let passed = holds == Some(true);
                Outcome { expectation, host: None, agent, measured, expected, passed, terms }
            };
            let before = outcomes.len();
            for agent in &frame.agents {
                outcomes.extend(
                    judge.rule(frame, agent, &read).map(|it| outcome(Some(agent.id()), it)),
                );
            }
            if outcomes.len() == before {
                let gap = Err(GapKind::Unsupported.because("no such agent has these metrics"));
                outcomes.push(outcome(
                    None,
                    Ruling {
                        holds: None,
                        measured: gap.clone(),
                        expected: gap,
                        unit: Unit::Count,
                        terms: Terms::Numbers,
                    },
                ));
            }
        }
        let sides: HashSet<_> = self.judges.iter().flat_map(Judge::side_names).collect();
        for agent in &mut frame.agents {
            agent.readings.retain(|reading| !sides.contains(&reading.metric.name));
        }
        outcomes
    }
}
