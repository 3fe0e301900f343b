//! The live view. Keys become actions, actions change state, and drawing reads state.

mod draw;
mod keymap;
#[cfg(any(test, feature = "internals"))]
mod offscreen;
mod state;
mod terminal;
#[cfg(test)]
mod tests;
mod theme;

pub use keymap::Keymap;
#[cfg(any(test, feature = "internals"))]
pub use offscreen::Offscreen;
pub use state::{App, Effect, Event, Mode, Notice, Playback};
pub use terminal::Terminal;
pub use theme::{Theme, Themes, Tone};
