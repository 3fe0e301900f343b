//! Changes in one agent. A gap is no change: each rule waits for the next real value.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::model::display::{counted, short_duration};
use crate::model::{AgentFrame, Event, EventKind, Frame, GapKind, Kind, State, Task};

/// Percent of the time from which throttling begins, and below which it ends.
const THROTTLED: f64 = 20.0;
const UNTHROTTLED: f64 = 5.0;
/// A job that brushes its limit in every step is one episode, not hundreds.
const CALM: Duration = Duration::from_secs(10);

const ERRORS: [(&str, EventKind, &str); 2] = [
    ("ecc.corrected", EventKind::EccCorrected, "corrected"),
    ("ecc.uncorrected", EventKind::EccUncorrected, "uncorrectable"),
];

#[derive(Default)]
pub struct Memory {
    /// `None` until it has been seen, unless it came late.
    state: Option<State>,
    partitions: Option<usize>,
    episodes: [Option<Episode>; 2],
    errors: [Option<f64>; ERRORS.len()],
    links: BTreeMap<u16, bool>,
    tasks: Option<Vec<Arc<Task>>>,
}

#[derive(Clone, Copy, Default)]
struct Episode {
    length: Duration,
    calm: Duration,
}

impl Memory {
    pub fn new(came_late: bool) -> Self {
        Self { state: came_late.then_some(State::Gone), ..Self::default() }
    }

    pub fn compare(
        &mut self,
        agent: &AgentFrame,
        partitions: usize,
        frame: &Frame,
        events: &mut Vec<Event>,
    ) {
        let mut say = |kind, message| events.push(Event::new(agent.id(), kind, message));
        // A partition shares its GPU's fate.
        if agent.id().kind() != Kind::Partition {
            self.state(agent.state, &mut say);
            self.partitions(partitions, &mut say);
            self.throttles(agent, frame.window, &mut say);
            self.errors(agent, &mut say);
            self.links(agent, frame, &mut say);
        }
        self.processes(agent, events);
    }

    fn state(&mut self, state: State, say: &mut impl FnMut(EventKind, String)) {
        let (kind, message) = match (self.state.replace(state), state) {
            (before, _) if before == Some(state) => return,
            (_, State::Gone) => (EventKind::AgentGone, "the device is gone"),
            (_, State::Unresponsive) => (EventKind::AgentUnresponsive, "its sensors do not answer"),
            (Some(State::Gone), _) => (EventKind::AgentBack, "the device has appeared"),
            (Some(State::Unresponsive), _) => (EventKind::AgentBack, "its sensors answer again"),
            _ => return,
        };
        say(kind, message.into());
    }

    fn partitions(&mut self, count: usize, say: &mut impl FnMut(EventKind, String)) {
        if let Some(before) = self.partitions.replace(count).filter(|&before| before != count) {
            let after = counted(count, "partition", "partitions");
            say(EventKind::Repartition, format!("repartitioned from {before} to {after}"));
        }
    }

    fn throttles(
        &mut self,
        agent: &AgentFrame,
        window: Duration,
        say: &mut impl FnMut(EventKind, String),
    ) {
        let causes = [("heat", agent.time_too_hot()), ("its power limit", agent.time_capped())];
        for ((cause, share), episode) in causes.into_iter().zip(&mut self.episodes) {
            match episode {
                None if share >= Some(THROTTLED) => {
                    *episode = Some(Episode { length: window, calm: Duration::ZERO });
                    say(EventKind::ThrottleBegin, format!("throttled by {cause}"));
                }
                None => {}
                Some(Episode { length, calm }) => {
                    *length += window;
                    *calm = match share {
                        Some(..UNTHROTTLED) => *calm + window,
                        Some(_) => Duration::ZERO,
                        None => *calm,
                    };
                    if *calm >= CALM {
                        let [length, calm] = [*length - *calm, *calm].map(short_duration);
                        say(
                            EventKind::ThrottleEnd,
                            format!("throttling by {cause} ended {calm} ago, after {length}"),
                        );
                        *episode = None;
                    }
                }
            }
        }
    }

    fn errors(&mut self, agent: &AgentFrame, say: &mut impl FnMut(EventKind, String)) {
        for ((metric, kind, what), known) in ERRORS.iter().zip(&mut self.errors) {
            let Some(total) = agent.value(metric) else { continue };
            if let Some(before) = known.replace(total).filter(|&before| total > before) {
                let new = counted((total - before) as usize, "error", "errors");
                say(*kind, format!("{what} ECC: {new} more, {total} in all"));
            }
        }
    }

    fn links(
        &mut self,
        agent: &AgentFrame,
        frame: &Frame,
        say: &mut impl FnMut(EventKind, String),
    ) {
        for (port, is_up) in agent.link_states() {
            if self.links.insert(port, is_up) == Some(!is_up) {
                let to = frame
                    .peer_on(agent, port)
                    .map(|peer| format!(" to {}", peer.id()))
                    .unwrap_or_default();
                let (kind, state) =
                    if is_up { (EventKind::LinkUp, "up") } else { (EventKind::LinkDown, "down") };
                say(kind, format!("{} port {port}{to} is {state}", agent.fabric().title));
            }
        }
    }

    fn processes(&mut self, agent: &AgentFrame, events: &mut Vec<Event>) {
        // A list that only lacks other users' clients lacks them steadily.
        if agent.processes.gap.as_ref().is_some_and(|gap| gap.kind != GapKind::Denied) {
            return;
        }
        let now = || agent.processes.list.iter().map(|process| &process.task);
        let before = self.tasks.get_or_insert_with(|| now().cloned().collect());
        if before.iter().eq(now()) {
            return;
        }
        let event = |task: &Task, kind, what: &str| {
            let user = task.user.as_ref().map(|user| format!(" of {user}")).unwrap_or_default();
            let job = task.job.as_ref().map(|job| format!(", job {job},")).unwrap_or_default();
            let message = format!("{}{user}{job} {what}", task.title());
            Event { pid: Some(task.pid), ..Event::new(agent.id(), kind, message) }
        };
        let ended = before.iter().filter(|old| now().all(|task| task.pid != old.pid));
        events.extend(ended.map(|task| event(task, EventKind::ProcessEnd, "left the GPU")));
        let started = now().filter(|task| before.iter().all(|old| task.pid != old.pid));
        events.extend(
            started.map(|task| event(task, EventKind::ProcessStart, "began to use the GPU")),
        );
        *before = now().cloned().collect();
    }
}
