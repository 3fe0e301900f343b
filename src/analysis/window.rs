//! The recent frames that an analyzer looks back over, reduced to their signals.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use super::signals::Signals;
use crate::model::{AgentId, Frame};

/// However long they are, since a verdict can outlast one frame that disagrees with it.
const MIN_FRAMES: usize = 2;
/// Bounds the memory where the span is very long and the interval very short.
const MAX_FRAMES: usize = 6000;

pub struct Window {
    span: Duration,
    /// Oldest first.
    frames: VecDeque<Observation>,
    /// The sum of their durations.
    length: Duration,
}

struct Observation {
    duration: Duration,
    signals: HashMap<AgentId, Signals>,
}

impl Window {
    /// It holds at least the last `span` of frames, and the frame before those.
    pub fn new(span: Duration) -> Self {
        Self { span, frames: VecDeque::new(), length: Duration::ZERO }
    }

    pub fn push(&mut self, frame: &Frame) {
        let signals =
            frame.agents.iter().filter_map(|agent| Some((agent.id(), Signals::of(agent)?)));
        self.frames.push_back(Observation { duration: frame.window, signals: signals.collect() });
        self.length += frame.window;
        while self.frames.len() > MIN_FRAMES {
            let without_oldest = self.length - self.frames[0].duration;
            if without_oldest < self.span && self.frames.len() <= MAX_FRAMES {
                break;
            }
            self.frames.pop_front();
            self.length = without_oldest;
        }
    }

    pub fn latest(&self, agent: AgentId) -> Option<&Signals> {
        self.frames.back()?.signals.get(&agent)
    }

    pub fn newest_first(&self, agent: AgentId) -> impl Iterator<Item = &Signals> {
        self.frames.iter().rev().filter_map(move |frame| frame.signals.get(&agent))
    }
}
