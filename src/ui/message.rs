//! What goes into the app, and what comes out of it.

use std::sync::Arc;

use crossterm::event::{KeyEvent, MouseEvent};
use rustix::process::Signal;

use super::{Action, Tone};
use crate::feed::{Command, Update};
use crate::model::{Frame, Preset, ProcessInfo};
use crate::os::output::Overwrite;

pub enum Message {
    Update(Update),
    Key(KeyEvent),
    Mouse(MouseEvent),
    /// Text for the bottom line.
    Notice(Tone, String),
    /// The size has changed, or updates are waiting.
    Redraw,
    /// From a signal rather than a key.
    Action(Action),
}

/// What the app asks its caller to do.
pub enum Effect {
    Send(Command),
    StartRecording {
        /// `None` for all that are watched.
        host: Option<Arc<str>>,
        host_count: usize,
        /// The recording begins with these frames, host after host.
        history: Box<dyn Iterator<Item = Frame> + Send>,
    },
    StopRecording,
    WriteSnapshot(Arc<Frame>),
    SavePreset(Preset, Overwrite),
    Signal {
        process: Arc<ProcessInfo>,
        signal: Signal,
        name: &'static str,
    },
    Repaint,
    Suspend,
    Quit,
}
