//! Frames in a file that only grows. `docs/recordings.md` gives the format.
//!
//! A block is up to a minute of frames, and needs no other block. It is written in pieces as the
//! frames come, each with its own checksum, so that a writer that is killed leaves all but the last.

mod moment;
mod piece;
mod reader;
pub mod ring;
mod scan;
#[cfg(test)]
mod tests;
pub mod v1;
mod writer;

pub use self::moment::TimeSpec;
#[cfg(any(test, feature = "internals"))]
pub use self::piece::reseal;
pub use self::reader::Recording;
pub use self::writer::{Opening, Writer};
