//! The machines being watched, and what their feed tells of them.

use std::sync::Arc;
use std::time::SystemTime;

use super::{App, Effect, Notice, View};
use crate::feed::{Backlog, Command, History, Update};
use crate::model::display::{MIN_INTERVAL, event_line, pluralize};
use crate::model::{AgentFrame, EventKind, Frame, Selection, State, VerdictKind};
use crate::ui::Tone;
use crate::ui::keymap::Action;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mode {
    Local,
    /// Through ssh.
    Hosts,
    /// Through Prometheus.
    Fleet,
    Replay(Playback),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Playback {
    pub start: SystemTime,
    pub end: SystemTime,
    pub speed: f64,
    pub is_playing: bool,
}

impl Playback {
    pub fn pace(self) -> Option<f64> {
        self.is_playing.then_some(self.speed)
    }
}

pub struct Host {
    /// Empty until a host that was not named has been heard of.
    pub name: Arc<str>,
    /// Why it cannot be reached.
    pub trouble: Option<String>,
    pub selection: Selection,
    pub live: History,
    /// Its frame when the view was paused.
    pub(super) held: Option<Arc<Frame>>,
    recorder: Option<Backlog>,
}

impl Host {
    pub fn new(name: &str, selection: Selection, history: usize) -> Self {
        Self {
            name: name.into(),
            trouble: None,
            selection,
            live: History::new(history),
            held: None,
            recorder: None,
        }
    }

    pub fn frame(&self) -> Option<&Arc<Frame>> {
        self.held.as_ref().or(self.live.shown())
    }

    /// GPUs and partitions that somebody should look at.
    pub fn suspects(&self) -> impl Iterator<Item = &AgentFrame> {
        let is_suspect = |agent: &&AgentFrame| {
            let is_held_back = agent
                .verdict
                .as_ref()
                .is_some_and(|verdict| verdict.kind == VerdictKind::Throttled);
            let is_broken = matches!(agent.state, State::Gone | State::Unresponsive)
                || agent.value("ecc.uncorrected") > Some(0.0);
            agent.id().parent().is_none() && (is_broken || is_held_back || agent.outlier.is_some())
        };
        self.frame()
            .filter(|_| self.trouble.is_none())
            .into_iter()
            .flat_map(|frame| &frame.agents)
            .filter(is_suspect)
    }
}

impl App {
    pub fn watch(&mut self, mode: Mode, names: &[String]) {
        self.mode = mode;
        if !names.is_empty() {
            self.hosts = names.iter().map(|name| self.new_host(name)).collect();
        }
        if mode == Mode::Fleet || names.len() > 1 {
            self.view = View::Fleet;
        }
    }

    fn new_host(&self, name: &str) -> Host {
        Host::new(name, self.selection().clone(), self.capacity)
    }

    pub(in crate::ui) fn host(&self) -> &Host {
        &self.hosts[self.current]
    }

    pub(in crate::ui) fn has_several_hosts(&self) -> bool {
        matches!(self.mode, Mode::Hosts | Mode::Fleet)
    }

    pub(in crate::ui) fn shows_simulation(&self) -> bool {
        let shown = if self.view == View::Fleet {
            &self.hosts[..]
        } else {
            std::slice::from_ref(self.host())
        };
        shown.iter().filter_map(Host::frame).any(|frame| frame.simulated)
    }

    pub(in crate::ui) fn is_recording(&self) -> bool {
        self.hosts.iter().any(|host| host.recorder.is_some())
    }

    pub fn selection(&self) -> &Selection {
        &self.host().selection
    }

    pub fn selections(&self) -> impl Iterator<Item = (Arc<str>, &Selection)> {
        self.hosts.iter().map(|host| (host.name.clone(), &host.selection))
    }

    /// Changes what every host collects, or only the one on screen.
    pub(super) fn reselect(&mut self, everywhere: bool, change: impl Fn(&mut Selection)) -> Effect {
        let hosts =
            self.hosts.iter_mut().enumerate().filter(|&(nth, _)| everywhere || nth == self.current);
        let orders = hosts.map(|(_, host)| {
            change(&mut host.selection);
            Command::Select(host.name.clone(), host.selection.clone())
        });
        Effect::Commands(orders.collect())
    }

    pub(super) fn receive(&mut self, update: Update) {
        match update {
            Update::Frame(frame) => self.take_frame(frame, None),
            Update::Lost(frame, cause) => self.take_frame(frame, Some(cause)),
            Update::Past(history) => {
                if let Some(nth) = history.shown().map(|frame| self.place_of(&frame.host)) {
                    self.hosts[nth].live = *history;
                    self.interval = self.history().store().duration(1, self.interval);
                }
            }
            Update::Round(complaint) => self.complaint = complaint,
            Update::End => {
                if let Mode::Replay(playback) = &mut self.mode {
                    playback.is_playing = false;
                    self.say(Tone::Text, "The recording ends here");
                }
            }
        }
    }

    fn place_of(&mut self, name: &Arc<str>) -> usize {
        if !self.has_several_hosts() || self.hosts[0].name.is_empty() {
            self.hosts[0].name = name.clone();
        }
        self.hosts.iter().position(|host| host.name == *name).unwrap_or_else(|| {
            self.hosts.push(self.new_host(name));
            self.hosts.len() - 1
        })
    }

    fn take_frame(&mut self, frame: Frame, trouble: Option<String>) {
        let (nth, frame) = (self.place_of(&frame.host), Arc::new(frame));
        if nth == self.current {
            self.announce(&frame);
        }
        // Prometheus has the past of the others, should they be looked at.
        let keeps_past = self.mode != Mode::Fleet || self.focus == Some(nth);
        let host = &mut self.hosts[nth];
        host.trouble = trouble;
        if let Some(recorder) = &mut host.recorder
            && !recorder.offer(&frame)
        {
            host.recorder = None;
        }
        if keeps_past { host.live.push(frame) } else { host.live = History::of_only(frame) }
    }

    /// What the user asked to be told of, or must not miss, shows in any view.
    fn announce(&mut self, frame: &Frame) {
        let is_replay = matches!(self.mode, Mode::Replay(_));
        if is_replay {
            self.interval = frame.window.max(MIN_INTERVAL);
        }
        self.notice = self.notice.take().and_then(|notice| {
            Some(Notice { time_left: notice.time_left.checked_sub(frame.window)?, ..notice })
        });
        if let Some(cost) = frame.cost_note().filter(|_| !self.has_stated_cost) {
            let release = self.keymap.label(Action::Release).unwrap_or_default();
            self.say(Tone::Warning, format!("Note: {cost}. {release} releases them."));
            self.has_stated_cost = true;
        }
        let is_watching = self.view != View::Events && self.frozen.is_none() && !is_replay;
        if let Some(event) = frame
            .events
            .iter()
            .rfind(|event| is_watching && EventKind::CRITICAL.contains(&event.kind))
        {
            self.say(Tone::of_event(event), event_line(event));
        }
    }

    /// The fleet view's rows, as places among the hosts, and which one is selected.
    pub(in crate::ui) fn listed_hosts(&self) -> (Vec<usize>, usize) {
        let words = |host: &Host| {
            let agents = || host.frame().into_iter().flat_map(|frame| &frame.agents);
            let verdicts = agents().filter_map(|agent| Some(agent.verdict.as_ref()?.kind.words()));
            let jobs = agents()
                .flat_map(|agent| &agent.processes.list)
                .filter_map(|process| process.info.job.clone());
            let flags = [
                host.trouble.as_ref().map(|_| "lost"),
                agents().any(|agent| agent.outlier.is_some()).then_some("odd"),
            ];
            Vec::from_iter(
                [host.name.to_string()]
                    .into_iter()
                    .chain(verdicts)
                    .chain(jobs)
                    .chain(flags.into_iter().flatten().map(String::from)),
            )
            .join(" ")
        };
        let is_listed = |&nth: &usize| {
            !self.hosts[nth].name.is_empty() && self.host_filter.passes(|| words(&self.hosts[nth]))
        };
        let mut rows: Vec<_> = (0..self.hosts.len()).filter(is_listed).collect();
        rows.sort_by_cached_key(|&nth| {
            let host = &self.hosts[nth];
            let worry = if self.worst_first {
                2 * host.suspects().count() + usize::from(host.trouble.is_some())
            } else {
                0
            };
            (std::cmp::Reverse(worry), host.name.len(), host.name.clone())
        });
        let cursor = rows.iter().position(|&nth| nth == self.current).unwrap_or(0);
        (rows, cursor)
    }

    pub(super) fn act_on_hosts(&mut self, action: Action) {
        let (rows, cursor) = self.listed_hosts();
        if matches!(action, Action::Sort | Action::Reverse) {
            self.worst_first ^= true;
            self.say(
                Tone::Text,
                if self.worst_first { "Hosts with trouble come first" } else { "Hosts go by name" },
            );
        } else if let Some(to) = self.moved(cursor, rows.len(), action) {
            self.turn_to(rows[to]);
        }
    }

    pub(super) fn turn_to(&mut self, host: usize) {
        if std::mem::replace(&mut self.current, host) != host && self.frozen.is_some() {
            self.frozen = Some(self.host().live.clone());
        }
    }

    /// Tells the feed which host is on screen, once that has changed.
    pub(super) fn refocus(&mut self) -> Option<Effect> {
        if self.mode != Mode::Fleet
            || self.view == View::Fleet
            || self.focus == Some(self.current)
            || self.host().name.is_empty()
        {
            return None;
        }
        // What is fetched replaces what a pause would hold.
        self.resume();
        self.hosts.iter_mut().for_each(|host| host.recorder = None);
        self.focus = Some(self.current);
        Some(Effect::Commands(vec![Command::Focus(self.host().name.clone())]))
    }

    pub(super) fn toggle_recording(&mut self) -> Option<Effect> {
        let Some(dropped) =
            self.hosts.iter_mut().filter_map(|host| Some(host.recorder.take()?.dropped)).next()
        else {
            return Some(Effect::Record);
        };
        if dropped > 0 {
            self.say(
                Tone::Warning,
                format!("The disk was too slow for {}", pluralize(dropped, "frame", "frames")),
            );
        }
        None
    }

    pub fn frames_held(&self) -> impl Iterator<Item = Frame> + Send + use<> {
        self.host().live.frames()
    }

    /// The frames of the host on screen go to `recorder` from now on.
    pub fn record_with(&mut self, recorder: Backlog) {
        self.hosts[self.current].recorder = Some(recorder);
    }
}
