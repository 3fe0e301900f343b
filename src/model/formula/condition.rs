//! Comparisons and kinds of findings, joined by `and`, `or` and `not`.

use strum::VariantArray;

use super::Comparison;
use super::comparison::is_name;
use crate::model::display::printable;
use crate::model::{FindingKind, InputContext, InputError};

const MAX_TERMS: usize = 16;
const MAX_NESTING: usize = 16;

#[derive(Debug, Clone, PartialEq)]
pub struct Condition {
    pub text: String,
    pub terms: Vec<Term>,
    pub logic: Logic,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Term {
    pub comparison: Comparison,
    /// Set if its left side is no metric, but the share of time that this finding costs.
    pub finding: Option<FindingKind>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Logic {
    /// An index into the terms.
    Term(usize),
    Not(Box<Logic>),
    All(Vec<Logic>),
    Any(Vec<Logic>),
}

impl Condition {
    pub fn parse(text: &str) -> Result<Self, InputError> {
        let mut terms = Vec::new();
        let logic = parse_logic(text.trim(), &mut terms, 0)?;
        Ok(Self { text: printable(text.trim()).into(), terms, logic })
    }
}

fn parse_logic(text: &str, terms: &mut Vec<Term>, depth: usize) -> Result<Logic, InputError> {
    if depth > MAX_NESTING || terms.len() >= MAX_TERMS {
        return Err(format!(
            "a condition has at most {MAX_TERMS} parts, nested {MAX_NESTING} deep"
        )
        .into());
    }
    let mut parse = |part: &str| parse_logic(part.trim(), terms, depth + 1);
    for (word, join) in [("or", Logic::Any as fn(_) -> _), ("and", Logic::All)] {
        let parts = split_at_word(text, word);
        if parts.iter().any(|part| part.trim().is_empty()) && parts.len() > 1 {
            return Err(format!("expected a condition on each side of '{word}'"))
                .at(format_args!("'{text}'"));
        }
        if parts.len() > 1 {
            return Ok(join(parts.into_iter().map(&mut parse).collect::<Result<_, _>>()?));
        }
    }
    // The agent's name may come before `not`.
    if let [before, after] = split_at_word(text, "not")[..]
        && (before.trim().is_empty() || before.trim_end().ends_with(':'))
    {
        if after.trim().is_empty() {
            return Err("expected a condition after 'not'".into());
        }
        return Ok(Logic::Not(Box::new(parse(&format!("{before}{after}"))?)));
    }
    if let Some(inner) = inside_parentheses(text) {
        return parse(inner);
    }
    terms.push(Term::parse(text)?);
    Ok(Logic::Term(terms.len() - 1))
}

impl Term {
    fn parse(text: &str) -> Result<Self, InputError> {
        let kind_in = |side: &str| side.trim().parse::<FindingKind>().ok();
        let subject = text.rsplit(':').next().unwrap_or(text).trim();
        let is_bare_kind = kind_in(subject).is_some();
        if is_name(subject) && !is_bare_kind {
            let kinds = FindingKind::VARIANTS.iter().map(|kind| kind.name());
            return Err(InputError::unknown("finding", subject, kinds))
                .at(format_args!("'{text}' has no ==, !=, <, <=, > or >="));
        }
        let comparison =
            Comparison::parse(&if is_bare_kind { format!("{text} > 0") } else { text.into() })?;
        Ok(Self { finding: kind_in(&comparison.sides[0]), comparison })
    }
}

/// At each `word` that is outside all parentheses.
fn split_at_word<'t>(text: &'t str, word: &str) -> Vec<&'t str> {
    let is_edge = |c: Option<char>| c.is_none_or(|c| c.is_whitespace() || "():".contains(c));
    let mut parts = Vec::new();
    let (mut start, mut depth) = (0, 0);
    for (at, character) in text.char_indices() {
        depth += i32::from(character == '(') - i32::from(character == ')');
        let end = at + word.len();
        let is_word = text.get(at..end).is_some_and(|it| it.eq_ignore_ascii_case(word));
        if depth == 0
            && is_word
            && is_edge(text[..at].chars().last())
            && is_edge(text[end..].chars().next())
        {
            parts.push(&text[start..at]);
            start = end;
        }
    }
    parts.push(&text[start..]);
    parts
}

/// `None` for `(a + b) > (c)` too.
fn inside_parentheses(text: &str) -> Option<&str> {
    let inner = text.strip_prefix('(')?.strip_suffix(')')?;
    let mut depth = 0;
    let stays_inside = inner.chars().all(|character| {
        depth += i32::from(character == '(') - i32::from(character == ')');
        depth >= 0
    });
    stays_inside.then_some(inner)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Logic::*;
    use super::*;

    #[test]
    fn and_binds_more_tightly_than_or_and_parentheses_group() {
        let logic = |text| Condition::parse(text).unwrap().logic;
        assert_eq!(logic("a>1 OR b>1 and hung"), Any(vec![Term(0), All(vec![Term(1), Term(2)])]));
        assert_eq!(
            logic("(a>1 or (b+c)>(d)) and not stalls"),
            All(vec![Any(vec![Term(0), Term(1)]), Not(Box::new(Term(2)))])
        );
        assert_eq!(logic("gpu0: not hung"), Not(Box::new(Term(0))));
        assert_eq!(logic("floor.or > random"), Term(0));
        for text in ["hung and", "hugn", &"(".repeat(40), &"a>1 or ".repeat(20)] {
            assert!(Condition::parse(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_text_is_a_condition_or_an_error(text in r"( and | or |not |hung|a|4|GiB|[()<:%é°]){0,12}") {
            if let Ok(condition) = Condition::parse(&text) {
                prop_assert!(!condition.terms.is_empty());
            }
        }
    }
}
