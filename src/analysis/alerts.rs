//! The user's own conditions, such as `temp.junction > 95 for 10s`.

use std::collections::HashMap;
use std::time::Duration;

use super::debouncer::{Debouncer, Hold};
use super::judge::{Judge, Ruling};
use crate::model::display::{parse_duration, quantity};
use crate::model::formula::{BoundDefines, Condition, Defines, Term, check_in_frame, check_names};
use crate::model::{
    AgentFrame, AgentId, Event, EventKind, Frame, InputError, Pattern, Reading, Unit,
};

const MAX_ALERTS: usize = 64;

#[derive(Clone, Default)]
pub struct Alerts {
    list: Vec<Alert>,
    /// The user-defined metrics, and both sides of each alert as metrics too.
    defines: Defines,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AlertSource {
    /// It must be able to work here, and it starts the counters that it needs.
    Flag,
    /// It applies wherever its metrics are collected.
    Config,
}

#[derive(Clone)]
struct Alert {
    text: String,
    source: AlertSource,
    judge: Judge,
    hold: Duration,
}

impl Alerts {
    /// Every call takes the same `defines`.
    pub fn add(
        &mut self,
        text: &str,
        source: AlertSource,
        defines: &Defines,
    ) -> Result<(), InputError> {
        if self.list.len() == MAX_ALERTS {
            return Err(format!("at most {MAX_ALERTS} alerts can be set").into());
        }
        let words: Vec<_> = text.split_whitespace().collect();
        let for_at = words.iter().rposition(|word| word.eq_ignore_ascii_case("for"));
        let condition = Condition::parse(&words[..for_at.unwrap_or(words.len())].join(" "))?;
        let hold = match for_at {
            Some(at) => parse_duration(&words[at + 1..].join(" "))
                .map_err(|error| format!("'{text}': after 'for', {error}"))?,
            None => Duration::ZERO,
        };
        if self.list.is_empty() {
            self.defines = defines.clone();
        }
        let judge = Judge::new(condition, &mut self.defines)?;
        self.list.push(Alert { text: words.join(" "), source, judge, hold });
        Ok(())
    }

    pub fn texts(&self, source: AlertSource) -> Vec<String> {
        self.of_source(source).map(|alert| alert.text.clone()).collect()
    }

    /// The names of the metrics that the alerts from `source` read.
    pub fn inputs(&self, source: AlertSource) -> Vec<String> {
        let is_side = |name: &String| {
            self.of_source(source).any(|alert| alert.judge.side_names().any(|it| it == name))
        };
        let dependencies = self.defines.dependencies().unwrap_or_default().into_iter();
        dependencies.filter(|d| is_side(&d.metric)).flat_map(|d| d.inputs).collect()
    }

    pub fn has_flags(&self) -> bool {
        self.of_source(AlertSource::Flag).next().is_some()
    }

    /// The counters that alerts from flags need. Fails on one that no agent could ever raise.
    pub fn counters_needed(&self, survey: &Frame) -> Result<Vec<Pattern>, InputError> {
        for alert in self.of_source(AlertSource::Flag) {
            self.check(alert, survey)?;
        }
        let is_counter = |name: &&String| {
            let offered = survey.agents.iter().flat_map(AgentFrame::offered);
            let mut matching = offered.filter(|metric| metric.name == **name).peekable();
            matching.peek().is_some() && matching.all(|metric| !metric.is_sensor())
        };
        Ok(self
            .inputs(AlertSource::Flag)
            .iter()
            .filter(is_counter)
            .map(|name| Pattern::new(name))
            .collect())
    }

