//! Routes input to whatever is in front, and draws the layers: a view, the picker, a dialog.

use std::sync::Arc;
use std::time::Duration;

use crossterm::event::{
    KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};
use ratatui::buffer::Buffer;
use strum::VariantArray;

use super::keymap::Context;
use super::prelude::*;
use super::views::dialogs::{Dialog, Help, LoadPreset, SavePreset, SendSignal};
use super::views::picker::Picker;
use super::widgets::{ascii, footer, header, seek};
use super::{Hosts, Message, Options};
use crate::model::Selection;

const MIN_WIDTH: u16 = 36;
const MIN_HEIGHT: u16 = 8;

pub struct App {
    pub(super) shared: Shared,
    /// Indexed by [`ViewId`].
    views: Vec<Box<dyn View>>,
    picker: Option<Picker>,
    /// With the action that opened it, which also closes it.
    dialog: Option<(Action, Box<dyn Dialog>)>,
    /// What can be clicked on the screen last drawn. Later ones lie on top.
    targets: Vec<(Rect, Target)>,
}

impl App {
    pub fn new(options: Options, mode: Mode, hosts: Hosts, interval: Duration) -> Self {
        Self {
            shared: Shared::new(options, mode, hosts, interval),
            views: ViewId::VARIANTS.iter().map(|id| id.create()).collect(),
            picker: None,
            dialog: None,
            targets: Vec::new(),
        }
    }

    pub fn handle(&mut self, message: Message) -> Vec<Effect> {
        match message {
            Message::Update(update) => self.shared.receive(update),
            Message::Key(key) => self.handle_key(key),
            Message::Mouse(mouse) => self.handle_mouse(mouse),
            Message::Notice(tone, text) => self.notify(tone, text),
            Message::Redraw => {}
            Message::Action(action) => self.act(action),
        }
        // Sources load their full catalogues only while the picker lists them.
        let is_listing = self.picker.is_some();
        if self.shared.selection().is_listing != is_listing {
            self.shared.select_here(|selection| selection.is_listing = is_listing);
        }
        self.shared.fetch_history();
        std::mem::take(&mut self.shared.effects)
    }

    pub fn notify(&mut self, tone: Tone, text: String) {
        self.shared.notify(tone, text);
    }

    /// Each host's name, and what it collects.
    pub fn selections(&self) -> impl Iterator<Item = (Arc<str>, &Selection)> {
        self.shared.hosts.list.iter().map(|host| (host.name.clone(), &host.selection))
    }

    /// Tells the app that nothing is being recorded, whether or not it has asked for that.
    pub fn recording_ended(&mut self) {
        self.shared.is_recording = false;
    }

    fn is_view_in_front(&self) -> bool {
        self.picker.is_none() && self.dialog.is_none()
    }

    fn handle_key(&mut self, mut key: KeyEvent) {
        if key.kind == KeyEventKind::Release {
            return;
        }
        self.shared.notice = None;
        let is_picking = self.picker.is_some() && self.dialog.is_none();
        let context = if is_picking { Context::Picker } else { Context::Views };
        let action = self.shared.options.keymap.action(key, context);
        if action.is_none() && key.modifiers.contains(KeyModifiers::ALT) {
            // Esc and a quick key after it arrive as one key with Alt.
            self.act(Action::Back);
            key.modifiers.remove(KeyModifiers::ALT);
            return self.handle_key(key);
        }

        let is_edit = match key.code {
            KeyCode::Char(c) if key.modifiers.contains(KeyModifiers::CONTROL) => {
                c != 'c' && action.is_none()
            }
            // Names of metrics and presets have no blanks, so there Space keeps its action.
            KeyCode::Char(' ') => self.is_view_in_front(),
            KeyCode::Char(_) | KeyCode::Backspace | KeyCode::Delete => true,
            KeyCode::Left | KeyCode::Right => true,
            _ => false,
        };
        if is_edit && let Some(field) = self.text_field().filter(|field| field.is_typing) {
            field.edit(key);
        } else if let Some(action) = action {
            self.act(action);
        }
    }

