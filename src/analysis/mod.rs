//! Frames in; verdicts, events and run summaries out.

pub mod events;
mod expectation;
pub mod owner;
mod repeats;
pub mod summary;
pub mod verdict;

pub use self::expectation::{Expectations, Outcome};
pub use self::repeats::mean_of;
