//! A run of frames in one format, some of which depend on the frames before.

use super::Format;
use super::prometheus::{MetricNames, Totals, exposition};
use super::trace::Trace;
use crate::model::Frame;

pub enum FrameFormat {
    Plain { format: Format, has_begun: bool },
    Prometheus(MetricNames, Totals),
    Trace(Trace),
}

impl FrameFormat {
    pub fn next(&mut self, frame: &Frame) -> Vec<u8> {
        match self {
            Self::Plain { format, has_begun } => {
                format.frame(frame, !std::mem::replace(has_begun, true))
            }
            Self::Prometheus(names, totals) => {
                totals.add(frame);
                (exposition(frame, Some(totals), *names) + "# EOF\n").into_bytes()
            }
            Self::Trace(trace) => trace.frame(frame),
        }
    }

    /// What comes after the last frame.
    pub fn finish(&mut self) -> Vec<u8> {
        if let Self::Trace(trace) = self { trace.finish() } else { Vec::new() }
    }

    /// One moment, as a frame for each host. It has no totals: each run would begin them anew.
    pub fn moment(mut self, frames: &[Frame]) -> Vec<u8> {
        match self {
            Self::Prometheus(names, _) => frames
                .iter()
                .flat_map(|frame| exposition(frame, None, names).into_bytes())
                .collect(),
            _ => {
                [frames.iter().flat_map(|frame| self.next(frame)).collect(), self.finish()].concat()
            }
        }
    }
}
