//! The latest frames in memory, encoded to about a thirtieth of their size.

use std::collections::VecDeque;
use std::sync::Arc;

use super::v1::{Decoder, Encoder};
use crate::model::Frame;

/// Each chunk is encoded by itself, so that the oldest can be dropped.
const FRAMES_PER_CHUNK: usize = 100;

#[derive(Clone)]
pub struct FrameRing {
    full_chunks: VecDeque<Arc<[u8]>>,
    max_full_chunks: usize,
    current: Chunk,
}

#[derive(Clone, Default)]
struct Chunk {
    encoder: Encoder,
    bytes: Vec<u8>,
    frames: usize,
}

impl FrameRing {
    pub fn new(capacity: usize) -> Self {
        let max_full_chunks = capacity.div_ceil(FRAMES_PER_CHUNK);
        Self { full_chunks: VecDeque::new(), max_full_chunks, current: Chunk::default() }
    }

    pub fn push(&mut self, frame: &Arc<Frame>) {
        if self.current.frames == FRAMES_PER_CHUNK {
            if self.full_chunks.len() >= self.max_full_chunks {
                self.full_chunks.pop_front();
            }
            self.full_chunks.push_back(std::mem::take(&mut self.current).bytes.into());
        }
        self.current.encoder.encode(frame, &mut self.current.bytes);
        self.current.frames += 1;
    }

    /// The last `count` frames, oldest first.
    pub fn last(&self, count: usize) -> impl Iterator<Item = Frame> + Send + use<> {
        let needed = count.saturating_sub(self.current.frames).div_ceil(FRAMES_PER_CHUNK);
        let first = self.full_chunks.len().saturating_sub(needed);
        let mut chunks: Vec<_> = self.full_chunks.range(first..).cloned().collect();
        let held = chunks.len() * FRAMES_PER_CHUNK + self.current.frames;
        chunks.push(self.current.bytes[..].into());
        chunks.into_iter().flat_map(decode_chunk).skip(held.saturating_sub(count))
    }
}

fn decode_chunk(chunk: Arc<[u8]>) -> impl Iterator<Item = Frame> {
    let mut decoder = Decoder::default();
    let mut offset = 0;
    std::iter::from_fn(move || {
        let mut rest = &chunk[offset..];
        let frame = decoder.decode(&mut rest).ok();
        offset = chunk.len() - rest.len();
        frame
    })
}
