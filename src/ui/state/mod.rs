//! Everything that the screen shows, and how events change it.

mod choosing;
mod filter;
mod hosts;
mod input;
mod picker;
mod processes;
mod table;
mod time;
mod views;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crossterm::event::{KeyEvent, MouseEvent};
use ratatui::layout::Rect;
use tui_input::Input;

pub use self::filter::Filter;
pub use self::hosts::{Host, Mode, Playback};
pub use self::picker::{Picker, Row};
pub use self::processes::{FIELDS, Field, ProcessRow, ProcessTable};
pub use self::table::{Column, Sort, is_unsupported};
use super::keymap::{Action, Keymap};
use super::theme::{Theme, Tone};
use crate::analysis::{OwnedBy, Owner};
use crate::feed::{Command, History, Update};
use crate::model;
use crate::model::{AgentFrame, AgentId, Frame, Preset, ProcessInfo, Reading, Selection};
use crate::os::output::Overwrite;

const NOTICE_TIME: Duration = Duration::from_secs(10);

pub enum Event {
    Update(Update),
    Key(KeyEvent),
    Mouse(MouseEvent),
    Notice(Notice),
    Resize,
    Repaint,
    Suspend,
    Quit,
}

/// What the app needs done outside itself.
#[derive(Debug)]
pub enum Effect {
    Commands(Vec<Command>),
    /// Begin to record the host on screen.
    Record,
    WriteSnapshot(Arc<Frame>),
    SavePreset(Preset, Overwrite),
    /// By its place among the signals on offer.
    Signal(Arc<ProcessInfo>, usize),
    Repaint,
    Suspend,
    Quit,
}

/// A line that stays until the next key, or for a few seconds.
pub struct Notice {
    pub tone: Tone,
    pub text: String,
    time_left: Duration,
}

impl Notice {
    pub fn new(tone: Tone, text: impl Into<String>) -> Self {
        Self { tone, text: text.into(), time_left: NOTICE_TIME }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum View {
    Fleet,
    Overview,
    Agent,
    Links,
    Processes,
    Events,
}

/// In their order, each with its action and its title.
const VIEWS: [(View, Action, &str); 6] = [
    (View::Fleet, Action::Fleet, "Hosts"),
    (View::Overview, Action::Overview, "Overview"),
    (View::Agent, Action::AgentView, "Agent"),
    (View::Links, Action::Links, "Links"),
    (View::Processes, Action::Processes, "Procs"),
    (View::Events, Action::Events, "Events"),
];

pub enum Dialog {
    Help { scroll: usize },
    Presets { cursor: usize },
    SavePreset { name: Input, is_confirming: bool },
    Signal { task: Arc<ProcessInfo>, cursor: usize, is_confirming: bool },
}

/// Something on screen that a click can land on.
#[derive(Debug, Clone, PartialEq)]
pub enum Target {
    Action(Action),
    Agent(AgentId),
    Metric(String),
    Sort(Column),
    Field(Field),
    Process((AgentId, u32)),
    Event(usize),
    /// By its place among the hosts, and perhaps one agent of it.
    Host(usize, Option<AgentId>),
    Time(SystemTime),
    /// A row of the picker or of a dialog.
    Row(usize),
    Checkbox(usize),
    Nothing,
}

/// What the last drawing learnt about the screen.
#[derive(Default)]
pub struct Geometry {
    /// Later ones lie on top.
    pub targets: Vec<(Rect, Target)>,
    /// The first visible row of each list.
    pub scroll: [usize; 10],
    /// The height of the list that has the cursor.
    pub page: usize,
    pub last_help_line: usize,
    pub process_fields: Vec<Field>,
}

pub struct App {
    pub theme: Theme,
    pub themes: Vec<Theme>,
    pub presets: Vec<Preset>,
    pub ascii: bool,
    pub keymap: Keymap,
    pub notice: Option<Notice>,
    pub owner: Owner,
    pub mine: Option<OwnedBy>,
    pub(super) interval: Duration,
    has_stated_cost: bool,
    pub(super) mode: Mode,
    /// Never empty.
    pub(super) hosts: Vec<Host>,
    /// The host on screen, and the one whose past Prometheus has been asked for.
    pub(super) current: usize,
    focus: Option<usize>,
    /// What is wrong with the Prometheus server.
    pub(super) complaint: Option<String>,
    pub(super) host_filter: Filter,
    worst_first: bool,
    /// Frames of history for each host.
    capacity: usize,
    /// While paused: the history as it was.
    pub(super) frozen: Option<History>,
    pub(super) view: View,
    pub(super) picker: Option<Picker>,
    pub(super) dialog: Option<Dialog>,
    agent: Option<AgentId>,
    pub(super) metric: Option<String>,
    /// GPUs whose partitions are hidden.
    pub(super) folded: BTreeSet<AgentId>,
    pub(super) sort: Sort,
    pub(super) process_table: ProcessTable,
    pub(super) process_filter: Filter,
    pub(super) event_filter: Filter,
    /// `None` follows the newest, or the cursor in time.
    event: Option<model::Event>,
    pub(super) shows_inbound: bool,
    /// How many frames the charts cover.
    pub(super) span: usize,
    pub(super) maximised: bool,
    pub(super) geometry: Geometry,
}

impl App {
    pub fn new(
        theme: Theme,
        keymap: Keymap,
        selection: Selection,
        interval: Duration,
        history: usize,
    ) -> Self {
        Self {
            theme,
            themes: Vec::new(),
            presets: Vec::new(),
            ascii: false,
            keymap,
            notice: None,
            owner: Owner::default(),
            mine: None,
            interval,
            has_stated_cost: false,
            mode: Mode::Local,
            hosts: vec![Host::new("", selection, history)],
            current: 0,
            focus: None,
            complaint: None,
            host_filter: Filter::default(),
            worst_first: false,
            capacity: history,
            frozen: None,
            view: View::Overview,
            picker: None,
            dialog: None,
            agent: None,
            metric: None,
            folded: BTreeSet::new(),
            sort: Sort::default(),
            process_table: ProcessTable::default(),
            process_filter: Filter::default(),
            event_filter: Filter::default(),
            event: None,
            shows_inbound: false,
            span: history.min(views::DEFAULT_SPAN),
            maximised: false,
            geometry: Geometry::default(),
        }
    }

    pub fn handle(&mut self, event: Event) -> Option<Effect> {
        let (effect, is_listing) = (self.react_to(event), self.picker.is_some());
        // Opening or closing the picker and changing the view have no effect of their own.
        if self.selection().is_listing != is_listing {
            return Some(self.reselect(false, |selection| selection.is_listing = is_listing));
        }
        effect.or_else(|| self.refocus())
    }

    fn react_to(&mut self, event: Event) -> Option<Effect> {
        match event {
            Event::Key(key) => return self.press(key),
            Event::Mouse(mouse) => return self.point(mouse),
            Event::Repaint => return Some(Effect::Repaint),
            Event::Suspend => return Some(Effect::Suspend),
            Event::Quit => return Some(Effect::Quit),
            Event::Resize => {}
            Event::Notice(notice) => self.notice = Some(notice),
            Event::Update(update) => self.receive(update),
        }
        None
    }

    /// The history on screen.
    pub(super) fn history(&self) -> &History {
        self.frozen.as_ref().unwrap_or(&self.host().live)
    }

    pub(super) fn frame(&self) -> Option<&Arc<Frame>> {
        self.history().shown()
    }

    /// The selected agent; or its parent or the first, if it is no longer there.
    pub(super) fn agent(&self) -> Option<&AgentFrame> {
        let agents = self.own_agents();
        let find = |id| agents.iter().find(|agent| agent.id() == id);
        self.agent
            .and_then(|id| find(id).or_else(|| find(id.parent()?)))
            .or(agents.first())
            .copied()
    }

    /// All agents, or only the user's own.
    pub(super) fn own_agents(&self) -> Vec<&AgentFrame> {
        let Some(frame) = self.frame() else { return Vec::new() };
        let own = self.mine.map(|mine| self.owner.agents(mine, frame));
        frame
            .agents
            .iter()
            .filter(|agent| own.as_ref().is_none_or(|own| own.contains(&agent.id())))
            .collect()
    }

    /// The views that there are.
    pub(super) fn views(&self) -> &'static [(View, Action, &'static str)] {
        &VIEWS[usize::from(!self.has_several_hosts())..]
    }

