//! Gives a local command's start, marks and end to each remote host, so that each is judged over it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use crate::cli::command_events::is_end;
use crate::model::{Event, EventKind, Frame};

/// For each host's frame that covers the command's end. A host may be silent, be scraped seldom, or
/// have a clock that is behind, and whoever waits for the command must not wait for that.
const MAX_WAIT_AFTER_END: Duration = Duration::from_secs(5);
/// Of more marks between two frames of a host, the rest are dropped.
const MAX_WAITING: usize = 10_000;

#[derive(Default)]
pub struct RemoteEvents {
    /// Those whose frames have not reached the end.
    running: BTreeMap<Arc<str>, Host>,
    ended: Vec<Arc<str>>,
    /// The latest event of each kind, for a host that appears late.
    latest: Vec<Event>,
    ended_at: Option<Instant>,
}

struct Host {
    waiting: VecDeque<Event>,
    last_frame: Frame,
}

impl RemoteEvents {
    pub fn add(&mut self, event: Event) {
        let is_mark = event.kind == EventKind::Mark;
        for host in self.running.values_mut() {
            if host.waiting.len() < MAX_WAITING || !is_mark {
                host.waiting.push_back(event.clone());
            }
        }
        if event.kind == EventKind::CommandEnd {
            self.ended_at = Some(Instant::now());
        }
        self.latest.retain(|other| other.kind != event.kind);
        self.latest.push(event);
    }

    /// Adds the events up to the frame's time. `None` after its host's last frame.
    pub fn added_to(&mut self, mut frame: Frame) -> Option<Frame> {
        let Err(place) = self.ended.binary_search(&frame.host) else { return None };
        let mut waiting = match self.running.remove(&frame.host) {
            Some(host) => host.waiting,
            None => self.latest.clone().into(),
        };
        // An event can be ahead of the clock only if that has stepped back.
        let now = SystemTime::now();
        let count = waiting.iter().take_while(|it| it.time <= frame.time || it.time > now).count();
        frame.events.extend(waiting.drain(..count));
        frame.events.sort_by_key(|event| event.time);
        if is_end(&frame) {
            self.ended.insert(place, frame.host.clone());
        } else {
            self.running.insert(frame.host.clone(), Host { waiting, last_frame: frame.clone() });
        }
        Some(frame)
    }

    /// `host_count` is `None` where it is not known.
    pub fn is_over(&self, host_count: Option<usize>) -> bool {
        let have_all_ended =
            self.running.is_empty() && host_count.is_some_and(|count| self.ended.len() >= count);
        have_all_ended || self.ended_at.is_some_and(|at| at.elapsed() >= MAX_WAIT_AFTER_END)
    }

    /// For each host that has events left: its last frame again, with those and with no window.
    pub fn closing_frames(self) -> impl Iterator<Item = Frame> {
        let hosts = self.running.into_values().filter(|host| !host.waiting.is_empty());
        hosts.map(|Host { waiting, last_frame }| Frame {
            window: Duration::ZERO,
            dropped_before: 0,
            events: waiting.into(),
            stacks: Vec::new(),
            ..last_frame
        })
    }
}
