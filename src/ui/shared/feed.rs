//! The exchange with the feed: updates come in, and changes to what is collected go out.

use std::sync::Arc;

use super::{Playback, Shared};
use crate::feed::{Command, History, Update};
use crate::model::display::{MIN_INTERVAL, event_line};
use crate::model::{AgentFrame, EventKind, Frame, Metric, Selection, USAGES};
use crate::ui::keymap::Action;
use crate::ui::views::ViewId;
use crate::ui::{Effect, Tone};

/// Where frames come from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mode {
    Local,
    Ssh,
    Prometheus,
    Replay(Playback),
}

impl Mode {
    /// Whether hosts are told apart by their names, and have a view that lists them.
    pub fn is_remote(self) -> bool {
        matches!(
            self,
            Self::Ssh | Self::Prometheus | Self::Replay(Playback { has_hosts: true, .. })
        )
    }

    /// Whether the feed has each host's history, and sends that of the one in focus.
    fn sends_history(self) -> bool {
        matches!(self, Self::Prometheus | Self::Replay(Playback { has_hosts: true, .. }))
    }

    pub fn is_replay(self) -> bool {
        matches!(self, Self::Replay(_))
    }

    /// Whether we can choose what is collected.
    pub fn has_sampler(self) -> bool {
        matches!(self, Self::Local | Self::Ssh)
    }

    /// Why `action` is impossible in this mode, if it is.
    pub fn refusal(self, action: Action) -> Option<&'static str> {
        use Action::{Counters, Listen, Presets, Record, Release, SavePreset, Stacks, Start};
        let needs_sampler =
            matches!(action, Counters | Presets | SavePreset | Start | Release | Listen);
        match self {
            Self::Replay(_) if action == Record => {
                Some("This is already a recording; use `export` to extract part of it")
            }
            _ if action == Stacks && !self.has_sampler() => {
                Some("Stacks can be sampled only on this machine, or through --host.")
            }
            Self::Replay(_) if needs_sampler => Some("Counters cannot be changed in a replay."),
            Self::Prometheus if needs_sampler => {
                Some("Counters cannot be changed through Prometheus.")
            }
            _ => None,
        }
    }
}

impl Shared {
    pub fn receive(&mut self, update: Update) {
        match update {
            Update::Frame(frame) => self.receive_frame(Arc::new(frame), None),
            Update::Lost(frame, cause) => self.receive_frame(Arc::new(frame), Some(cause)),
            Update::Past(history) => {
                let Some(frame) = history.shown() else { return };
                let index = self.hosts.index_of(&frame.host, self.mode.is_remote());
                if self.mode.is_replay() {
                    self.jobs.clear();
                }
                self.hosts.list[index].history = *history;
                self.interval = self.history().store().duration(1, self.interval);
            }
            Update::Round(error) => self.hosts.server_error = error,
            Update::Warning(text) => self.notify(Tone::Warning, text),
            Update::End => {
                if let Mode::Replay(playback) = &mut self.mode {
                    playback.is_playing = false;
                    self.notify(Tone::Text, "The recording ends here");
                }
            }
        }
    }

    fn receive_frame(&mut self, frame: Arc<Frame>, lost: Option<String>) {
        let index = self.hosts.index_of(&frame.host, self.mode.is_remote());
        if index == self.hosts.index {
            self.update_notice(&frame);
        }
        if self.mode.is_replay() && index == self.hosts.index {
            self.interval = frame.window.max(MIN_INTERVAL);
        }
        self.jobs.add(&frame);
        let host = &mut self.hosts.list[index];
        host.lost = lost;
        if self.mode.sends_history() && self.hosts.fetched != Some(index) {
            host.history = History::of_only(frame);
        } else {
            host.history.push(frame);
        }
    }

    /// Expires the notice, and shows in any view what the user must not miss.
    fn update_notice(&mut self, frame: &Frame) {
        if let Some(notice) = &mut self.notice {
            match notice.time_left.checked_sub(frame.window) {
                Some(time_left) => notice.time_left = time_left,
                None => self.notice = None,
            }
        }
        if !frame.window.is_zero() && !std::mem::replace(&mut self.has_checked_pins, true) {
            let readings = frame.agents.iter().flat_map(AgentFrame::all_readings);
            let names =
                Vec::from_iter(readings.map(|it| &it.metric).chain(&*USAGES).map(|it| &it.name));
            let is_missing =
                |pin: &&String| !names.iter().any(|name| name.eq_ignore_ascii_case(pin));
            if let Some(pin) = self.options.pinned.iter().find(is_missing) {
                self.notify(
                    Tone::Warning,
                    format!("The config pins '{pin}', and no metric of that name is collected."),
                );
            }
        }
        let cost = if self.has_shown_cost_note { None } else { frame.cost_note() };
        if let Some(cost) = cost {
            let key = self.options.keymap.label(Action::Release).unwrap_or_default();
            self.notify(Tone::Warning, format!("Note: {cost}. {key} releases them."));
            self.has_shown_cost_note = true;
        }
        let is_live = !self.hosts.is_paused() && !self.mode.is_replay();
        let critical = frame.events.iter().rfind(|event| EventKind::CRITICAL.contains(&event.kind));
        if let Some(event) = critical.filter(|_| is_live && self.view != ViewId::Events) {
            let host =
                if self.mode.is_remote() { format!("{} ", frame.host) } else { String::new() };
            self.notify(Tone::of_event(event), host + &event_line(event));
        }
    }

