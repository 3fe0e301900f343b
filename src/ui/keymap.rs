//! Which key does what. Help and hints are made from this table.

use std::fmt;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use crate::model::InputError;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Up,
    Down,
    Left,
    Right,
    PageUp,
    PageDown,
    First,
    Last,
    Open,
    Back,
    NextView,
    PreviousView,
    Fleet,
    Overview,
    AgentView,
    Links,
    Processes,
    Events,
    Mine,
    Signal,
    Confirm,
    Listen,
    Earlier,
    Later,
    FarEarlier,
    FarLater,
    PreviousEvent,
    NextEvent,
    Sort,
    Reverse,
    Maximise,
    Pause,
    Slower,
    Faster,
    ZoomIn,
    ZoomOut,
    Counters,
    Start,
    Release,
    Presets,
    SavePreset,
    Search,
    Toggle,
    Scope,
    Snapshot,
    Record,
    Theme,
    Help,
    Repaint,
    Suspend,
    Quit,
}

/// Where a key applies. Two actions may share a key if they never apply together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Context {
    Everywhere,
    Views,
    Picker,
}

pub struct Binding {
    pub action: Action,
    /// Its name in the config file.
    pub name: &'static str,
    pub keys: Vec<Key>,
    pub description: &'static str,
    pub heading: &'static str,
    context: Context,
}

