//! Comparisons that the totals of a run must satisfy.

use std::path::Path;

use crate::export::{Check, Status};
use crate::formula::parse;
use crate::model::{AgentFrame, AgentId, Frame, Gap, GapKind};
use crate::text::{printable, read_file};

const LARGEST_FILE: u64 = 256 << 10;
/// Two-character signs come first, so that `>=` is not taken for `>`.
const RELATIONS: [&str; 6] = ["==", "!=", ">=", "<=", ">", "<"];
const TOLERANCE_SIGNS: [&str; 4] = ["+/-", "+-", "±", "~"];

#[derive(Debug, Default)]
pub struct Expectations {
    list: Vec<Expectation>,
    /// Metrics that are only to be reported.
    pub reported: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
struct Expectation {
    text: String,
    agent: Option<String>,
    /// What is measured, and what it is compared with.
    sides: [String; 2],
    relation: &'static str,
    tolerance: Tolerance,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Tolerance {
    Absolute(f64),
    Percent(f64),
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
            self.list.push(Expectation::parse(text)?);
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
                expectation.agent.iter().all(|name| agent.agent.answers_to(name)).then_some(())?;
                let [measured, expected] = [agent.reading(&names[0])?, agent.reading(&names[1])?];
                Some(expectation.outcome(
                    Some(agent.id()),
                    measured.value.clone(),
                    expected.value.clone(),
                ))
            };
            let before = outcomes.len();
            outcomes.extend(frame.agents.iter().filter_map(on));
            if outcomes.len() == before {
                let nowhere = Err(GapKind::Unsupported.because("no such agent has these metrics"));
                outcomes.push(expectation.outcome(None, nowhere.clone(), nowhere));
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

impl Expectation {
    fn parse(text: &str) -> Result<Self, String> {
        let fault = |problem: &str| format!("'{text}': {problem}");
        let (agent, rest) = text
            .rsplit_once(':')
            .map_or((None, text), |(agent, rest)| (Some(agent.trim().into()), rest));
        let split_at = |text: &'_ str, signs: &[&'static str]| -> Option<(usize, &'static str)> {
            signs.iter().find_map(|&sign| Some((text.find(sign)?, sign)))
        };
        let (at, relation) =
            split_at(rest, &RELATIONS).ok_or_else(|| fault("expected ==, !=, <, <=, > or >="))?;
        let (left, mut right) = (&rest[..at], &rest[at + relation.len()..]);
        let mut tolerance = Tolerance::Absolute(0.0);
        if let Some((at, sign)) = split_at(right, &TOLERANCE_SIGNS) {
            let amount = right[at + sign.len()..].trim();
            let number = amount
                .trim_end_matches('%')
                .trim()
                .parse()
                .ok()
                .filter(|n: &f64| n.is_finite() && *n >= 0.0);
            let number =
                number.ok_or_else(|| fault("expected a tolerance such as +- 5 or +- 2%"))?;
            tolerance = if amount.ends_with('%') {
                Tolerance::Percent(number)
            } else {
                Tolerance::Absolute(number)
            };
            right = &right[..at];
        }
        let sides = [left, right].map(|side| side.trim().to_owned());
        for side in &sides {
            parse(side).map_err(|error| error.shown_in(&format!("'{text}'"), side))?;
        }
        Ok(Self { text: printable(text).into(), agent, sides, relation, tolerance })
    }

    fn outcome(
        &self,
        agent: Option<AgentId>,
        measured: Result<f64, Gap>,
        expected: Result<f64, Gap>,
    ) -> Outcome {
        let passed = matches!((&measured, &expected), (&Ok(measured), &Ok(expected)) if self.holds(measured, expected));
        Outcome { expectation: self.text.clone(), agent, measured, expected, passed }
    }

    /// A tolerance makes every relation easier to satisfy, but for `!=`, which must exceed it.
    fn holds(&self, measured: f64, expected: f64) -> bool {
        let slack = match self.tolerance {
            Tolerance::Absolute(slack) => slack,
            Tolerance::Percent(percent) => expected.abs() * percent / 100.0,
        };
        match self.relation {
            "==" => (measured - expected).abs() <= slack,
            "!=" => (measured - expected).abs() > slack,
            ">=" => measured + slack >= expected,
            "<=" => measured - slack <= expected,
            ">" => measured + slack > expected,
            _ => measured - slack < expected,
        }
    }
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
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn relations_and_tolerances() {
        let holds = |text: &str, measured| Expectation::parse(text).unwrap().holds(measured, 100.0);
        assert!(holds("A == 100", 100.0) && !holds("A == 100", 100.5));
        assert!(holds("A==100 +- 2%", 98.0) && !holds("A == 100 ± 2 %", 97.9));
        assert!(holds("A > 100 ~ 5", 96.0) && !holds("A > 100", 100.0) && holds("A >= 100", 100.0));
        assert!(holds("A < 100", 99.0) && !holds("A != 100 +/- 5", 104.0));
    }

    #[test]
    fn an_agent_may_be_named_by_its_address() {
        let parsed =
            Expectation::parse("0000:05:00.0: select(A, [DIMENSION_XCC=[0]]) <= B").unwrap();
        assert_eq!(
            (parsed.agent.as_deref(), parsed.relation, &*parsed.sides[1]),
            (Some("0000:05:00.0"), "<=", "B")
        );
    }

    #[test]
    fn a_gap_never_passes() {
        for text in ["A != 1", "A < 1", "A >= 0 +- 100"] {
            assert!(
                !Expectation::parse(text)
                    .unwrap()
                    .outcome(None, Err(GapKind::Stale.into()), Ok(1.0))
                    .passed
            );
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_text_is_an_expectation_or_an_error_that_quotes_it(text in r"([A1=<>!:%~±é ]|\+-){0,10}") {
            if let Err(error) = Expectation::parse(&text) {
                prop_assert!(error.contains(&text));
            }
        }
    }
}
