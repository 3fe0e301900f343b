//! Which key does what. Help and hints are made from this table.

use std::fmt;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::views::ViewId;
use crate::model::InputError;

/// Defines [`Action`] and its default keys. A name in brackets is that of a view to show.
macro_rules! actions {
    ($($heading:literal {$(
        $($action:ident)? $([$view:ident])?:
            $name:literal, $keys:literal, $context:ident, $description:literal;
    )*})*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Action {
            $($($($action,)?)*)*
            Show(ViewId),
            ClickRow(usize),
            ClickCheckbox(usize),
            ClickColumn(usize),
        }

        fn default_bindings() -> Result<Vec<Binding>, InputError> {
            Ok(vec![$($(Binding {
                action: $(Action::$action)? $(Action::Show(ViewId::$view))?,
                name: $name,
                keys: parse_keys($keys.split(' '))?,
                context: Context::$context,
                heading: $heading,
                description: $description,
            },)*)*])
        }
    };
}

actions! {
    "Move" {
        Up: "up", "up k", Everywhere, "row above";
        Down: "down", "down j", Everywhere, "row below";
        Left: "left", "left h", Everywhere, "fold; previous agent";
        Right: "right", "right l", Everywhere, "unfold; next agent";
        PageUp: "page_up", "pageup", Everywhere, "page up";
        PageDown: "page_down", "pagedown", Everywhere, "page down";
        First: "first", "home g", Everywhere, "first row";
        Last: "last", "end G", Everywhere, "last row";
        Open: "open", "enter", Everywhere, "open; accept";
        Back: "back", "esc", Everywhere, "go back";
    }
    "Views" {
        NextView: "next_view", "tab", Everywhere, "next view";
        PreviousView: "previous_view", "backtab", Everywhere, "previous view";
        [Hosts]: "fleet", "0", Views, "all hosts";
        [Overview]: "overview", "1", Views, "overview";
        [Agent]: "agent", "2", Views, "one agent";
        [Links]: "links", "3", Views, "links between GPUs";
        [Processes]: "processes", "4", Views, "processes";
        [Events]: "events", "5", Views, "events";
        [Why]: "why", "6", Views, "why a job is slow";
        [Jobs]: "jobs", "7", Views, "jobs, by time lost";
        Mine: "mine", "m", Views, "only my GPUs";
        Sort: "sort", "o", Views, "sort by the next column";
        Reverse: "reverse", "O", Views, "reverse the order";
        Maximise: "maximise", "f", Views, "charts only";
        Pin: "pin", "P", Views, "pin a metric's chart";
        Theme: "theme", "t", Everywhere, "next theme";
    }
    "Time" {
        Pause: "pause", "space", Views, "pause; sampling goes on";
        Earlier: "earlier", ",", Views, "one frame back";
        Later: "later", ".", Views, "one frame forward";
        FarEarlier: "far_earlier", "<", Views, "further back";
        FarLater: "far_later", ">", Views, "further forward";
        PreviousEvent: "previous_event", "N", Views, "to the previous event";
        NextEvent: "next_event", "n", Views, "to the next event";
        Increase: "slower", "+ =", Everywhere, "slower (in replay: faster)";
        Decrease: "faster", "-", Everywhere, "faster (in replay: slower)";
        ZoomIn: "zoom_in", "z ]", Views, "show less history";
        ZoomOut: "zoom_out", "Z [", Views, "show more history";
    }
    "Counters" {
        Counters: "counters", "c", Everywhere, "pick counters";
        Start: "start", "r", Everywhere, "run hardware counters";
        Listen: "listen", "e", Everywhere, "driver events on or off";
        Stacks: "stacks", "S", Everywhere, "Python stacks on or off";
        Release: "release", "x", Everywhere, "release all three";
        Search: "search", "/", Everywhere, "search; filter a list";
        Toggle: "toggle", "space", Picker, "picker: on or off";
        Scope: "scope", "a", Picker, "picker: one agent or all";
        Presets: "presets", "p", Everywhere, "load a preset";
        SavePreset: "save_preset", "w", Everywhere, "save as a preset";
    }
    "Other" {
        Snapshot: "snapshot", "s", Everywhere, "write a JSON snapshot";
        Record: "record", "R", Everywhere, "record, with the history";
        Signal: "signal", "K", Views, "signal a process";
        Confirm: "confirm", "y", Everywhere, "confirm the signal";
        Help: "help", "? f1", Everywhere, "this help";
        Repaint: "repaint", "ctrl-l", Everywhere, "repaint";
        Suspend: "suspend", "ctrl-z", Everywhere, "suspend";
        Quit: "quit", "q", Everywhere, "quit";
    }
}

