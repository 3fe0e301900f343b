//! Holds a live feed's updates for the view, and passes frames to a recording as they arrive.
//!
//! Delivery never waits. So a terminal that stalls costs the view some frames, and costs the
//! feed and the recording nothing.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use parking_lot::Mutex;

use super::{Backlog, Deliver, Relay, Update};
use crate::model::Frame;

/// This many updates may wait, and two more for each host.
const BASE_CAPACITY: usize = 64;

#[derive(Clone, Default)]
pub struct Mailbox(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    waiting: VecDeque<Update>,
    relays: HashMap<Arc<str>, Relay>,
    recording: Option<Recording>,
}

struct Recording {
    /// `None` for all.
    host: Option<Arc<str>>,
    backlog: Backlog,
}

impl Mailbox {
    /// `wake` is called when an update arrives and none was waiting. It must not block.
    pub fn deliver(&self, wake: impl Fn() + Send + Sync + 'static) -> Deliver {
        let state = self.0.clone();
        Arc::new(move |update| {
            let mut state = state.lock();
            state.add(update);
            if state.waiting.len() == 1 {
                wake();
            }
            Ok(())
        })
    }

    pub fn waiting(&self) -> usize {
        self.0.lock().waiting.len()
    }

    pub fn take(&self) -> Option<Update> {
        self.0.lock().waiting.pop_front()
    }

    /// The queue gets every frame of `host`, or of all hosts, that has not been taken yet.
    pub fn start_recording(&self, host: Option<Arc<str>>, host_count: usize) -> Receiver<Frame> {
        let (backlog, queue) = Backlog::new(Some(host_count));
        let mut recording = Recording { host, backlog };
        let mut state = self.0.lock();
        for update in &state.waiting {
            recording.offer(update);
        }
        state.recording = Some(recording);
        queue
    }

    pub fn stop_recording(&self) {
        self.0.lock().recording = None;
    }

    /// False too once the writer has failed.
    pub fn is_recording(&self) -> bool {
        self.0.lock().recording.is_some()
    }
}

impl State {
    fn add(&mut self, update: Update) {
        self.recording.take_if(|recording| !recording.offer(&update));
        let has_room = self.waiting.len() < BASE_CAPACITY + 2 * self.relays.len();
        let (frame, cause) = match update {
            Update::Frame(frame) => (frame, None),
            Update::Lost(frame, cause) => (frame, Some(cause)),
            Update::Round(_) if !has_room => return,
            other => return self.waiting.push_back(other),
        };
        self.relays.entry(frame.host.clone()).or_default().pass(frame, |frame| {
            if has_room {
                self.waiting.push_back(match cause {
                    Some(cause) => Update::Lost(frame, cause),
                    None => Update::Frame(frame),
                });
            }
            has_room
        });
    }
}

impl Recording {
    /// Returns whether the writer is still running.
    fn offer(&mut self, update: &Update) -> bool {
        let (Update::Frame(frame) | Update::Lost(frame, _)) = update else { return true };
        self.host.as_ref().is_some_and(|host| *host != frame.host) || self.backlog.offer(frame)
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use super::*;
    use crate::model::since_epoch;

    #[test]
    fn a_recording_gets_each_frame_of_its_host_once_while_the_view_takes_none() {
        let mailbox = Mailbox::default();
        let deliver = mailbox.deliver(|| ());
        let send = |second| {
            for host in ["a", "b"] {
                let time = SystemTime::UNIX_EPOCH + Duration::from_secs(second);
                let frame = Frame::new(time, Duration::ZERO, host.into(), Vec::new());
                assert!(deliver(Update::Frame(frame)).is_ok());
            }
        };
        (0..2).for_each(send);
        mailbox.take();
        let queue = mailbox.start_recording(Some("a".into()), 1);
        (2..200).for_each(send);
        let recorded = queue.try_iter().map(|frame| since_epoch(frame.time).as_secs());
        assert_eq!(Vec::from_iter(recorded), Vec::from_iter(1..200));
        assert_eq!(mailbox.waiting(), BASE_CAPACITY + 4);

        drop(queue);
        send(200);
        assert!(!mailbox.is_recording());
    }
}
