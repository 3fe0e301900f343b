//! Two expressions and a relation, such as `gpu0: mem.read > 8e6 +- 2%`.

use super::parse;
use super::units::to_base_units;
use crate::model::display::printable;
use crate::model::{Agent, InputContext, InputError, Unit};

/// Two-character signs come first, so that `>=` is not taken for `>`.
const RELATIONS: [(&str, Relation); 6] = [
    ("==", Relation::Equal),
    ("!=", Relation::NotEqual),
    (">=", Relation::AtLeast),
    ("<=", Relation::AtMost),
    (">", Relation::Greater),
    ("<", Relation::Less),
];
const PERCENT_IN_EXPRESSION: &str = "only a metric, or one divided by another, can be compared with a percentage; write a plain number";
const TOLERANCE_SIGNS: [&str; 4] = ["+/-", "+-", "±", "~"];

#[derive(Debug, Clone, PartialEq)]
pub struct Comparison {
    pub text: String,
    agent: Option<String>,
    /// What is measured, and what it is compared with.
    pub sides: [String; 2],
    /// The side that is only a number with a unit, if one is, and that unit.
    pub literal: Option<(usize, Unit)>,
    relation: Relation,
    tolerance: Tolerance,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Relation {
    Equal,
    NotEqual,
    AtLeast,
    AtMost,
    Greater,
    Less,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Tolerance {
    Absolute(f64),
    Percent(f64),
}

impl Comparison {
    pub fn parse(text: &str) -> Result<Self, InputError> {
        let quoted = format!("'{text}'");
        let (agent, rest) = match text.rsplit_once(':') {
            Some((agent, rest)) => (Some(agent.trim().into()), rest),
            None => (None, text),
        };
        let split =
            RELATIONS.iter().find_map(|&(sign, relation)| Some((rest.split_once(sign)?, relation)));
        let ((left, right), relation) =
            split.ok_or("expected ==, !=, <, <=, > or >=, or the kind of a finding").at(&quoted)?;
        let split = TOLERANCE_SIGNS.iter().find_map(|sign| right.split_once(sign));
        let (right, tolerance) = split.unwrap_or((right, "0"));
        let tolerance = Tolerance::parse(tolerance.trim()).at(&quoted)?;
        let converted = [left, right].map(|side| to_base_units(side.trim()));
        let mut literal = (0..2).find_map(|side| Some((side, converted[side].1?)));
        let mut sides = converted.map(|(text, _)| text);
        // An expression has no unit, so 50% might be 50 or 0.5.
        match literal {
            Some((side, Unit::Percent)) if is_name(&sides[1 - side]) => {}
            Some((side, Unit::Percent)) if is_quotient(&sides[1 - side]) => {
                sides[side] += " / 100";
                literal = None;
            }
            _ if left.contains('%') || right.contains('%') => {
                return Err(PERCENT_IN_EXPRESSION).at(&quoted);
            }
            _ => {}
        }
        for side in &sides {
            parse(side).map_err(|error| error.shown_in(&quoted, side))?;
        }
        Ok(Self { text: printable(text).into(), agent, sides, literal, relation, tolerance })
    }

    pub fn applies_to(&self, agent: &Agent) -> bool {
        self.agent.as_ref().is_none_or(|name| agent.is_named(name))
    }

    /// A tolerance loosens every relation except `!=`, where the difference must exceed it.
    pub fn holds(&self, measured: f64, expected: f64) -> bool {
        let slack = match self.tolerance {
            Tolerance::Absolute(slack) => slack,
            Tolerance::Percent(percent) => expected.abs() * percent / 100.0,
        };
        match self.relation {
            Relation::Equal => (measured - expected).abs() <= slack,
            Relation::NotEqual => (measured - expected).abs() > slack,
            Relation::AtLeast => measured + slack >= expected,
            Relation::AtMost => measured - slack <= expected,
            Relation::Greater => measured + slack > expected,
            Relation::Less => measured - slack < expected,
        }
    }
}

pub(super) fn is_name(text: &str) -> bool {
    let text = text.trim();
    text.starts_with(char::is_alphabetic)
        && text.chars().all(|c| c.is_alphanumeric() || "_.".contains(c))
}

fn is_quotient(text: &str) -> bool {
    text.split_once('/').is_some_and(|(above, below)| is_name(above) && is_name(below))
}

impl Tolerance {
    fn parse(text: &str) -> Result<Self, InputError> {
        let amount = to_base_units(text).0.parse::<f64>().ok();
        match amount.filter(|amount| amount.is_finite() && *amount >= 0.0) {
            Some(amount) if text.ends_with('%') => Ok(Self::Percent(amount)),
            Some(amount) => Ok(Self::Absolute(amount)),
            None => Err("expected a tolerance such as +- 5 or +- 2%".into()),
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
    fn a_percentage_is_never_off_by_a_hundred() {
        let sides = |text| Comparison::parse(text).map(|it| it.sides).ok();
        assert_eq!(sides("a > 50%").unwrap(), ["a", "50"]);
        assert_eq!(sides("a.b / c > 50%").unwrap(), ["a.b / c", "50 / 100"]);
        assert_eq!([sides("a / 2 > 50%"), sides("a > 90% * b")], [None, None]);
    }

    #[test]
    fn an_agent_may_be_named_by_its_address() {
        let parsed =
            Comparison::parse("0000:05:00.0: select(A, [DIMENSION_XCC=[0]]) <= B").unwrap();
        assert_eq!(parsed.agent.as_deref(), Some("0000:05:00.0"));
        assert_eq!(parsed.relation, Relation::AtMost);
        assert_eq!(parsed.sides[1], "B");
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_text_is_a_comparison_or_an_error_that_quotes_it(text in r"([A1=<>!:%~±é ]|\+-){0,10}") {
            if let Err(error) = Comparison::parse(&text) {
                prop_assert!(error.to_string().contains(&text));
            }
        }
    }
}
