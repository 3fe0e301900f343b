//! Hands frames to a consumer that may be slow, which the sampler must never wait for.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};

use crate::model::{Event, Frame};

const MAX_CARRIED_EVENTS: usize = 256;
/// Frames that may wait in a backlog: for one host, for each of many, and at most.
const MAX_WAITING: usize = 256;
const MAX_WAITING_OF_EACH: usize = 64;
const MAX_WAITING_OF_ALL: usize = 8192;

/// Carries the events of frames that are dropped over to the next frame.
#[derive(Default)]
pub struct Relay {
    events: Vec<Event>,
    dropped: u32,
}

impl Relay {
    /// `send` returns whether there was room.
    pub fn pass(&mut self, frame: Frame, send: impl FnOnce(Frame) -> bool) {
        let frame = self.add_carried(frame);
        let events = frame.events.clone();
        let dropped_before = frame.dropped_before;
        if !send(frame) {
            self.carry(events);
            self.dropped = dropped_before.saturating_add(1);
        }
    }

    pub fn carry(&mut self, mut events: Vec<Event>) {
        self.events = events.split_off(events.len().saturating_sub(MAX_CARRIED_EVENTS));
    }

    pub fn add_carried(&mut self, mut frame: Frame) -> Frame {
        frame.events.splice(..0, self.events.drain(..));
        frame.dropped_before =
            frame.dropped_before.saturating_add(std::mem::take(&mut self.dropped));
        frame
    }
}

/// A queue to a thread that writes, to a disk or a pipe that may stall.
pub struct Backlog {
    frames: SyncSender<Frame>,
    relays: HashMap<Arc<str>, Relay>,
    pub dropped: usize,
}

impl Backlog {
    /// `host_count` is `None` where it is not known.
    pub fn new(host_count: Option<usize>) -> (Self, Receiver<Frame>) {
        let length = host_count.map_or(MAX_WAITING_OF_ALL, |count| count * MAX_WAITING_OF_EACH);
        let (frames, queue) = mpsc::sync_channel(length.clamp(MAX_WAITING, MAX_WAITING_OF_ALL));
        (Self { frames, relays: HashMap::new(), dropped: 0 }, queue)
    }

    /// Returns whether the writer is still running.
    pub fn offer(&mut self, frame: &Frame) -> bool {
        let mut is_running = true;
        self.relays.entry(frame.host.clone()).or_default().pass(frame.clone(), |frame| {
            let Err(error) = self.frames.try_send(frame) else { return true };
            match error {
                TrySendError::Full(_) => self.dropped += 1,
                TrySendError::Disconnected(_) => is_running = false,
            }
            false
        });
        is_running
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
        let (mut backlog, queue) = Backlog::new(Some(1));
        for _ in 0..=MAX_WAITING {
            assert!(backlog.offer(&quiet));
        }
        backlog.offer(&Frame { events: vec![reset.clone()], ..quiet.clone() });
        assert_eq!((queue.try_iter().count(), backlog.dropped), (MAX_WAITING, 2));

        backlog.offer(&Frame { host: "other".into(), ..quiet.clone() });
        assert!(queue.recv().is_ok_and(|next| next.dropped_before == 0 && next.events.is_empty()));
        backlog.offer(&quiet);
        assert!(
            queue.recv().is_ok_and(|next| (next.dropped_before, next.events) == (2, vec![reset]))
        );
        drop(queue);
        assert!(!backlog.offer(&quiet));
    }
}
