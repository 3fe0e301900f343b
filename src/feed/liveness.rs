//! Turns a host's silences into frames without values, and into events.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::Update;
use crate::model::{Event, EventKind, Frame};

pub struct Liveness {
    /// The last frame given out, and when.
    last: (Frame, Instant),
    is_lost: bool,
}

impl Liveness {
    pub fn of(host: Arc<str>) -> Self {
        let nothing = Frame::new(SystemTime::now(), Duration::ZERO, host, Vec::new());
        Self { last: (nothing, Instant::now()), is_lost: false }
    }

    /// The frame takes the name by which the user knows its host.
    pub fn heard(&mut self, frame: Frame) -> Update {
        let mut frame = Frame { host: self.last.0.host.clone(), ..frame };
        self.last = (frame.clone(), Instant::now());
        if std::mem::take(&mut self.is_lost) {
            frame.events.push(Event {
                time: frame.time,
                ..Event::new(None, EventKind::HostBack, "the host is back".into())
            });
        }
        Update::Frame(frame)
    }

    pub fn lost(&mut self, cause: String) -> Update {
        let mut frame = self.last.0.gone_stale(self.last.1.elapsed(), &cause);
        self.last = (frame.clone(), Instant::now());
        if !std::mem::replace(&mut self.is_lost, true) {
            let message = format!("the host is lost: {cause}");
            frame
                .events
                .push(Event { time: frame.time, ..Event::new(None, EventKind::HostLost, message) });
        }
        Update::Lost(frame, cause)
    }
}
