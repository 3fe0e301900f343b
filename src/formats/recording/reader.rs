//! The frames of one host, which are decoded on demand.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use super::RecordingFile;
use super::block_reader::{BlockReader, HostPieces};
use super::index::Block;
use super::segment::{self, Segment};
use super::v1::Damage;
use crate::model::{Error, Frame, Timeline};

/// What a file holds of one host, with at least one readable frame. Only its index is in memory.
pub struct Recording {
    pieces: HostPieces,
    blocks: Arc<[Block]>,
    pub host: Arc<str>,
    pub timeline: Arc<Timeline>,
    /// What was skipped as damaged, in the whole file.
    pub warnings: Vec<String>,
    pub(super) segments: Vec<Segment>,
}

impl Recording {
    /// Refuses a file of several hosts, which [`RecordingFile`] opens.
    pub fn open(path: &Path) -> Result<Self, Error> {
        match <[Self; 1]>::try_from(RecordingFile::open(path)?.hosts) {
            Ok([recording]) => Ok(recording),
            Err(hosts) => Err(Error::usage(format!(
                "{} holds {} hosts, and this command takes one; `report` takes several",
                path.display(),
                hosts.len()
            ))),
        }
    }

    /// `None` if no frame can be read.
    pub(super) fn new(
        pieces: HostPieces,
        mut blocks: Vec<Block>,
        timeline: Timeline,
        warnings: Vec<String>,
    ) -> Option<Self> {
        let (number, first) = blocks
            .iter()
            .flat_map(|block| BlockReader::new(&pieces, block))
            .find_map(Result::ok)?;
        let mut segments = vec![Segment { frames: 0..number, start: first.time, end: first.time }];
        for block in blocks.iter_mut().filter(|block| block.frames.end > number) {
            block.has_step |= segments.last().is_some_and(|last| block.end < last.end);
            if block.has_step {
                for (number, frame) in BlockReader::new(&pieces, block).flatten() {
                    segment::extend(&mut segments, number..number + 1, frame.time);
                }
            }
            segment::extend(&mut segments, block.frames.clone(), block.end);
        }
        let timeline = Arc::new(timeline);
        Some(Self { pieces, blocks: blocks.into(), host: first.host, timeline, warnings, segments })
    }

    pub fn frame_count(&self) -> u64 {
        self.blocks.last().map_or(0, |block| block.frames.end)
    }

    /// The frames of a host that has not answered yet have no agents.
    pub fn first_frame_with_agents(&self) -> Option<Frame> {
        let mut frames = self.frames_from(0).flatten().map(|(_, frame)| frame);
        frames.find(|frame| !frame.agents.is_empty())
    }

    /// The first of `frames` at or after `time`. Their times must not fall.
    pub(super) fn search(&self, frames: Range<u64>, time: SystemTime) -> Option<u64> {
        let first = self.blocks.partition_point(|block| block.frames.end <= frames.start);
        let may_hold = |block: &&Block| block.has_step || block.end >= time;
        let block = self.blocks[first..].iter().find(may_hold)?;
        let found = self.frames_from(block.frames.start.max(frames.start)).flatten();
        let mut found = found.take_while(|(number, _)| frames.contains(number));
        found.find(|(_, frame)| frame.time >= time).map(|(number, _)| number)
    }

    /// Each frame with its number. After an error, the rest of that block is skipped.
    pub fn frames_from(
        &self,
        first: u64,
    ) -> impl Iterator<Item = Result<(u64, Frame), Damage>> + Send + use<> {
        let pieces = self.pieces.clone();
        let blocks = self.blocks.clone();
        let wanted = blocks.partition_point(|block| block.frames.end <= first)..blocks.len();
        let frames = wanted.flat_map(move |index| BlockReader::new(&pieces, &blocks[index]));
        frames.filter(move |frame| !matches!(frame, Ok((number, _)) if *number < first))
    }
}
