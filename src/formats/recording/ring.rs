//! Whole frames, encoded, at about a thirtieth of their size.

use std::collections::VecDeque;
use std::sync::Arc;

use super::v1::{Decoder, Encoder};
use crate::model::Frame;

/// Reaching one frame means decoding its reel up to it.
const FRAMES_PER_REEL: usize = 100;

#[derive(Clone)]
pub struct FrameRing {
    full: VecDeque<Arc<[u8]>>,
    most_full: usize,
    encoder: Encoder,
    current: Vec<u8>,
    in_current: usize,
}

impl FrameRing {
    pub fn new(capacity: usize) -> Self {
        let most_full = capacity.div_ceil(FRAMES_PER_REEL);
        Self {
            full: VecDeque::new(),
            most_full,
            encoder: Encoder::default(),
            current: Vec::new(),
            in_current: 0,
        }
    }

    pub fn push(&mut self, frame: &Arc<Frame>) {
        if self.in_current == FRAMES_PER_REEL {
            if self.full.len() >= self.most_full {
                self.full.pop_front();
            }
            self.full.push_back(self.current[..].into());
            self.current.clear();
            (self.encoder, self.in_current) = (Encoder::default(), 0);
        }
        self.encoder.encode(frame, &mut self.current);
        self.in_current += 1;
    }

    /// The last `count` frames, oldest first.
    pub fn last(&self, count: usize) -> impl Iterator<Item = Frame> + Send + use<> {
        let full =
            count.saturating_sub(self.in_current).div_ceil(FRAMES_PER_REEL).min(self.full.len());
        let unwanted = (full * FRAMES_PER_REEL + self.in_current).saturating_sub(count);
        let reels =
            self.full.range(self.full.len() - full..).cloned().chain([self.current[..].into()]);
        Vec::from_iter(reels).into_iter().flat_map(frames_of).skip(unwanted)
    }
}

fn frames_of(reel: Arc<[u8]>) -> impl Iterator<Item = Frame> {
    let (mut decoder, mut left) = (Decoder::default(), reel.len());
    std::iter::from_fn(move || {
        let mut bytes = &reel[reel.len() - left..];
        let frame = decoder.decode(&mut bytes).ok();
        left = bytes.len();
        frame
    })
}
