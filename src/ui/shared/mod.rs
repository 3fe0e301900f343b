//! The state that all views share: which host, time, agent and metric are being looked at.

mod feed;
mod hosts;
mod time;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use strum::VariantArray;

pub use self::feed::Mode;
pub use self::hosts::{Host, Hosts};
pub use self::time::{DEFAULT_SPAN, Playback};
use super::views::ViewId;
use super::{Effect, Keymap, Theme, Tone};
use crate::analysis::{FindingThresholds, JobLedger, OwnedBy, Owner};
use crate::feed::History;
use crate::model::{AgentFrame, AgentId, Event, Frame, Preset, Process};
use crate::os::time_zone::Zone;

const NOTICE_TIMEOUT: Duration = Duration::from_secs(10);

/// From the config and the flags. Keys can change `theme`, `presets`, `pinned` and `mine`.
pub struct Options {
    pub theme: Theme,
    pub themes: Vec<Theme>,
    pub presets: Vec<Preset>,
    pub keymap: Keymap,
    pub ascii: bool,
    pub zone: Zone,
    /// The metrics whose charts come first.
    pub pinned: Vec<String>,
    pub owner: Owner,
    pub mine: Option<OwnedBy>,
    pub thresholds: FindingThresholds,
}

/// Text on the bottom line, which stays until the next key or for a few seconds.
pub struct Notice {
    pub tone: Tone,
    pub text: String,
    time_left: Duration,
}

pub struct Shared {
    pub options: Options,
    pub mode: Mode,
    pub interval: Duration,
    pub hosts: Hosts,
    pub jobs: JobLedger,
    pub is_recording: bool,
    records_all_hosts: bool,
    pub view: ViewId,
    /// Only charts are shown.
    pub is_maximised: bool,
    /// How many frames charts, means and maxima cover.
    pub span: usize,
    /// It may be gone or filtered out: [`Self::agent`] gives the one to show.
    pub chosen_agent: Option<AgentId>,
    pub chosen_metric: Option<String>,
    /// `None` follows the newest event, or the time on screen.
    pub chosen_event: Option<Event>,
    /// GPUs whose partitions are hidden.
    pub folded: BTreeSet<AgentId>,
    pub notice: Option<Notice>,
    has_shown_cost_note: bool,
    has_checked_pins: bool,
    /// Those that the message being handled has caused so far.
    pub effects: Vec<Effect>,
}

impl Shared {
    pub fn new(options: Options, mode: Mode, hosts: Hosts, interval: Duration) -> Self {
        let lists_hosts = mode == Mode::Prometheus || hosts.list.len() > 1;
        Self {
            jobs: JobLedger::new(options.thresholds.clone()),
            options,
            mode,
            interval,
            span: hosts.capacity.min(DEFAULT_SPAN),
            hosts,
            is_recording: false,
            records_all_hosts: false,
            view: if lists_hosts { ViewId::Hosts } else { ViewId::Overview },
            is_maximised: false,
            chosen_agent: None,
            chosen_metric: None,
            chosen_event: None,
            folded: BTreeSet::new(),
            notice: None,
            has_shown_cost_note: false,
            has_checked_pins: false,
            effects: Vec::new(),
        }
    }

    pub fn notify(&mut self, tone: Tone, text: impl Into<String>) {
        self.notice = Some(Notice { tone, text: text.into(), time_left: NOTICE_TIMEOUT });
    }

    /// The history on screen.
    pub fn history(&self) -> &History {
        self.hosts.paused_history.as_ref().unwrap_or(&self.hosts.current().history)
    }

    /// The frame on screen.
    pub fn frame(&self) -> Option<&Arc<Frame>> {
        self.history().shown()
    }

    pub fn shows_simulation(&self) -> bool {
        let is_simulated = |host: &Host| host.frame().is_some_and(|frame| frame.simulated);
        match self.view.is_of_all_hosts() {
            true => self.hosts.list.iter().any(is_simulated),
            false => is_simulated(self.hosts.current()),
        }
    }

    pub fn all_agents(&self) -> &[AgentFrame] {
        self.frame().map_or(&[], |frame| &frame.agents)
    }

