//! The live view. Keys become actions, actions change state, and drawing reads state.

mod draw;
mod keymap;
mod state;
mod terminal;
#[cfg(test)]
mod tests;
mod theme;

pub use keymap::Keymap;
pub use state::{App, Effect, Event, Notice};
pub use terminal::Terminal;
pub use theme::{Theme, Themes, Tone};
