//! Turns a host's silences into frames without values, and into events.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::Update;
use crate::model::{Event, EventKind, Frame};

pub struct Liveness {
    last_frame: Frame,
    last_update: Instant,
    is_lost: bool,
}

impl Liveness {
    pub fn of(host: Arc<str>) -> Self {
        let last_frame = Frame::new(SystemTime::now(), Duration::ZERO, host, Vec::new());
        Self { last_frame, last_update: Instant::now(), is_lost: false }
    }

    pub fn last_frame(&self) -> &Frame {
        &self.last_frame
    }

    /// The frame gets the host name that the user knows.
    pub fn received(&mut self, mut frame: Frame) -> Update {
        frame.host = self.last_frame.host.clone();
        self.remember(&frame);
        if self.is_lost {
            self.is_lost = false;
            add_event(&mut frame, EventKind::HostBack, "the host is back".into());
        }
        Update::Frame(frame)
    }

    /// The last frame again, for a host that has nothing newer yet. `None` if it is lost.
    pub fn repeated(&mut self) -> Option<Update> {
        self.last_update = Instant::now();
        (!self.is_lost)
            .then(|| Update::Frame(Frame { events: Vec::new(), ..self.last_frame.clone() }))
    }

    pub fn lost(&mut self, cause: String) -> Update {
        let mut frame = self.last_frame.stale_after(self.last_update.elapsed(), &cause);
        self.remember(&frame);
        if !self.is_lost {
            self.is_lost = true;
            add_event(&mut frame, EventKind::HostLost, format!("the host is lost: {cause}"));
        }
        Update::Lost(frame, cause)
    }

    fn remember(&mut self, frame: &Frame) {
        self.last_frame = frame.clone();
        self.last_update = Instant::now();
    }
}

fn add_event(frame: &mut Frame, kind: EventKind, message: String) {
    tracing::info!(host = &*frame.host, text = message, "{}", kind.name());
    frame.events.push(Event { time: frame.time, ..Event::new(None, kind, message) });
}
