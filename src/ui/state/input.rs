//! Routes keys and clicks to whatever is in front.

use std::time::Duration;

use crossterm::event::{
    self, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};
use tui_input::Input;
use tui_input::backend::crossterm::EventHandler;

use super::{App, Dialog, Effect, Filter, Mode, Picker, Target, View};
use crate::feed::Command;
use crate::model::display::short_duration;
use crate::ui::Tone;
use crate::ui::keymap::{Action, Context};

const INTERVALS_MS: [u64; 12] =
    [10, 20, 50, 100, 250, 500, 1000, 2000, 5000, 10_000, 30_000, 60_000];
const MAX_INPUT: usize = 60;

impl App {
    pub(super) fn press(&mut self, key: KeyEvent) -> Option<Effect> {
        if key.kind == KeyEventKind::Release {
            return None;
        }
        self.notice = None;
        let is_picking = self.picker.is_some() && self.dialog.is_none();
        let context = if is_picking { Context::Picker } else { Context::Views };
        let action = self.keymap.action(key, context);
        // Esc and a quick key after it arrive as one key with Alt.
        if action.is_none() && key.modifiers.contains(KeyModifiers::ALT) {
            self.act(Action::Back);
            return self.press(KeyEvent { modifiers: key.modifiers - KeyModifiers::ALT, ..key });
        }
        if self.typed(key, action) { None } else { self.act(action?) }
    }

    /// Gives `key` to the text field that is open, unless it is one that leaves the field.
    fn typed(&mut self, key: KeyEvent, action: Option<Action>) -> bool {
        let is_editing = match key.code {
            KeyCode::Char(c) if key.modifiers.contains(KeyModifiers::CONTROL) => {
                c != 'c' && action.is_none()
            }
            // No name has a blank, so Space can pick a match straight away.
            KeyCode::Char(c) => c != ' ' || self.filter().is_some(),
            code => matches!(
                code,
                KeyCode::Backspace | KeyCode::Delete | KeyCode::Left | KeyCode::Right
            ),
        };
        let field: &mut Input = match (&mut self.dialog, &mut self.picker) {
            (Some(Dialog::SavePreset { name, is_confirming }), _) if is_editing => {
                *is_confirming = false;
                name
            }
            (None, Some(picker)) if picker.is_typing && is_editing => {
                picker.cursor = 0;
                &mut picker.search
            }
            _ => match self.filter() {
                Some(filter) if filter.is_typing && is_editing => &mut filter.input,
                _ => return false,
            },
        };
        let adds =
            matches!(key.code, KeyCode::Char(_)) && !key.modifiers.contains(KeyModifiers::CONTROL);
        if !adds || field.value().len() < MAX_INPUT {
            field.handle_event(&event::Event::Key(key));
        }
        true
    }

    pub(super) fn point(&mut self, mouse: MouseEvent) -> Option<Effect> {
        let target = match mouse.kind {
            MouseEventKind::ScrollUp => Target::Action(Action::Up),
            MouseEventKind::ScrollDown => Target::Action(Action::Down),
            MouseEventKind::Down(MouseButton::Left) => {
                let at = (mouse.column, mouse.row).into();
                self.geometry.targets.iter().rfind(|(area, _)| area.contains(at))?.1.clone()
            }
            _ => return None,
        };
        match target {
            Target::Action(action) => return self.act(action),
            Target::Agent(id) if self.agent()?.id() == id => self.view = View::Agent,
            Target::Agent(id) => self.agent = Some(id),
            Target::Metric(name) => (self.metric, self.view) = (Some(name), View::Agent),
            Target::Sort(column) => self.sort = self.sort.by(column),
            Target::Host(host, agent) => {
                if agent.is_some() || host == self.current {
                    (self.view, self.agent) = (View::Overview, agent.or(self.agent));
                }
                self.turn_to(host);
            }
            Target::Time(time) => return self.go_to(time),
            Target::Field(field) => self.process_table.sort_by(field),
            Target::Process(key) => self.select_process(key),
            Target::Event(row) if self.events().1 == row => return self.act(Action::Open),
            Target::Event(row) => self.select_event(row),
            Target::Row(row) => match (&mut self.dialog, &mut self.picker) {
                (
                    Some(
                        Dialog::Presets { cursor }
                        | Dialog::Signal { cursor, is_confirming: false, .. },
                    ),
                    _,
                ) => {
                    *cursor = row;
                    return self.act(Action::Open);
                }
                (_, Some(picker)) => picker.cursor = row,
                _ => {}
            },
            Target::Checkbox(row) => {
                self.picker.as_mut()?.cursor = row;
                return self.act(Action::Toggle);
            }
            Target::Nothing => {}
        }
        None
    }

