//! The live view. [`App`] turns input into actions for the view in front, and has it drawn.
//!
//! It does no I/O besides the terminal's: it asks its caller for that, with an [`Effect`].

mod app;
mod keymap;
mod message;
#[cfg(any(test, feature = "internals"))]
mod offscreen;
mod prelude;
mod shared;
mod terminal;
#[cfg(test)]
mod tests;
mod theme;
mod views;
mod widgets;

pub use self::app::App;
pub use self::keymap::{Action, Keymap};
pub use self::message::{Effect, Message};
#[cfg(any(test, feature = "internals"))]
pub use self::offscreen::Offscreen;
pub use self::shared::{Hosts, Mode, Options, Playback};
pub use self::terminal::Terminal;
pub use self::theme::{Theme, Themes, Tone};