    /// The filter of the view on screen.
    fn filter(&mut self) -> Option<&mut Filter> {
        match self.view {
            _ if self.picker.is_some() || self.dialog.is_some() => None,
            View::Fleet => Some(&mut self.host_filter),
            View::Processes => Some(&mut self.process_filter),
            View::Events => Some(&mut self.event_filter),
            _ => None,
        }
    }

    /// The overview's rows.
    pub(super) fn listed_agents(&self) -> Vec<&AgentFrame> {
        let is_hidden =
            |agent: &AgentFrame| agent.id().parent().is_some_and(|p| self.folded.contains(&p));
        self.own_agents().into_iter().filter(|agent| !is_hidden(agent)).collect()
    }

    /// The agent view's rows, and which one is selected.
    pub(super) fn table(&self) -> (Vec<&Reading>, usize) {
        let rows = self.agent().map(|agent| self.sort.rows(agent, self.history(), self.span));
        let rows = rows.unwrap_or_default();
        let cursor = rows.iter().position(|row| Some(&row.metric.name) == self.metric.as_ref());
        (rows, cursor.unwrap_or(0))
    }

    fn say(&mut self, tone: Tone, text: impl Into<String>) {
        self.notice = Some(Notice::new(tone, text));
    }

    /// Where `action` takes a cursor in a list of `length`. `None` if it is no movement.
    fn moved(&self, cursor: usize, length: usize, action: Action) -> Option<usize> {
        let page = self.geometry.page.max(1);
        let to = match action {
            Action::Up => cursor.saturating_sub(1),
            Action::Down => cursor + 1,
            Action::PageUp => cursor.saturating_sub(page),
            Action::PageDown => cursor + page,
            Action::First => 0,
            Action::Last => length,
            _ => return None,
        };
        Some(to.min(length.checked_sub(1)?))
    }
}
