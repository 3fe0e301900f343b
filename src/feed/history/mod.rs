//! The recent past of one machine: its frames, a series for each metric, and its events.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use crate::analysis::{SeriesOwner, SeriesStore, SeriesView};
use crate::formats::recording::ring::FrameRing;
use crate::model::{Frame, Timeline};

/// An age counts frames before the latest.
#[derive(Clone)]
pub struct History {
    pub timeline: Arc<Timeline>,
    store: SeriesStore,
    frames: FrameRing,
    latest: Option<Arc<Frame>>,
    /// The age and the frame that the user looks at, unless that is the latest.
    cursor: Option<(usize, Arc<Frame>)>,
}

impl History {
    pub fn new(capacity: usize) -> Self {
        Self {
            timeline: Arc::default(),
            store: SeriesStore::new(capacity),
            frames: FrameRing::new(capacity),
            latest: None,
            cursor: None,
        }
    }

    /// Shows `frame`, and spends nothing on keeping it.
    pub fn of_only(frame: Arc<Frame>) -> Self {
        Self { latest: Some(frame), ..Self::new(1) }
    }

    /// Also moves the cursor to the new frame.
    pub fn push(&mut self, frame: Arc<Frame>) {
        self.store.push(&frame);
        if !frame.events.is_empty() && !self.timeline.is_complete {
            Arc::make_mut(&mut self.timeline).extend(frame.events.iter().cloned());
        }
        self.frames.push(&frame);
        self.latest = Some(frame);
        self.cursor = None;
    }

    pub fn store(&self) -> &SeriesStore {
        &self.store
    }

    /// The frame at the cursor.
    pub fn shown(&self) -> Option<&Arc<Frame>> {
        self.cursor.as_ref().map(|(_, frame)| frame).or(self.latest.as_ref())
    }

    pub fn cursor(&self) -> usize {
        self.cursor.as_ref().map_or(0, |&(age, _)| age)
    }

    /// Moves the cursor to `age`, or as near to it as is held.
    pub fn look_back(&mut self, age: usize) {
        let held = self.store.frames_held().min(self.frames.frames_held());
        let age = age.min(held.saturating_sub(1));
        self.cursor = match age {
            0 => None,
            _ => self.frames.last(age + 1).next().map(|frame| (age, Arc::new(frame))),
        };
    }

    /// All frames held, oldest first.
    pub fn frames(&self) -> impl Iterator<Item = Frame> + Send + use<> {
        self.frames.last(self.store.frames_held())
    }

    /// It ends at the cursor.
    pub fn series(&self, owner: impl Into<SeriesOwner>, metric: &str) -> Option<SeriesView<'_>> {
        Some(self.store.get(owner.into(), metric)?.ending_at(self.cursor()))
    }
}