    fn check(&self, alert: &Alert, survey: &Frame) -> Result<(), InputError> {
        let agents_of = |term: &Term| {
            let mut own = survey.clone();
            own.agents.retain(|agent| term.comparison.applies_to(&agent.agent));
            own
        };
        if alert.judge.condition.terms.iter().any(|term| agents_of(term).agents.is_empty()) {
            return Err(format!("'{}' names no agent that is watched", alert.text).into());
        }
        for (term, sides) in alert.judge.comparisons() {
            let own = agents_of(term);
            let sides = sides.each_ref().map(|side| Pattern::new(side));
            check_in_frame(&own, |agents| check_names(agents, &sides, &self.defines))?;
            if let Some((side, unit)) = term.comparison.literal.filter(|it| it.1 != Unit::Percent) {
                let name = &term.comparison.sides[1 - side];
                let metric =
                    own.agents.iter().flat_map(AgentFrame::offered).find(|it| it.name == *name);
                if let Some(metric) = metric.filter(|metric| metric.unit != unit) {
                    let (own, written) = (metric.unit.name(), unit.name());
                    return Err(
                        format!("'{}': {name} is in {own}, not {written}", alert.text).into()
                    );
                }
            }
        }
        Ok(())
    }

    fn of_source(&self, source: AlertSource) -> impl Iterator<Item = &Alert> {
        self.list.iter().filter(move |alert| alert.source == source)
    }
}

/// Raises and ends alerts as frames come.
pub struct AlertMonitor {
    alerts: Alerts,
    defines: HashMap<AgentId, BoundDefines>,
    /// For each alert, whether it is raised.
    raised: HashMap<AgentId, Vec<Debouncer<bool>>>,
}

impl AlertMonitor {
    pub fn new(alerts: Alerts) -> Self {
        Self { alerts, defines: HashMap::new(), raised: HashMap::new() }
    }

    pub fn check(&mut self, frame: &Frame, events: &mut Vec<Event>) {
        if self.alerts.list.is_empty() {
            return;
        }
        for agent in &frame.agents {
            let catalogues =
                Vec::from_iter(agent.catalogues.iter().filter(|c| !c.is_user_defined).cloned());
            self.defines
                .entry(agent.id())
                .or_default()
                .rebind_if_changed(&catalogues, &self.alerts.defines);
        }
        let read =
            |agent: &AgentFrame, side: &str| evaluate(side, self.defines.get(&agent.id())?, agent);
        for agent in &frame.agents {
            let raised = self.raised.entry(agent.id()).or_default();
            raised.resize(self.alerts.list.len(), Debouncer::default());
            for (alert, raised) in self.alerts.list.iter().zip(raised) {
                let ruling = alert.judge.rule(frame, agent, &read);
                events.extend(
                    alert
                        .update(raised, ruling, frame.window)
                        .map(|(kind, text)| Event::new(agent.id(), kind, text)),
                );
            }
        }
    }
}

impl Alert {
    /// Returns an event if it has now been raised, or has ended.
    fn update(
        &self,
        raised: &mut Debouncer<bool>,
        ruling: Option<Ruling>,
        window: Duration,
    ) -> Option<(EventKind, String)> {
        let Some(Ruling { holds: Some(holds), measured: Ok(value), unit, .. }) = ruling else {
            // A gap neither raises an alert nor ends one.
            raised.interrupt();
            return None;
        };
        // The condition may have become true only at the very end of its first frame.
        let elapsed = if raised.is_disputed() { window } else { Duration::ZERO };
        raised.observe(holds, elapsed, if holds { Hold::of(self.hold) } else { Hold::NONE })?;
        // A figure would not say which of several terms it is of.
        let now = match &self.judge.condition.terms[..] {
            [Term { finding: None, .. }] => format!(": now {}", quantity(value, unit)),
            _ => String::new(),
        };
        Some(match holds {
            true => (EventKind::Alert, format!("{}{now}", self.text)),
            false => (EventKind::AlertEnd, format!("no longer {}{now}", self.text)),
        })
    }
}

fn evaluate(name: &str, defines: &BoundDefines, agent: &AgentFrame) -> Option<Reading> {
    let index = defines.catalogue.metrics.iter().position(|metric| metric.name == name)?;
    Some(defines.reading(index, &agent.readings, 1.0))
}