    pub(super) fn act(&mut self, action: Action) -> Option<Effect> {
        match action {
            Action::Quit => return Some(Effect::Quit),
            Action::Suspend => return Some(Effect::Suspend),
            Action::Repaint => return Some(Effect::Repaint),
            Action::Snapshot => return self.frame().cloned().map(Effect::WriteSnapshot),
            Action::Slower | Action::Faster if matches!(self.mode, Mode::Replay(_)) => {
                return self.step_speed(action == Action::Slower);
            }
            Action::Record if matches!(self.mode, Mode::Replay(_)) => {
                self.say(Tone::Warning, "This is a recording already; `export` takes parts of it")
            }
            Action::Record if self.mode == Mode::Fleet && self.view == View::Fleet => {
                self.say(Tone::Warning, "Open a host to record it")
            }
            Action::Record => return self.toggle_recording(),
            Action::Counters
            | Action::Presets
            | Action::SavePreset
            | Action::Start
            | Action::Release
            | Action::Listen
                if !self.can_choose() =>
            {
                self.say(Tone::Warning, "These metrics were chosen where they were sampled");
            }
            Action::Slower | Action::Faster => return self.step_interval(action == Action::Slower),
            Action::Start => return self.start_counters(),
            Action::Listen => return Some(self.toggle_listening()),
            Action::Release => return Some(self.release_counters()),
            Action::Theme => self.next_theme(),
            Action::Help => self.toggle_dialog(Dialog::Help { scroll: 0 }),
            Action::Presets => self.toggle_dialog(Dialog::Presets { cursor: 0 }),
            Action::SavePreset => {
                self.toggle_dialog(Dialog::SavePreset {
                    name: Input::default(),
                    is_confirming: false,
                });
            }
            Action::Counters => {
                self.dialog = None;
                self.picker = self.picker.is_none().then(Picker::new);
            }
            Action::Search if let Some(filter) = self.filter() => {
                *filter = Filter { is_typing: true, ..Filter::default() };
            }
            Action::Search if !self.can_choose() => {}
            Action::Search => {
                self.dialog = None;
                let picker = self.picker.get_or_insert_with(Picker::new);
                (picker.search, picker.is_typing, picker.cursor) = (Input::default(), true, 0);
            }
            _ if self.dialog.is_some() => return self.act_in_dialog(action),
            _ if self.picker.is_some() => return self.act_in_picker(action),
            _ => return self.act_in_view(action),
        }
        None
    }

    /// Whether there is a sampler to tell what to collect.
    pub(in crate::ui) fn can_choose(&self) -> bool {
        matches!(self.mode, Mode::Local | Mode::Hosts)
    }

    fn toggle_dialog(&mut self, dialog: Dialog) {
        let kind = std::mem::discriminant::<Dialog>;
        self.dialog = (self.dialog.as_ref().map(kind) != Some(kind(&dialog))).then_some(dialog);
    }

    fn step_interval(&mut self, longer: bool) -> Option<Effect> {
        let mut steps = INTERVALS_MS.map(Duration::from_millis).into_iter();
        self.interval = if longer {
            steps.find(|&step| step > self.interval)?
        } else {
            steps.rfind(|&step| step < self.interval)?
        };
        self.say(Tone::Text, format!("A frame every {}", short_duration(self.interval)));
        Some(Effect::Commands(vec![Command::SetInterval(self.interval)]))
    }

    fn next_theme(&mut self) {
        let after = self.themes.iter().skip_while(|theme| theme.name != self.theme.name).nth(1);
        if let Some(next) = after.or(self.themes.first()) {
            self.theme = next.clone();
            self.say(Tone::Text, format!("Theme: {}", self.theme.name));
        }
    }
}
