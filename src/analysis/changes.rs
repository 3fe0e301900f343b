//! Events from changes between frames. A gap is no change: each rule waits for the next value.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use super::debouncer::{Debouncer, Hold};
use crate::model::display::{pluralize, short_duration};
use crate::model::{
    AgentFrame, AgentId, AgentKind, Event, EventKind, Frame, GapKind, ProcessInfo, Severity, State,
    VerdictKind, portable,
};

/// Percentages of the time: throttling begins at the first, and ends below the second.
const THROTTLE_BEGIN: f64 = 20.0;
const THROTTLE_END: f64 = 5.0;
/// A job that touches its limit in every step makes one episode, not hundreds.
const THROTTLE_END_HOLD: Hold = Hold::of(Duration::from_secs(10));

const ECC_COUNTS: [(&str, EventKind, &str); 2] = [
    (portable::ECC_CORRECTED, EventKind::EccCorrected, "corrected"),
    (portable::ECC_UNCORRECTED, EventKind::EccUncorrected, "uncorrectable"),
];

#[derive(Default)]
pub struct ChangeDetector {
    agents: HashMap<AgentId, PreviousState>,
    has_seen_a_frame: bool,
}

/// What was last known of one agent.
#[derive(Default)]
struct PreviousState {
    state: Option<State>,
    partitions: Option<usize>,
    thermal_throttling: Throttling,
    power_throttling: Throttling,
    ecc_counts: [Option<f64>; ECC_COUNTS.len()],
    links: BTreeMap<u16, bool>,
    processes: Option<Vec<Arc<ProcessInfo>>>,
}

#[derive(Default)]
struct Throttling {
    is_active: Debouncer<bool>,
    /// Since the episode began.
    elapsed: Duration,
    /// The gravest that the episode has been reported as.
    reported: Option<Severity>,
}

impl ChangeDetector {
    pub fn compare(&mut self, agent: &AgentFrame, frame: &Frame, events: &mut Vec<Event>) {
        // An agent that was missing from the first frame has appeared since.
        let state = self.has_seen_a_frame.then_some(State::Gone);
        let previous = self
            .agents
            .entry(agent.id())
            .or_insert_with(|| PreviousState { state, ..PreviousState::default() });
        // What happens to a GPU is reported once, and not again for each partition.
        if agent.id().kind() != AgentKind::Partition {
            events.extend(previous.compare_state(agent));
            events.extend(previous.compare_partitions(agent, frame));
            previous.compare_throttling(agent, frame.window, events);
            previous.compare_ecc(agent, events);
            previous.compare_links(agent, frame, events);
        }
        previous.compare_processes(agent, events);
    }

    pub fn end_frame(&mut self, frame: &Frame) {
        if self.agents.len() > frame.agents.len() {
            self.agents.retain(|&id, _| frame.agent(id).is_some());
        }
        self.has_seen_a_frame = true;
    }
}

impl PreviousState {
    fn compare_state(&mut self, agent: &AgentFrame) -> Option<Event> {
        let (kind, message) = match (self.state.replace(agent.state), agent.state) {
            (Some(before), now) if before == now => return None,
            (_, State::Gone) => (EventKind::AgentGone, "the device is gone"),
            (_, State::Unresponsive) => (EventKind::AgentUnresponsive, "its sensors do not answer"),
            (Some(State::Gone), _) => (EventKind::AgentBack, "the device has appeared"),
            (Some(State::Unresponsive), _) => (EventKind::AgentBack, "its sensors answer again"),
            _ => return None,
        };
        Some(Event::new(agent.id(), kind, message.into()))
    }

    fn compare_partitions(&mut self, agent: &AgentFrame, frame: &Frame) -> Option<Event> {
        let count = frame.partitions_of(agent.id()).len().max(1);
        let before = self.partitions.replace(count).filter(|&before| before != count)?;
        let message = format!(
            "repartitioned from {before} to {}",
            pluralize(count, "partition", "partitions")
        );
        Some(Event::new(agent.id(), EventKind::Repartition, message))
    }

