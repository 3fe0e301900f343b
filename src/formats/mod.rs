//! Frames and catalogues in each format, and the files that they go to.

mod checklist;
pub mod csv;
mod frames;
pub mod json;
mod junit;
pub mod prometheus;
pub mod recording;
pub mod text;
mod trace;

use std::sync::Arc;

pub use self::checklist::Checklist;
pub use self::frames::FrameFormat;
pub use self::junit::junit;
use crate::model::{Frame, Metric};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Json,
    Csv,
    Text,
}

/// The catalogues of some agents.
pub struct Listing {
    pub simulated: bool,
    pub agents: Vec<ListedAgent>,
}

pub struct ListedAgent {
    pub id: String,
    pub name: String,
    pub metrics: Vec<Arc<Metric>>,
    pub notes: Vec<Arc<str>>,
}

impl Format {
    /// A CSV header comes only with the first frame.
    pub fn frame(self, frame: &Frame, is_first: bool) -> Vec<u8> {
        match self {
            Self::Json => json::frame(frame),
            Self::Csv => csv::frame(frame, is_first),
            Self::Text => text::frame(frame, is_first).into_bytes(),
        }
    }

    pub fn listing(self, listing: &Listing) -> Vec<u8> {
        match self {
            Self::Json => json::listing(listing),
            Self::Csv => csv::listing(listing),
            Self::Text => text::listing(listing).into_bytes(),
        }
    }
}
