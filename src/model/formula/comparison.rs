//! Two expressions and a relation, such as `gpu0: mem.read > 8e6 +- 2%`.

use super::parse;
use crate::model::Agent;
use crate::model::display::printable;

/// Two-character signs come first, so that `>=` is not taken for `>`.
const RELATIONS: [&str; 6] = ["==", "!=", ">=", "<=", ">", "<"];
const TOLERANCE_SIGNS: [&str; 4] = ["+/-", "+-", "±", "~"];

#[derive(Debug, Clone, PartialEq)]
pub struct Comparison {
    pub text: String,
    agent: Option<String>,
    /// What is measured, and what it is compared with.
    pub sides: [String; 2],
    relation: &'static str,
    tolerance: Tolerance,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Tolerance {
    Absolute(f64),
    Percent(f64),
}

impl Comparison {
    pub fn parse(text: &str) -> Result<Self, String> {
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

    pub fn applies_to(&self, agent: &Agent) -> bool {
        self.agent.iter().all(|name| agent.is_named(name))
    }

    /// A tolerance makes every relation easier to satisfy, but for `!=`, which must exceed it.
    pub fn holds(&self, measured: f64, expected: f64) -> bool {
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn relations_and_tolerances() {
        let holds = |text: &str, measured| Comparison::parse(text).unwrap().holds(measured, 100.0);
        assert!(holds("A == 100", 100.0) && !holds("A == 100", 100.5));
        assert!(holds("A==100 +- 2%", 98.0) && !holds("A == 100 ± 2 %", 97.9));
        assert!(holds("A > 100 ~ 5", 96.0) && !holds("A > 100", 100.0) && holds("A >= 100", 100.0));
        assert!(holds("A < 100", 99.0) && !holds("A != 100 +/- 5", 104.0));
    }

    #[test]
    fn an_agent_may_be_named_by_its_address() {
        let parsed =
            Comparison::parse("0000:05:00.0: select(A, [DIMENSION_XCC=[0]]) <= B").unwrap();
        assert_eq!(
            (parsed.agent.as_deref(), parsed.relation, &*parsed.sides[1]),
            (Some("0000:05:00.0"), "<=", "B")
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_text_is_a_comparison_or_an_error_that_quotes_it(text in r"([A1=<>!:%~±é ]|\+-){0,10}") {
            if let Err(error) = Comparison::parse(&text) {
                prop_assert!(error.contains(&text));
            }
        }
    }
}