    /// Of whatever is in front.
    fn text_field(&mut self) -> Option<&mut TextField> {
        match (&mut self.dialog, &mut self.picker) {
            (Some((_, dialog)), _) => dialog.text_field(),
            (None, Some(picker)) => picker.text_field(),
            (None, None) => self.views[self.shared.view as usize].filter(),
        }
    }

    fn handle_mouse(&mut self, MouseEvent { kind, column, row, .. }: MouseEvent) {
        let hit = self.targets.iter().rfind(|(area, _)| area.contains((column, row).into()));
        match (kind, hit) {
            (MouseEventKind::ScrollUp, _) => self.act(Action::Up),
            (MouseEventKind::ScrollDown, _) => self.act(Action::Down),
            (MouseEventKind::Down(MouseButton::Left), Some((_, hit))) => self.click(hit.clone()),
            _ => {}
        }
    }

    fn click(&mut self, target: Target) {
        let shared = &mut self.shared;
        match target {
            Target::Action(action) => self.act(action),
            Target::Time(time) => shared.go_to(time),
            Target::Chart(agent, metric) => {
                shared.chosen_agent = Some(agent);
                shared.chosen_metric = Some(metric);
                shared.view = ViewId::Agent;
            }
            Target::Agent(host, id) => {
                shared.hosts.switch_to(host);
                shared.chosen_agent = Some(id);
                shared.view = ViewId::Overview;
            }
            Target::Popup => {}
        }
    }

    /// Handles the actions that apply whatever is in front, and passes the others on.
    fn act(&mut self, action: Action) {
        let shared = &mut self.shared;
        if let Some(reason) = shared.mode.refusal(action) {
            return shared.notify(Tone::Warning, reason);
        }
        match action {
            Action::Quit => shared.effects.push(Effect::Quit),
            Action::Suspend => shared.effects.push(Effect::Suspend),
            Action::Repaint => shared.effects.push(Effect::Repaint),
            Action::Snapshot if let Some(frame) = shared.frame().cloned() => {
                shared.effects.push(Effect::WriteSnapshot(frame));
            }
            Action::Record => shared.toggle_recording(),
            Action::Increase | Action::Decrease => shared.step_rate(action == Action::Increase),
            Action::Start => shared.start_counters(),
            Action::Listen => shared.toggle_driver_events(),
            Action::Stacks => shared.toggle_stacks(),
            Action::Release => shared.release_counters(),
            Action::Theme => shared.next_theme(),
            Action::Help => self.toggle_dialog::<Help>(action),
            Action::Presets => self.toggle_dialog::<LoadPreset>(action),
            Action::SavePreset => self.toggle_dialog::<SavePreset>(action),
            Action::Counters => {
                self.dialog = None;
                self.picker = self.picker.is_none().then(Picker::default);
            }
            Action::Search => self.search(),
            _ => self.act_in_front(action),
        }
    }