    fn compare_throttling(
        &mut self,
        agent: &AgentFrame,
        window: Duration,
        events: &mut Vec<Event>,
    ) {
        // A healthy matrix product runs at the power limit too. The verdict tells them apart.
        let is_slowed = agent.verdict.as_ref().is_some_and(|it| it.kind == VerdictKind::Throttled);
        let of_power = if is_slowed { Severity::Warning } else { Severity::Info };
        let causes = [
            (
                &mut self.thermal_throttling,
                "heat",
                agent.thermal_throttle_percent(),
                Severity::Warning,
            ),
            (
                &mut self.power_throttling,
                "its power limit",
                agent.power_throttle_percent(),
                of_power,
            ),
        ];
        for (throttling, cause, percent, severity) in causes {
            throttling.elapsed += window;
            let Some(percent) = percent else { continue };
            if let Some(message) = throttling.observe(cause, percent, window) {
                events.push(Event::new(agent.id(), EventKind::ThrottleEnd, message));
            } else if percent >= THROTTLE_BEGIN && throttling.reported < Some(severity) {
                throttling.reported = Some(severity);
                let message = match severity {
                    Severity::Info => format!("running at {cause}"),
                    _ => format!("throttled by {cause}"),
                };
                let event = Event::new(agent.id(), EventKind::ThrottleBegin, message);
                events.push(Event { severity, ..event });
            }
        }
    }

    fn compare_ecc(&mut self, agent: &AgentFrame, events: &mut Vec<Event>) {
        for (&(metric, kind, adjective), known) in ECC_COUNTS.iter().zip(&mut self.ecc_counts) {
            let Some(total) = agent.value(metric) else { continue };
            if let Some(before) = known.replace(total).filter(|&before| total > before) {
                let new = pluralize((total - before) as usize, "error", "errors");
                events.push(Event::new(
                    agent.id(),
                    kind,
                    format!("{adjective} ECC: {new} more, {total} in all"),
                ));
            }
        }
    }

    fn compare_links(&mut self, agent: &AgentFrame, frame: &Frame, events: &mut Vec<Event>) {
        for (port, is_up) in agent.link_states() {
            if self.links.insert(port, is_up) == Some(!is_up) {
                let peer = frame.peer_on(agent, port).map(|peer| format!(" to {}", peer.id()));
                let (kind, state) =
                    if is_up { (EventKind::LinkUp, "up") } else { (EventKind::LinkDown, "down") };
                let message = format!(
                    "{} port {port}{} is {state}",
                    agent.fabric().title,
                    peer.unwrap_or_default()
                );
                events.push(Event::new(agent.id(), kind, message));
            }
        }
    }

    fn compare_processes(&mut self, agent: &AgentFrame, events: &mut Vec<Event>) {
        // A failed scan says nothing. One that only lacks other users' processes always lacks them.
        if agent.processes.gap.as_ref().is_some_and(|gap| gap.kind != GapKind::Denied) {
            return;
        }
        let now = || agent.processes.list.iter().map(|process| &process.info);
        let before = self.processes.get_or_insert_with(|| now().cloned().collect());
        if before.iter().eq(now()) {
            return;
        }
        for ended in before.iter().filter(|old| now().all(|new| new.pid != old.pid)) {
            events.push(process_event(agent.id(), ended, EventKind::ProcessEnd, "left the GPU"));
        }
        for started in now().filter(|new| before.iter().all(|old| new.pid != old.pid)) {
            events.push(process_event(
                agent.id(),
                started,
                EventKind::ProcessStart,
                "began to use the GPU",
            ));
        }
        *before = now().cloned().collect();
    }
}

impl Throttling {
    /// Describes the episode if it has now ended.
    fn observe(&mut self, cause: &str, percent: f64, window: Duration) -> Option<String> {
        if !self.is_active.state() {
            self.is_active.observe(percent >= THROTTLE_BEGIN, window, Hold::NONE);
            self.elapsed = window;
            return None;
        }
        let ago = self.is_active.observe(percent >= THROTTLE_END, window, THROTTLE_END_HOLD)?;
        self.reported = None;
        let length = short_duration(self.elapsed - ago);
        Some(format!("throttling by {cause} ended {} ago, after {length}", short_duration(ago)))
    }
}

fn process_event(agent: AgentId, process: &ProcessInfo, kind: EventKind, action: &str) -> Event {
    let user = process.user.as_ref().map(|user| format!(" of {user}")).unwrap_or_default();
    let job = process.job.as_ref().map(|job| format!(", job {job},")).unwrap_or_default();
    let message = format!("{}{user}{job} {action}", process.title());
    Event { pid: Some(process.pid), ..Event::new(agent, kind, message) }
}
