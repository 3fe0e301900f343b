//! Hands frames to a consumer that may be slow, which the sampler must never wait for.

use crate::model::{Event, Frame};

const MOST_UNTOLD: usize = 256;

/// A frame that finds the queue full is dropped, and its events go with the next.
#[derive(Default)]
pub struct Relay {
    untold: Vec<Event>,
    dropped: u32,
}

impl Relay {
    /// `send` returns whether there was room.
    pub fn pass(&mut self, mut frame: Frame, send: impl FnOnce(Frame) -> bool) {
        frame
            .events
            .splice(..0, self.untold.drain(self.untold.len().saturating_sub(MOST_UNTOLD)..));
        let events = frame.events.clone();
        (self.untold, self.dropped) = match send(Frame { dropped_before: self.dropped, ..frame }) {
            true => (Vec::new(), 0),
            false => (events, self.dropped.saturating_add(1)),
        };
    }
}
