//! The latest frames in memory, encoded to about a thirtieth of their size.

use std::collections::VecDeque;
use std::sync::Arc;

use super::v1::{Decoder, Encoder};
use crate::model::Frame;

/// Each chunk is encoded by itself, so that the oldest can be dropped.
const FRAMES_PER_CHUNK: usize = 100;
/// With thousands of processes, fewer frames are held than were asked for.
const MAX_BYTES: usize = 128 << 20;
const MAX_CHUNK_BYTES: usize = MAX_BYTES / 16;

#[derive(Clone)]
pub struct FrameRing {
    /// Each with its number of frames.
    full_chunks: VecDeque<(Arc<[u8]>, usize)>,
    capacity: usize,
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
        Self { full_chunks: VecDeque::new(), capacity, current: Chunk::default() }
    }

    pub fn push(&mut self, frame: &Arc<Frame>) {
        if self.current.frames == FRAMES_PER_CHUNK || self.current.bytes.len() >= MAX_CHUNK_BYTES {
            let Chunk { bytes, frames, .. } = std::mem::take(&mut self.current);
            self.full_chunks.push_back((bytes.into(), frames));
            self.drop_oldest();
        }
        self.current.encoder.encode(frame, &mut self.current.bytes);
        self.current.frames += 1;
    }

    fn drop_oldest(&mut self) {
        let (mut frames, mut bytes) = (0, 0);
        let kept = self.full_chunks.iter().rev().take_while(|(chunk, count)| {
            let is_needed = frames < self.capacity;
            (frames, bytes) = (frames + count, bytes + chunk.len());
            is_needed && bytes <= MAX_BYTES
        });
        let dropped = self.full_chunks.len() - kept.count();
        self.full_chunks.drain(..dropped);
    }

    /// It may be more than the capacity.
    pub fn frames_held(&self) -> usize {
        self.current.frames + self.full_chunks.iter().map(|(_, frames)| frames).sum::<usize>()
    }

    /// The last `count` frames, oldest first.
    pub fn last(&self, count: usize) -> impl Iterator<Item = Frame> + Send + use<> {
        let mut chunks = VecDeque::from([Arc::from(&self.current.bytes[..])]);
        let mut held = self.current.frames;
        for (chunk, frames) in self.full_chunks.iter().rev() {
            if held >= count {
                break;
            }
            chunks.push_front(chunk.clone());
            held += frames;
        }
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
