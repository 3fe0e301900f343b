//! What a recording lacks, and the events in it that matter.

use std::collections::BTreeMap;

use crate::model::{
    AgentId, Event, EventKind, Frame, Gap, GapKind, Reading, Severity, Usage, portable,
};

const MAX_EVENT_TIMES: usize = 300;

/// What has been seen in any frame.
#[derive(Default)]
pub struct Contents {
    has_processes: bool,
    has_host_side: bool,
    has_counters: bool,
    has_stacks: bool,
    stacks_gap: Option<Gap>,
    /// The first of each kind on each agent, with the count of them all.
    events: BTreeMap<(EventKind, Option<AgentId>), Event>,
    pub event_times: Vec<Event>,
}

impl Contents {
    pub fn push(&mut self, frame: &Frame) {
        for agent in frame.agents.iter().filter(|agent| agent.id() != AgentId::Cpu) {
            let processes = &agent.processes.list;
            self.has_processes |= !processes.is_empty();
            self.has_host_side =
                self.has_host_side || processes.iter().any(|it| it.value(Usage::Cpu).is_some());
            // NVIDIA's sensors have the matrix units, from counters that the driver runs.
            let is_counter =
                |it: &Reading| !it.metric.is_sensor() || it.metric.name == portable::MATRIX_BUSY;
            self.has_counters = self.has_counters || agent.readings.iter().any(is_counter);
        }
        for stacks in &frame.stacks {
            self.has_stacks |= !stacks.samples.is_empty();
            let is_lasting =
                |gap: &&Gap| !matches!(gap.kind, GapKind::NotScheduled | GapKind::Stale);
            self.stacks_gap =
                stacks.gap.as_ref().filter(is_lasting).cloned().or(self.stacks_gap.take());
        }
        // Findings are judged anew, over the whole run.
        let matters = |it: &&Event| it.severity > Severity::Info && it.kind != EventKind::Finding;
        for event in frame.events.iter().filter(matters) {
            let first = self.events.entry((event.kind, event.agent));
            let first = first.or_insert_with(|| Event { count: 0, ..event.clone() });
            first.count = first.count.saturating_add(event.count);
            // The first of each kind is kept even once there is no room for repeats.
            if self.event_times.len() < MAX_EVENT_TIMES || first.count == event.count {
                self.event_times.push(event.clone());
            }
        }
    }

    /// The gravest first, and then by time.
    pub fn events(&self) -> Vec<Event> {
        let mut events = Vec::from_iter(self.events.values().cloned());
        events.sort_by_key(|event| (std::cmp::Reverse(event.severity), event.time));
        events
    }

    pub fn lacks(&self, has_command: bool) -> Vec<String> {
        let mut notes = Vec::new();
        if self.has_processes && !self.has_host_side {
            notes.push(
                "The recording has no figures of the job's CPU and workers, so it cannot show what an idle GPU waits for."
                    .into(),
            );
        }
        let missing = [
            (!has_command).then_some("the command's start and end (record FILE -- COMMAND)"),
            (!self.has_counters).then_some("hardware counters (--preset overview)"),
            (!self.has_stacks && self.stacks_gap.is_none()).then_some("stacks (--stacks)"),
        ];
        let missing = Vec::from_iter(missing.into_iter().flatten());
        notes.extend(
            (!missing.is_empty()).then(|| format!("Not recorded: {}.", missing.join(", "))),
        );
        notes.extend(
            self.stacks_gap.iter().map(|gap| format!("Stacks are missing: {}.", gap.reason())),
        );
        notes
    }
}
