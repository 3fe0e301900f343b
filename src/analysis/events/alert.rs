//! The user's own conditions, such as `temp.junction > 95 for 10s`.

use std::collections::HashMap;
use std::time::Duration;

use crate::model::display::{parse_duration, quantity};
use crate::model::formula::{BoundDefines, Comparison, Defines, check_survey};
use crate::model::{AgentFrame, AgentId, Event, EventKind, Frame, Pattern, Reading};

const MOST_ALERTS: usize = 64;

#[derive(Clone, Default)]
pub struct Alerts {
    list: Vec<Alert>,
    /// The user's own metrics, and both sides of each alert.
    defines: Defines,
    agents: HashMap<AgentId, (BoundDefines, Vec<Progress>)>,
}

#[derive(Clone)]
struct Alert {
    text: String,
    comparison: Comparison,
    hold: Duration,
    /// The names of its sides among the defines.
    sides: [String; 2],
}

#[derive(Clone, Copy, Default)]
struct Progress {
    /// For how long it has been seen to hold, without a break.
    held: Option<Duration>,
    is_raised: bool,
}

impl Alert {
    fn parse(text: &str, number: usize) -> Result<Self, String> {
        let words: Vec<_> = text.split_whitespace().collect();
        let (condition, hold) =
            match words.iter().rposition(|word| word.eq_ignore_ascii_case("for")) {
                Some(at) => (&words[..at], parse_duration(&words[at + 1..].join(" "))),
                None => (&words[..], Ok(Duration::ZERO)),
            };
        Ok(Self {
            text: words.join(" "),
            comparison: Comparison::parse(&condition.join(" "))?,
            hold: hold.map_err(|cause| format!("'{text}': after 'for', {cause}"))?,
            sides: ["left", "right"].map(|side| format!("alert{number}.{side}")),
        })
    }
}

impl Alerts {
    pub fn new(texts: &[String], defines: &Defines) -> Result<Self, String> {
        if texts.len() > MOST_ALERTS {
            return Err(format!("at most {MOST_ALERTS} alerts can be set"));
        }
        let list: Vec<_> = texts
            .iter()
            .zip(1..)
            .map(|(text, number)| Alert::parse(text, number))
            .collect::<Result<_, _>>()?;
        let sides = list
            .iter()
            .flat_map(|alert| alert.sides.clone().into_iter().zip(alert.comparison.sides.clone()));
        Ok(Self { defines: defines.with(sides)?, list, agents: HashMap::new() })
    }

    /// The metrics that they rest on.
    pub fn inputs(&self) -> Vec<String> {
        let needs = self.defines.needs().unwrap_or_default().into_iter();
        let own =
            needs.filter(|need| self.list.iter().any(|alert| alert.sides.contains(&need.metric)));
        own.flat_map(|need| need.inputs).collect()
    }

    /// The inputs that are no sensors. Fails on an alert that no agent of `survey` could raise.
    pub fn counters_needed(&self, survey: &Frame) -> Result<Vec<Pattern>, String> {
        self.list.iter().try_for_each(|alert| {
            let mut own = survey.clone();
            own.agents.retain(|agent| alert.comparison.applies_to(&agent.agent));
            if own.agents.is_empty() {
                return Err(format!("'{}' names no agent that is watched", alert.text));
            }
            let sides = alert.sides.each_ref().map(|side| Pattern::new(side));
            check_survey(&own, &sides, &self.defines).map_err(|failure| failure.to_string())
        })?;
        let offered = || survey.agents.iter().flat_map(AgentFrame::offered);
        let is_sensor =
            |name: &String| offered().any(|metric| metric.name == *name && metric.is_sensor());
        let is_offered = |name: &String| offered().any(|metric| metric.name == *name);
        Ok(self
            .inputs()
            .iter()
            .filter(|name| is_offered(name) && !is_sensor(name))
            .map(|name| Pattern::new(name))
            .collect())
    }

    pub(super) fn check(&mut self, agent: &AgentFrame, window: Duration, events: &mut Vec<Event>) {
        if self.list.is_empty() {
            return;
        }
        let (bound, progress) = self.agents.entry(agent.id()).or_default();
        let of_sources =
            agent.catalogues.iter().filter(|catalogue| !Defines::is_catalogue(catalogue));
        bound.follow(&Vec::from_iter(of_sources.cloned()), &self.defines);
        progress.resize(self.list.len(), Progress::default());
        let side = |name: &String| -> Option<Reading> {
            let at = bound.catalogue.metrics.iter().position(|metric| metric.name == *name)?;
            Some(bound.reading(at, &agent.readings, 1.0))
        };
        for (alert, progress) in
            self.list.iter().zip(progress).filter(|(a, _)| a.comparison.applies_to(&agent.agent))
        {
            let [left, right] = alert.sides.each_ref().map(side);
            let known = left
                .zip(right)
                .and_then(|(l, r)| Some((l.measured()?, r.measured()?, l.metric.unit)));
            // A gap neither raises an alert nor ends one.
            let Some((value, bar, unit)) = known else {
                progress.held = None;
                continue;
            };
            let holds = alert.comparison.holds(value, bar);
            progress.held =
                holds.then(|| progress.held.map_or(Duration::ZERO, |held| held + window));
            let (kind, word) = match (progress.is_raised, progress.held) {
                (false, Some(held)) if held >= alert.hold => (EventKind::Alert, ""),
                (true, None) => (EventKind::AlertEnd, "no longer "),
                _ => continue,
            };
            progress.is_raised = holds;
            let unit =
                agent.reading(&alert.comparison.sides[0]).map_or(unit, |plain| plain.metric.unit);
            events.push(Event::new(
                agent.id(),
                kind,
                format!("{word}{}: now {}", alert.text, quantity(value, unit)),
            ));
        }
    }
}
