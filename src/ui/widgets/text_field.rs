//! A line of text that the user types: a name, a search, or the filter of a list.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use tui_input::Input;
use tui_input::backend::crossterm::EventHandler;

use crate::ui::prelude::*;

const MAX_INPUT_BYTES: usize = 60;

#[derive(Default)]
pub struct TextField {
    input: Input,
    pub is_typing: bool,
}

impl TextField {
    /// Empty, and with the focus.
    pub fn typing() -> Self {
        Self { input: Input::default(), is_typing: true }
    }

    pub fn edit(&mut self, key: KeyEvent) {
        let is_char = matches!(key.code, KeyCode::Char(_));
        let inserts = is_char && !key.modifiers.contains(KeyModifiers::CONTROL);
        if !inserts || self.input.value().len() < MAX_INPUT_BYTES {
            self.input.handle_event(&Event::Key(key));
        }
    }

    /// Returns whether the action was meant for this field.
    pub fn act(&mut self, action: Action) -> bool {
        match action {
            Action::Open if self.is_typing => self.is_typing = false,
            Action::Back if self.is_typing || self.is_set() => *self = Self::default(),
            _ => return false,
        }
        true
    }

    pub fn is_set(&self) -> bool {
        !self.input.value().trim().is_empty()
    }

    /// Trimmed, and in lower case.
    pub fn text(&self) -> String {
        self.input.value().trim().to_lowercase()
    }

    /// Whether `text` holds every word of this field, in any letter case.
    pub fn passes(&self, text: impl FnOnce() -> String) -> bool {
        if !self.is_set() {
            return true;
        }
        let text = text().to_lowercase();
        self.text().split_whitespace().all(|word| text.contains(word))
    }

    /// An empty field without the focus is not drawn.
    pub fn draw(&self, canvas: &mut Canvas, mut area: Rect, label: &str) {
        if self.is_typing || self.is_set() {
            canvas.text(take_left(&mut area, label.len() as u16), label, Tone::Accent);
            canvas.text(area, self.input.value(), Tone::Text);
        }
        if self.is_typing {
            take_left(&mut area, self.input.visual_cursor() as u16);
            canvas.buffer.set_style(take_left(&mut area, 1), Style::new().reversed());
        }
    }

    /// Takes the top of `area` for a list's `heading` and this field as its filter.
    pub fn draw_heading(&self, canvas: &mut Canvas, area: &mut Rect, heading: &str) {
        pad_top(area);
        let mut line = take_top(area, 1);
        let heading = canvas.span(format!(" {heading}   "), Tone::Muted);
        canvas.line(take_left(&mut line, heading.width() as u16), heading);
        self.draw(canvas, line, "Filter: ");
    }

    /// Says why a list is empty: because of this filter, or else for `reason`.
    pub fn draw_empty(&self, canvas: &mut Canvas, area: Rect, reason: &str) {
        let reason = if self.is_set() { "Nothing matches." } else { reason };
        canvas.text(area, format!(" {reason}"), Tone::Muted);
    }
}