    /// Those that `mine` leaves.
    pub fn agents(&self) -> Vec<&AgentFrame> {
        let mut agents = Vec::from_iter(self.all_agents());
        if let Some((mine, frame)) = self.options.mine.zip(self.frame()) {
            let owned = self.options.owner.agents(mine, frame);
            agents.retain(|agent| owned.contains(&agent.id()));
        }
        agents
    }

    /// Whether `mine` leaves it.
    pub fn is_shown(&self, process: &Process) -> bool {
        self.options.mine.is_none_or(|by| self.options.owner.owns(by, &process.info))
    }

    /// Without the partitions of folded GPUs.
    pub fn unfolded_agents(&self) -> Vec<&AgentFrame> {
        let mut agents = self.agents();
        agents.retain(|agent| agent.id().parent().is_none_or(|gpu| !self.folded.contains(&gpu)));
        agents
    }

    /// The chosen agent; or, if that is not there, its GPU or the first agent.
    pub fn agent(&self) -> Option<&AgentFrame> {
        let agents = self.agents();
        let find = |id| agents.iter().find(|agent| agent.id() == id);
        let chosen = self.chosen_agent.and_then(|id| find(id).or_else(|| find(id.parent()?)));
        chosen.or(agents.first()).copied()
    }

    pub fn agent_id(&self) -> Option<AgentId> {
        self.agent().map(AgentFrame::id)
    }

    pub fn step_agent(&mut self, is_forward: bool) {
        let ids: Vec<_> = self.unfolded_agents().into_iter().map(AgentFrame::id).collect();
        if let Some(next) = self.agent_id().and_then(|id| cycle(&ids, id, is_forward)) {
            self.chosen_agent = Some(next);
        }
    }

    /// The views that this mode has.
    pub fn views(&self) -> Vec<ViewId> {
        let is_available = |&id: &ViewId| id != ViewId::Hosts || self.mode.is_remote();
        ViewId::VARIANTS.iter().copied().filter(is_available).collect()
    }

    pub fn step_view(&mut self, is_forward: bool) {
        self.view = cycle(&self.views(), self.view, is_forward).unwrap_or(self.view);
    }

    pub fn go_back(&mut self) {
        if self.is_maximised {
            self.is_maximised = false;
        } else if (self.view == ViewId::Overview || self.view.is_of_all_hosts())
            && self.mode.is_remote()
        {
            self.view = ViewId::Hosts;
        } else {
            self.view = ViewId::Overview;
        }
    }

    /// Skips a kind of ownership whose environment variables are not set.
    pub fn next_ownership(&mut self) {
        let Options { owner, mine, .. } = &mut self.options;
        let usable = OwnedBy::VARIANTS.iter().copied().filter(|&by| owner.check(by).is_ok());
        let choices: Vec<_> = usable.map(Some).chain([None]).collect();
        *mine = cycle(&choices, *mine, true).flatten();
        let text = match mine {
            None => "All GPUs",
            Some(OwnedBy::User) => "Only the GPUs on which you have a process",
            Some(OwnedBy::Job) => "Only the GPUs on which your Slurm job has a process",
            Some(OwnedBy::Visible) => "Only the GPUs that *_VISIBLE_DEVICES selects",
        };
        self.notify(Tone::Text, text);
    }

    pub fn toggle_pin(&mut self, metric: String) {
        let pinned = &mut self.options.pinned;
        let text = if pinned.iter().any(|name| name.eq_ignore_ascii_case(&metric)) {
            pinned.retain(|name| !name.eq_ignore_ascii_case(&metric));
            format!("{metric} is no longer pinned")
        } else {
            pinned.push(metric.clone());
            format!("{metric} is pinned to the overview. `charts` in the config keeps pins.")
        };
        self.notify(Tone::Text, text);
    }

    pub fn next_theme(&mut self) {
        let Options { theme, themes, .. } = &mut self.options;
        let following = themes.iter().skip_while(|other| other.name != theme.name).nth(1);
        if let Some(next) = following.or(themes.first()) {
            *theme = next.clone();
            self.notify(Tone::Text, format!("Theme: {}", self.options.theme.name));
        }
    }
}

/// The item after or before `current`, wrapping around at either end.
fn cycle<T: Copy + PartialEq>(items: &[T], current: T, is_forward: bool) -> Option<T> {
    let index = items.iter().position(|&item| item == current)?;
    let step = if is_forward { 1 } else { items.len() - 1 };
    Some(items[(index + step) % items.len()])
}
