//! Hands frames to a consumer that may be slow, which the sampler must never wait for.

use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};

use crate::model::{Event, Frame};

const MOST_UNTOLD: usize = 256;
const MOST_WAITING: usize = 256;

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
        let dropped_before = self.dropped.saturating_add(frame.dropped_before);
        (self.untold, self.dropped) = match send(Frame { dropped_before, ..frame }) {
            true => (Vec::new(), 0),
            false => (events, dropped_before.saturating_add(1)),
        };
    }
}

/// A queue to a thread that writes, to a disk or a pipe that may stall.
pub struct Backlog {
    frames: SyncSender<Frame>,
    relay: Relay,
    pub dropped: usize,
}

impl Backlog {
    pub fn new() -> (Self, Receiver<Frame>) {
        let (frames, queue) = mpsc::sync_channel(MOST_WAITING);
        (Self { frames, relay: Relay::default(), dropped: 0 }, queue)
    }

    /// Returns whether the writer is still at work.
    pub fn offer(&mut self, frame: &Frame) -> bool {
        let mut is_at_work = true;
        self.relay.pass(frame.clone(), |frame| {
            let outcome = self.frames.try_send(frame);
            self.dropped += usize::from(matches!(outcome, Err(TrySendError::Full(_))));
            is_at_work = !matches!(outcome, Err(TrySendError::Disconnected(_)));
            outcome.is_ok()
        });
        is_at_work
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use super::*;
    use crate::model::EventKind;

    #[test]
    fn a_stalled_writer_loses_frames_but_no_events() {
        let quiet = Frame::new(SystemTime::UNIX_EPOCH, Duration::ZERO, "host".into(), Vec::new());
        let reset = Event::new(None, EventKind::ResetBegin, "reset".into());
        let (mut backlog, queue) = Backlog::new();
        (0..=MOST_WAITING).for_each(|_| assert!(backlog.offer(&quiet)));
        backlog.offer(&Frame { events: vec![reset.clone()], ..quiet.clone() });
        assert_eq!((queue.try_iter().count(), backlog.dropped), (MOST_WAITING, 2));

        backlog.offer(&quiet);
        assert!(
            queue.recv().is_ok_and(|next| (next.dropped_before, next.events) == (2, vec![reset]))
        );
        drop(queue);
        assert!(!backlog.offer(&quiet));
    }
}