/// An action, its name, its keys, where they apply and what it does.
type Row = (Action, &'static str, &'static str, Context, &'static str);

#[rustfmt::skip]
const DEFAULTS: [(&str, &[Row]); 5] = {
    use {Action::*, Context::*};
    [
        ("Move", &[
            (Up, "up", "up k", Everywhere, "row above"),
            (Down, "down", "down j", Everywhere, "row below"),
            (Left, "left", "left h", Everywhere, "fold; agent before"),
            (Right, "right", "right l", Everywhere, "unfold; next agent"),
            (PageUp, "page_up", "pageup", Everywhere, "page up"),
            (PageDown, "page_down", "pagedown", Everywhere, "page down"),
            (First, "first", "home g", Everywhere, "first row"),
            (Last, "last", "end G", Everywhere, "last row"),
            (Open, "open", "enter", Everywhere, "open; accept"),
            (Back, "back", "esc", Everywhere, "go back"),
        ]),
        ("Views", &[
            (NextView, "next_view", "tab", Everywhere, "next view"),
            (PreviousView, "previous_view", "backtab", Everywhere, "view before"),
            (Fleet, "fleet", "0", Views, "all hosts"),
            (Overview, "overview", "1", Views, "overview"),
            (AgentView, "agent", "2", Views, "one agent"),
            (Links, "links", "3", Views, "links between GPUs"),
            (Processes, "processes", "4", Views, "processes"),
            (Events, "events", "5", Views, "events"),
            (Mine, "mine", "m", Views, "only my GPUs"),
            (Sort, "sort", "o", Views, "sort by the next column"),
            (Reverse, "reverse", "O", Views, "reverse the order"),
            (Maximise, "maximise", "f", Views, "charts only"),
            (Theme, "theme", "t", Everywhere, "next theme"),
        ]),
        ("Time", &[
            (Pause, "pause", "space", Views, "pause; sampling goes on"),
            (Earlier, "earlier", ",", Views, "a frame back"),
            (Later, "later", ".", Views, "a frame on"),
            (FarEarlier, "far_earlier", "<", Views, "further back"),
            (FarLater, "far_later", ">", Views, "further on"),
            (PreviousEvent, "previous_event", "N", Views, "to the event before"),
            (NextEvent, "next_event", "n", Views, "to the next event"),
            (Slower, "slower", "+ =", Everywhere, "longer interval; play faster"),
            (Faster, "faster", "-", Everywhere, "shorter; replay slower"),
            (ZoomIn, "zoom_in", "z ]", Views, "show less history"),
            (ZoomOut, "zoom_out", "Z [", Views, "show more history"),
        ]),
        ("Counters", &[
            (Counters, "counters", "c", Everywhere, "pick counters"),
            (Start, "start", "r", Everywhere, "run hardware counters"),
            (Listen, "listen", "e", Everywhere, "driver events on or off"),
            (Release, "release", "x", Everywhere, "release counters, events"),
            (Search, "search", "/", Everywhere, "search; filter a list"),
            (Toggle, "toggle", "space", Picker, "picker: on or off"),
            (Scope, "scope", "a", Picker, "picker: one agent or all"),
            (Presets, "presets", "p", Everywhere, "load a preset"),
            (SavePreset, "save_preset", "w", Everywhere, "save as a preset"),
        ]),
        ("Other", &[
            (Snapshot, "snapshot", "s", Everywhere, "write a JSON snapshot"),
            (Record, "record", "R", Everywhere, "record, with the history"),
            (Signal, "signal", "K", Views, "signal a process"),
            (Confirm, "confirm", "y", Everywhere, "yes, send it"),
            (Help, "help", "? f1", Everywhere, "this help"),
            (Repaint, "repaint", "ctrl-l", Everywhere, "repaint"),
            (Suspend, "suspend", "ctrl-z", Everywhere, "suspend"),
            (Quit, "quit", "q", Everywhere, "quit"),
        ]),
    ]
};

/// A key's name in the config file, and its label on screen.
const NAMED_KEYS: [(&str, KeyCode, &str); 15] = [
    ("up", KeyCode::Up, "↑"),
    ("down", KeyCode::Down, "↓"),
    ("left", KeyCode::Left, "←"),
    ("right", KeyCode::Right, "→"),
    ("pageup", KeyCode::PageUp, "PgUp"),
    ("pagedown", KeyCode::PageDown, "PgDn"),
    ("home", KeyCode::Home, "Home"),
    ("end", KeyCode::End, "End"),
    ("enter", KeyCode::Enter, "Enter"),
    ("esc", KeyCode::Esc, "Esc"),
    ("tab", KeyCode::Tab, "Tab"),
    ("backtab", KeyCode::BackTab, "Shift-Tab"),
    ("space", KeyCode::Char(' '), "Space"),
    ("backspace", KeyCode::Backspace, "Backspace"),
    ("delete", KeyCode::Delete, "Del"),
];
const MODIFIERS: [(&str, KeyModifiers); 2] =
    [("Ctrl", KeyModifiers::CONTROL), ("Alt", KeyModifiers::ALT)];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Key {
    code: KeyCode,
    /// Shift is left out: it is already in the character.
    modifiers: KeyModifiers,
}

impl Key {
    /// Always quits, whatever the config says.
    const INTERRUPT: Self = Self { code: KeyCode::Char('c'), modifiers: KeyModifiers::CONTROL };

    fn parse(text: &str) -> Result<Self, String> {
        let modified = text.split_once(['-', '+']).and_then(|(prefix, rest)| {
            let (_, modifier) =
                MODIFIERS.iter().find(|(name, _)| name.eq_ignore_ascii_case(prefix))?;
            Some((*modifier, rest.to_lowercase()))
        });
        let (modifiers, name) = modified.unwrap_or((KeyModifiers::NONE, text.into()));
        let lower = name.to_lowercase();
        let function_key =
            || lower.strip_prefix('f')?.parse().ok().filter(|n| (1..=12).contains(n));
        let code = (name.parse().ok().map(KeyCode::Char))
            .or_else(|| NAMED_KEYS.iter().find(|(own, ..)| *own == lower).map(|&(_, code, _)| code))
            .or_else(|| function_key().map(KeyCode::F))
            .ok_or_else(|| InputError::unknown("key", text, NAMED_KEYS.map(|(name, ..)| name)))?;
        Ok(Self { code, modifiers })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, _) in MODIFIERS.iter().filter(|(_, modifier)| self.modifiers.contains(*modifier))
        {
            write!(f, "{name}-")?;
        }
        match NAMED_KEYS.iter().find(|(_, code, _)| *code == self.code) {
            Some((.., label)) => f.write_str(label),
            None => write!(f, "{}", self.code),
        }
    }
}