/// Those that the first release lacks.
const NEWER_ACTIONS: [&str; 3] = ["why", "stacks", "pin"];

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

    /// Reads `q`, `Q`, `pageup`, `F1`, `ctrl-x` or `Alt+X`.
    fn parse(text: &str) -> Result<Self, InputError> {
        let modified = text.split_once(['-', '+']).and_then(|(prefix, rest)| {
            let found = MODIFIERS.iter().find(|(name, _)| name.eq_ignore_ascii_case(prefix));
            found.map(|&(_, modifier)| (modifier, rest.to_lowercase()))
        });
        let (modifiers, name) = modified.unwrap_or((KeyModifiers::NONE, text.into()));
        let lower = name.to_lowercase();
        let code = if let Ok(character) = name.parse() {
            KeyCode::Char(character)
        } else if let Some(&(_, code, _)) = NAMED_KEYS.iter().find(|(name, ..)| *name == lower) {
            code
        } else if let Some(Ok(number @ 1..=12)) = lower.strip_prefix('f').map(str::parse) {
            KeyCode::F(number)
        } else {
            return Err(InputError::unknown("key", text, NAMED_KEYS.map(|(name, ..)| name)));
        };
        Ok(Self { code, modifiers })
    }
}

fn parse_keys<'a>(names: impl Iterator<Item = &'a str>) -> Result<Vec<Key>, InputError> {
    names.map(Key::parse).collect()
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, modifier) in MODIFIERS {
            if self.modifiers.contains(modifier) {
                write!(f, "{name}-")?;
            }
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
    pub fn with(changes: &[(String, Vec<String>)]) -> Result<Self, InputError> {
        let mut bindings = default_bindings()?;
        for (name, keys) in changes {
            let Some(binding) = bindings.iter_mut().find(|binding| binding.name == name) else {
                return Err(InputError::unknown("action", name, bindings.iter().map(|it| it.name)));
            };
            binding.keys = parse_keys(keys.iter().map(String::as_str))?;
        }
        // A config that is older than an action may use that action's key for another.
        let taken = parse_keys(changes.iter().flat_map(|(_, keys)| keys).map(String::as_str))?;
        for binding in &mut bindings {
            if NEWER_ACTIONS.contains(&binding.name)
                && changes.iter().all(|(it, _)| it != binding.name)
            {
                binding.keys.retain(|key| !taken.contains(key));
            }
        }
        for (index, later) in bindings.iter().enumerate() {
            for earlier in bindings[..index].iter().filter(|it| it.applies_in(later.context)) {
                if let Some(key) = later.keys.iter().find(|key| earlier.keys.contains(key)) {
                    let both = format!("{} and {}", earlier.name, later.name);
                    return Err(format!("{key} is the key of both {both}").into());
                }
            }
        }
        Ok(Self { bindings })
    }

    pub fn action(&self, event: KeyEvent, context: Context) -> Option<Action> {
        let key = Key { code: event.code, modifiers: event.modifiers - KeyModifiers::SHIFT };
        if key == Key::INTERRUPT {
            return Some(Action::Quit);
        }
        let mut bindings = self.bindings.iter().filter(|binding| binding.applies_in(context));
        Some(bindings.find(|binding| binding.keys.contains(&key))?.action)
    }

    /// The label of an action's first key. `None` if the user has left it no key.
    pub fn label(&self, action: Action) -> Option<String> {
        let binding = self.bindings.iter().find(|binding| binding.action == action)?;
        binding.keys.first().map(Key::to_string)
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

    fn keymap(action: &str, keys: &[&str]) -> Result<Keymap, InputError> {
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
        let error = |action, key| keymap(action, &[key]).err().unwrap().to_string();
        assert_eq!(error("qiut", "q"), "unknown action 'qiut'; the nearest is 'quit'");
        assert_eq!(error("quit", "escap"), "unknown key 'escap'; the nearest is 'esc'");
        assert_eq!(error("quit", "s"), "s is the key of both snapshot and quit");
    }

    #[test]
    fn every_action_can_be_given_a_key_by_its_name() {
        for Binding { name, action, context, .. } in default_bindings().unwrap() {
            let keymap = keymap(name, &["F12"]).unwrap();
            assert_eq!(keymap.action(KeyCode::F(12).into(), context), Some(action), "{name}");
        }
    }
}
