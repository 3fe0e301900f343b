//! What a wrapped command does, as events for the frames around it.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;

use crate::model::display::printable;
use crate::model::{Error, Event, EventDetail, EventKind, Frame};
use crate::os::stderr::warn;
use crate::os::workload::{Exit, Workload, marks};

/// Of more marks between two frames, the rest are dropped.
const MAX_WAITING: usize = 10_000;
const MAX_COMMAND_CHARS: usize = 500;

/// Those that no frame has taken yet, oldest first.
#[derive(Clone, Default)]
pub struct CommandEvents(Arc<Mutex<VecDeque<Event>>>);

impl CommandEvents {
    /// For the command's marks. The command runs all the same if that fails.
    pub fn listen(workload: &Workload) -> Self {
        let events = Self::default();
        let shared = events.clone();
        let on_mark = move |name, time| {
            let mut waiting = shared.0.lock();
            if waiting.len() < MAX_WAITING {
                waiting.push_back(Event { time, ..Event::new(None, EventKind::Mark, name) });
            }
        };
        if let Err(error) = marks::listen(workload.runner_pid, on_mark) {
            warn(&format!("marks will have no effect: {error}"));
        }
        events
    }

    /// Runs the command once, with an event at its start and one at its end.
    pub fn run(&self, workload: &mut Workload, words: &[OsString]) -> Result<Exit, Error> {
        let line = shell_words::join(words.iter().map(|word| word.to_string_lossy()));
        let line = format!("{:.MAX_COMMAND_CHARS$}", printable(&line));
        self.add(Event::new(None, EventKind::CommandStart, line));
        let exit = workload.run()?;
        let message = format!("the command ended with status {}", exit.status);
        let detail = Some(EventDetail::ExitStatus(exit.status));
        self.add(Event { detail, ..Event::new(None, EventKind::CommandEnd, message) });
        Ok(exit)
    }

    fn add(&self, event: Event) {
        self.0.lock().push_back(Event { time: SystemTime::now(), ..event });
    }

    pub fn take_all(&self) -> VecDeque<Event> {
        std::mem::take(&mut self.0.lock())
    }

    /// Moves into `frame` those up to its time.
    pub fn added_to(&self, mut frame: Frame) -> Frame {
        let mut waiting = self.0.lock();
        // An event can be ahead of the clock only if that has stepped back.
        let now = SystemTime::now();
        let is_due = |event: &&Event| event.time <= frame.time || event.time > now || frame.is_last;
        let count = waiting.iter().take_while(is_due).count();
        frame.events.extend(waiting.drain(..count));
        frame.events.sort_by_key(|event| event.time);
        frame
    }
}

/// Whether the command has ended in `frame`.
pub fn is_end(frame: &Frame) -> bool {
    frame.events.iter().any(|event| event.kind == EventKind::CommandEnd)
}
