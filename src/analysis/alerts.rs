//! The user's own conditions, such as `temp.junction > 95 for 10s`.

use std::collections::HashMap;
use std::time::Duration;

use super::debouncer::{Debouncer, Hold};
use crate::model::display::{parse_duration, quantity};
use crate::model::formula::{BoundDefines, Comparison, Defines, check_in_frame, check_names};
use crate::model::{AgentFrame, AgentId, Event, EventKind, Frame, InputError, Pattern, Unit};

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
    comparison: Comparison,
    hold: Duration,
    /// The names of its sides among the defines.
    sides: [String; 2],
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
        let comparison = Comparison::parse(&words[..for_at.unwrap_or(words.len())].join(" "))?;
        let hold = match for_at {
            Some(at) => parse_duration(&words[at + 1..].join(" "))
                .map_err(|error| format!("'{text}': after 'for', {error}"))?,
            None => Duration::ZERO,
        };
        if self.list.is_empty() {
            self.defines = defines.clone();
        }
        let sides = self.defines.add_sides(&comparison)?;
        self.list.push(Alert { text: words.join(" "), source, comparison, hold, sides });
        Ok(())
    }

    pub fn texts(&self, source: AlertSource) -> Vec<String> {
        self.of_source(source).map(|alert| alert.text.clone()).collect()
    }

    /// The names of the metrics that the alerts from `source` read.
    pub fn inputs(&self, source: AlertSource) -> Vec<String> {
        let is_side =
            |name: &String| self.of_source(source).any(|alert| alert.sides.contains(name));
        let dependencies = self.defines.dependencies().unwrap_or_default().into_iter();
        dependencies.filter(|d| is_side(&d.metric)).flat_map(|d| d.inputs).collect()
    }

    pub fn has_flags(&self) -> bool {
        self.of_source(AlertSource::Flag).next().is_some()
    }

    /// The counters that alerts from flags need. Fails on one that no agent could ever raise.
    pub fn counters_needed(&self, survey: &Frame) -> Result<Vec<Pattern>, InputError> {
        for alert in self.of_source(AlertSource::Flag) {
            let mut own = survey.clone();
            own.agents.retain(|agent| alert.comparison.applies_to(&agent.agent));
            if own.agents.is_empty() {
                return Err(format!("'{}' names no agent that is watched", alert.text).into());
            }
            let sides = alert.sides.each_ref().map(|side| Pattern::new(side));
            check_in_frame(&own, |agents| check_names(agents, &sides, &self.defines))?;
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

    fn of_source(&self, source: AlertSource) -> impl Iterator<Item = &Alert> {
        self.list.iter().filter(move |alert| alert.source == source)
    }
}

/// Raises and ends alerts as frames come.
pub struct AlertMonitor {
    alerts: Alerts,
    agents: HashMap<AgentId, AgentAlerts>,
}

#[derive(Default)]
struct AgentAlerts {
    defines: BoundDefines,
    /// For each alert, whether it is raised.
    raised: Vec<Debouncer<bool>>,
}

impl AlertMonitor {
    pub fn new(alerts: Alerts) -> Self {
        Self { alerts, agents: HashMap::new() }
    }

    pub fn check(&mut self, agent: &AgentFrame, window: Duration, events: &mut Vec<Event>) {
        if self.alerts.list.is_empty() {
            return;
        }
        let state = self.agents.entry(agent.id()).or_default();
        let catalogues: Vec<_> =
            agent.catalogues.iter().filter(|c| !c.is_user_defined).cloned().collect();
        state.defines.rebind_if_changed(&catalogues, &self.alerts.defines);
        state.raised.resize(self.alerts.list.len(), Debouncer::default());

        for (alert, raised) in self.alerts.list.iter().zip(&mut state.raised) {
            if !alert.comparison.applies_to(&agent.agent) {
                continue;
            }
            let sides = alert.sides.each_ref().map(|side| evaluate(side, &state.defines, agent));
            let [Some((value, unit)), Some((threshold, _))] = sides else {
                // A gap neither raises an alert nor ends one.
                raised.interrupt();
                continue;
            };
            let holds = alert.comparison.holds(value, threshold);
            // The condition may have become true only at the very end of its first frame.
            let elapsed = if raised.is_disputed() { window } else { Duration::ZERO };
            let hold = if holds { Hold::of(alert.hold) } else { Hold::NONE };
            if raised.observe(holds, elapsed, hold).is_some() {
                let plain = agent.reading(&alert.comparison.sides[0]);
                let value = quantity(value, plain.map_or(unit, |reading| reading.metric.unit));
                let (kind, prefix) = if holds {
                    (EventKind::Alert, "")
                } else {
                    (EventKind::AlertEnd, "no longer ")
                };
                events.push(Event::new(
                    agent.id(),
                    kind,
                    format!("{prefix}{}: now {value}", alert.text),
                ));
            }
        }
    }
}

fn evaluate(name: &str, defines: &BoundDefines, agent: &AgentFrame) -> Option<(f64, Unit)> {
    let index = defines.catalogue.metrics.iter().position(|metric| metric.name == name)?;
    let reading = defines.reading(index, &agent.readings, 1.0);
    Some((reading.measured()?, reading.metric.unit))
}