    /// Asks the feed for the history of a host that has just been opened. A replay needs that of
    /// the selected host in the Hosts view too, for its events.
    pub fn fetch_history(&mut self) {
        let index = self.hosts.index;
        let name = self.hosts.current().name.clone();
        let is_wanted = (!self.view.is_of_all_hosts() || self.mode.is_replay()) && !name.is_empty();
        if self.mode.sends_history() && is_wanted && self.hosts.fetched != Some(index) {
            // A pause would hide the history that arrives.
            self.hosts.resume();
            if !self.records_all_hosts {
                self.stop_recording();
            }
            self.hosts.fetched = Some(index);
            self.effects.push(Effect::Send(Command::Focus(name)));
        }
    }

    /// It is of all hosts, except where one of Prometheus's is open: only that has all its metrics.
    pub fn toggle_recording(&mut self) {
        if self.is_recording {
            return self.stop_recording();
        }
        self.is_recording = true;
        self.records_all_hosts = self.mode != Mode::Prometheus || self.view == ViewId::Hosts;
        let current = self.hosts.current();
        let (host, recorded) = match self.records_all_hosts {
            true => (None, &self.hosts.list[..]),
            false => (Some(current.name.clone()), std::slice::from_ref(current)),
        };
        let histories = Vec::from_iter(recorded.iter().map(|host| host.history.frames()));
        let history = Box::new(histories.into_iter().flatten());
        self.effects.push(Effect::StartRecording { host, host_count: recorded.len(), history });
    }

    fn stop_recording(&mut self) {
        if std::mem::take(&mut self.is_recording) {
            self.effects.push(Effect::StopRecording);
        }
    }

    /// What the host on screen collects.
    pub fn selection(&self) -> &Selection {
        &self.hosts.current().selection
    }

    pub fn is_selected(&self, agent: &AgentFrame, metric: &Metric) -> bool {
        self.selection().includes(agent.id(), agent.agent.identity.arch.as_deref(), metric)
    }

    /// Changes what the host on screen collects.
    pub fn select_here(&mut self, change: impl Fn(&mut Selection)) {
        self.select_on(self.hosts.index, change);
    }

    pub fn select_everywhere(&mut self, change: impl Fn(&mut Selection)) {
        for index in 0..self.hosts.list.len() {
            self.select_on(index, &change);
        }
    }

    fn select_on(&mut self, index: usize, change: impl Fn(&mut Selection)) {
        let host = &mut self.hosts.list[index];
        change(&mut host.selection);
        self.effects.push(Effect::Send(Command::Select(host.name.clone(), host.selection.clone())));
    }

    /// Adds the first preset to whatever is selected.
    pub fn start_counters(&mut self) {
        let Some(preset) = self.options.presets.first() else { return };
        let patterns = preset.patterns();
        self.select_everywhere(|selection| *selection = selection.extended_by(patterns.clone()));
    }

    pub fn release_counters(&mut self) {
        self.notify(
            Tone::Good,
            "Counters, stacks and driver events are released. Sensors are still read.",
        );
        self.select_everywhere(|selection| *selection = selection.released());
    }

    pub fn toggle_stacks(&mut self) {
        let is_wanted = !self.selection().wants_stacks;
        let text = match is_wanted {
            true => "Sampling Python stacks. Findings about the host will soon name their lines.",
            false => "Stacks are no longer sampled.",
        };
        self.notify(Tone::Good, text);
        self.select_everywhere(|selection| selection.wants_stacks = is_wanted);
    }

    pub fn toggle_driver_events(&mut self) {
        let is_wanted = !self.selection().wants_driver_events;
        if is_wanted {
            let text = "Listening to the driver. No GPU can be repartitioned meanwhile.";
            self.notify(Tone::Warning, text);
        } else {
            self.notify(Tone::Good, "Driver events are released.");
        }
        self.select_everywhere(|selection| selection.wants_driver_events = is_wanted);
    }
}
