//! Judges a condition on the agents of a frame, for alerts and for expectations.

use super::signals::Signals;
use crate::model::formula::{Condition, Defines, Logic, Term};
use crate::model::{
    AgentFrame, AgentId, FindingKind, Frame, Gap, GapKind, InputError, Reading, Terms, Unit,
};

/// A condition whose sides are defined as metrics.
#[derive(Debug, Clone)]
pub struct Judge {
    pub condition: Condition,
    /// For each term, their names. A finding has none.
    sides: Vec<Option<[String; 2]>>,
}

/// The outcome, with the figures of the term that decided it.
#[derive(Clone)]
pub struct Ruling {
    /// `None` if a gap leaves it open.
    pub holds: Option<bool>,
    pub measured: Result<f64, Gap>,
    pub expected: Result<f64, Gap>,
    pub unit: Unit,
    pub terms: Terms,
}

/// Gives an agent's reading of a side, if the agent has the metrics for it.
pub type ReadSide<'a> = &'a dyn Fn(&AgentFrame, &str) -> Option<Reading>;

impl Judge {
    pub fn new(mut condition: Condition, defines: &mut Defines) -> Result<Self, InputError> {
        for Term { comparison, finding } in &mut condition.terms {
            // A metric of the user's hides a finding of the same name.
            finding.take_if(|_| defines.definitions().any(|(name, _)| name == comparison.sides[0]));
            let whole = if comparison.literal.is_some() { 100.0 } else { 1.0 };
            if finding.is_some()
                && !comparison.sides[1].parse().is_ok_and(|share: f64| share <= whole)
            {
                let problem = "a finding is compared with a share of the time, such as 10%";
                return Err(format!("'{}': {problem}", comparison.text).into());
            }
        }
        let define = |term: &Term| {
            term.finding.is_none().then(|| defines.add_sides(&term.comparison)).transpose()
        };
        let sides = condition.terms.iter().map(define).collect::<Result<_, _>>()?;
        Ok(Self { condition, sides })
    }

    pub fn side_names(&self) -> impl Iterator<Item = &String> {
        self.sides.iter().flatten().flatten()
    }

    /// Each term that compares metrics, with the names of its sides.
    pub fn comparisons(&self) -> impl Iterator<Item = (&Term, &[String; 2])> {
        self.condition
            .terms
            .iter()
            .zip(&self.sides)
            .filter_map(|(term, it)| Some((term, it.as_ref()?)))
    }

    /// `None` if the condition is not about `agent`. A term that it has no metrics for is read on
    /// the CPU, and one that names an agent is read there.
    pub fn rule(&self, frame: &Frame, agent: &AgentFrame, read: ReadSide) -> Option<Ruling> {
        if !self.condition.terms.first()?.comparison.applies_to(&agent.agent) {
            return None;
        }
        let mut is_about_agent = false;
        let mut rulings = Vec::new();
        for (term, sides) in self.condition.terms.iter().zip(&self.sides) {
            let on = |agent| rule_on_term(term, sides.as_ref(), agent, read);
            let applies = |it: &&AgentFrame| term.comparison.applies_to(&it.agent);
            rulings.push(if applies(&agent) {
                let own = on(agent);
                is_about_agent |= own.is_some();
                own.or_else(|| on(frame.agent(AgentId::Cpu)?))?
            } else {
                on(frame.agents.iter().find(applies)?)?
            });
        }
        is_about_agent.then(|| combine(&self.condition.logic, &rulings))
    }
}

fn rule_on_term(
    term: &Term,
    sides: Option<&[String; 2]>,
    agent: &AgentFrame,
    read: ReadSide,
) -> Option<Ruling> {
    let comparison = &term.comparison;
    let (values, unit) = match (term.finding, sides) {
        (Some(_), _) if agent.id() == AgentId::Cpu => return None,
        (Some(kind), _) => {
            let lost = percent_lost(agent, kind);
            let factor = if comparison.literal.is_some() { 1.0 } else { 100.0 };
            ([lost, Ok(factor * comparison.sides[1].parse::<f64>().ok()?)], Unit::Percent)
        }
        (None, sides) => {
            let [left, right] = sides?.each_ref().map(|name| read(agent, name));
            let (left, right) = (left?, right?);
            let unit = agent.reading(&comparison.sides[0]).unwrap_or(&left).metric.unit;
            let mut values = [left.value, right.value];
            match comparison.literal {
                Some((side, written))
                    if let Some(plain) = agent.reading(&comparison.sides[1 - side]) =>
                {
                    values[1 - side] = in_unit(plain, written);
                    (values, written)
                }
                _ => (values, unit),
            }
        }
    };
    let [measured, expected] = values;
    let both = measured.as_ref().ok().zip(expected.as_ref().ok());
    let holds = both.map(|(&measured, &expected)| comparison.holds(measured, expected));
    let terms = match (term.finding, comparison.literal) {
        (Some(_), _) if expected == Ok(0.0) => Terms::Finding,
        (None, None) => Terms::Numbers,
        _ => Terms::Unit(unit),
    };
    Some(Ruling { holds, measured, expected, unit, terms })
}

fn percent_lost(agent: &AgentFrame, kind: FindingKind) -> Result<f64, Gap> {
    if let Some(finding) = agent.findings().iter().find(|finding| finding.kind == kind) {
        // One whose cost cannot be measured exceeds any bound.
        return Ok(finding.lost.map_or(100.0, |lost| (100.0 * lost).max(0.1)));
    }
    match agent.diagnosis.as_ref().and_then(|it| it.undecided.get(&kind)) {
        Some(reason) => Err(GapKind::NotVisible.because(reason.clone())),
        None if Signals::of(agent).is_none() => {
            Err(GapKind::Stale.because("the GPU cannot be read"))
        }
        None => Ok(0.0),
    }
}

/// A percentage of a size or of a power is one of its limit.
fn in_unit(reading: &Reading, unit: Unit) -> Result<f64, Gap> {
    let value = reading.value.clone()?;
    let (name, own) = (&reading.metric.name, reading.metric.unit);
    match (unit, reading.limit) {
        _ if unit == own => Ok(value),
        (Unit::Percent, Some(limit)) => Ok(100.0 * value / limit),
        (Unit::Percent, None) => {
            Err(GapKind::Unsupported.because(format!("{name} has no limit to take a share of")))
        }
        _ => Err(GapKind::Unsupported.because(format!(
            "{name} is in {}, not {}",
            own.name(),
            unit.name()
        ))),
    }
}

/// A term that settles the outcome counts before a gap, and a gap before any other term.
fn combine(logic: &Logic, rulings: &[Ruling]) -> Ruling {
    let (parts, settles) = match logic {
        Logic::Term(index) => return rulings[*index].clone(),
        Logic::Not(inner) => {
            let ruling = combine(inner, rulings);
            return Ruling { holds: ruling.holds.map(|holds| !holds), ..ruling };
        }
        Logic::All(parts) => (parts, false),
        Logic::Any(parts) => (parts, true),
    };
    let parts = parts.iter().map(|part| combine(part, rulings));
    let first = parts.min_by_key(|it| (it.holds != Some(settles), it.holds.is_some()));
    first.unwrap_or_else(|| rulings[0].clone())
}