    fn toggle_dialog<D: Dialog + Default + 'static>(&mut self, action: Action) {
        self.dialog = match self.dialog {
            Some((opened_by, _)) if opened_by == action => None,
            _ => Some((action, Box::new(D::default()))),
        };
    }

    /// In the view's list if it has a filter, and otherwise among the counters.
    fn search(&mut self) {
        if self.is_view_in_front()
            && let Some(filter) = self.text_field()
        {
            *filter = TextField::typing();
        } else if self.shared.mode.has_sampler() {
            self.dialog = None;
            self.picker.get_or_insert_default().start_search();
        }
    }

    fn act_in_front(&mut self, action: Action) {
        if let Some((_, dialog)) = &mut self.dialog {
            if action == Action::Back || dialog.act(action, &mut self.shared) == Next::Close {
                self.dialog = None;
            }
        } else if let Some(picker) = &mut self.picker {
            if picker.act(action, &mut self.shared) == Next::Close {
                self.picker = None;
            }
        } else if !self.text_field().is_some_and(|filter| filter.act(action)) {
            self.act_in_view(action);
        }
    }

    fn act_in_view(&mut self, action: Action) {
        let shared = &mut self.shared;
        // The list of events, with its filter, decides where these two go in every view.
        let is_event_step = matches!(action, Action::PreviousEvent | Action::NextEvent);
        let id = if is_event_step { ViewId::Events } else { shared.view };
        let view = &mut self.views[id as usize];
        view.act(action, shared);
        match action {
            Action::Show(id) if shared.views().contains(&id) => shared.view = id,
            Action::NextView | Action::PreviousView => shared.step_view(action == Action::NextView),
            Action::Back => shared.go_back(),
            Action::Maximise => shared.is_maximised = !shared.is_maximised,
            Action::Mine => shared.next_ownership(),
            Action::ZoomIn | Action::ZoomOut => shared.zoom(action == Action::ZoomOut),
            Action::Pause => shared.toggle_pause(),
            Action::Earlier | Action::Later => shared.step_frame(action == Action::Later),
            Action::FarEarlier | Action::FarLater => shared.leap(action == Action::FarLater),
            Action::Signal if let Some(process) = view.selected_process(shared) => {
                self.dialog = SendSignal::open(process, shared).map(|dialog| (action, dialog));
            }
            _ => {}
        }
    }

    pub(super) fn draw(&mut self, buffer: &mut Buffer) {
        let shared = &self.shared;
        let mut body = buffer.area;
        let mut canvas = Canvas { shared, buffer, targets: Vec::new() };
        canvas.clear(body);
        if body.width < MIN_WIDTH || body.height < MIN_HEIGHT {
            let label = if shared.shows_simulation() { "SIMULATED. " } else { "" };
            let text = format!("{label}Too small: needs {MIN_WIDTH}x{MIN_HEIGHT}");
            canvas.paragraph(body, vec![canvas.span(text, Tone::Muted).into()]);
        } else {
            let is_view_in_front = self.is_view_in_front();
            let view = &mut *self.views[shared.view as usize];
            let footer = take_bottom(&mut body, footer::height(&canvas));
            header::draw(&mut canvas, take_top(&mut body, 1));
            footer::draw(&mut canvas, footer, is_view_in_front.then(|| view.hints()));
            if let Mode::Replay(playback) = shared.mode {
                seek::draw(&mut canvas, take_bottom(&mut body, 1), playback);
            }
            draw_view(&mut canvas, &mut body, view);
            if let Some(picker) = &mut self.picker {
                picker.draw(&mut canvas, body);
            }
            if let Some((_, dialog)) = &mut self.dialog {
                dialog.draw(&mut canvas, body);
            }
        }
        self.targets = canvas.targets;
        if shared.options.ascii {
            ascii::flatten(buffer);
        }
    }
}

/// The view, or why there is nothing to show in it. A warning takes its line out of `area`.
fn draw_view(canvas: &mut Canvas, area: &mut Rect, view: &mut dyn View) {
    let shared = canvas.shared;
    if shared.view.is_of_all_hosts() {
        return view.draw(canvas, *area);
    }
    let host = shared.hosts.current();
    if let Some(cause) = host.lost.as_ref().filter(|_| !shared.hosts.is_paused()) {
        canvas.text(take_top(area, 1), format!(" ! {} is lost: {cause}", host.name), Tone::Danger);
    }
    if shared.agent().is_some() {
        view.draw(canvas, *area);
    } else if host.lost.is_none() {
        let has_frame = shared.frame().is_some();
        let text = if has_frame { " No GPU is yours." } else { " Reading the first frame…" };
        canvas.text(*area, text, Tone::Muted);
    }
}