pub struct Keymap {
    pub bindings: Vec<Binding>,
}

impl Keymap {
    /// The defaults, with the keys of some actions replaced.
    pub fn with(changes: &[(String, Vec<String>)]) -> Result<Self, String> {
        let mut bindings = Vec::new();
        for (heading, rows) in DEFAULTS {
            for &(action, name, keys, context, description) in rows {
                let keys = keys.split(' ').map(Key::parse).collect::<Result<_, _>>()?;
                bindings.push(Binding { action, name, keys, description, heading, context });
            }
        }
        for (name, keys) in changes {
            let at = bindings.iter().position(|binding| binding.name == name);
            let at = at.ok_or_else(|| {
                InputError::unknown("action", name, bindings.iter().map(|b| b.name))
            })?;
            bindings[at].keys = keys.iter().map(|key| Key::parse(key)).collect::<Result<_, _>>()?;
        }
        for (nth, one) in bindings.iter().enumerate() {
            for other in bindings[..nth].iter().filter(|other| other.applies_in(one.context)) {
                if let Some(key) = one.keys.iter().find(|key| other.keys.contains(key)) {
                    return Err(format!(
                        "{key} is the key of both {} and {}",
                        other.name, one.name
                    ));
                }
            }
        }
        Ok(Self { bindings })
    }

    pub fn action(&self, event: KeyEvent, context: Context) -> Option<Action> {
        let key = Key { code: event.code, modifiers: event.modifiers - KeyModifiers::SHIFT };
        let is_it = |binding: &&Binding| binding.applies_in(context) && binding.keys.contains(&key);
        let bound = self.bindings.iter().find(is_it).map(|binding| binding.action);
        (key == Key::INTERRUPT).then_some(Action::Quit).or(bound)
    }

    /// The label of an action's first key. `None` if the user has left it none.
    pub fn label(&self, action: Action) -> Option<String> {
        self.bindings
            .iter()
            .find(|binding| binding.action == action)?
            .keys
            .first()
            .map(Key::to_string)
    }
}

impl Binding {
    fn applies_in(&self, context: Context) -> bool {
        self.context == context || [self.context, context].contains(&Context::Everywhere)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keymap(action: &str, keys: &[&str]) -> Result<Keymap, String> {
        Keymap::with(&[(action.into(), keys.iter().map(|&key| key.into()).collect())])
    }

    #[test]
    fn new_keys_replace_the_old_but_ctrl_c_still_quits() {
        let keymap = keymap("quit", &["Q", "Ctrl+X", "F10"]).unwrap();
        let quits = |code, modifiers| {
            keymap.action(KeyEvent::new(code, modifiers), Context::Views) == Some(Action::Quit)
        };
        assert!(quits(KeyCode::Char('Q'), KeyModifiers::SHIFT));
        assert!(quits(KeyCode::Char('x'), KeyModifiers::CONTROL));
        assert!(quits(KeyCode::F(10), KeyModifiers::NONE));
        assert!(quits(KeyCode::Char('c'), KeyModifiers::CONTROL));
        assert!(!quits(KeyCode::Char('q'), KeyModifiers::NONE));
    }

    #[test]
    fn mistakes_are_named() {
        let error = |action, key| keymap(action, &[key]).err().unwrap();
        assert_eq!(error("qiut", "q"), "unknown action 'qiut'; the nearest is 'quit'");
        assert_eq!(error("quit", "escap"), "unknown key 'escap'; the nearest is 'esc'");
        assert_eq!(error("quit", "s"), "s is the key of both snapshot and quit");
    }

    #[test]
    fn the_guide_names_every_action() {
        let guide = include_str!("../../docs/guide.md");
        for binding in Keymap::with(&[]).unwrap().bindings {
            assert!(guide.contains(&format!("`{}`", binding.name)), "{}", binding.name);
        }
    }
}
