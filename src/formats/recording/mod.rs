//! Recordings: append-only files of frames. `docs/recordings.md` gives the format.
//!
//! A block holds up to a minute of frames, and can be decoded by itself. It is written in pieces,
//! each with a checksum, so a writer that is killed loses at most its last piece. In a file of
//! several hosts, each has its own blocks, and their pieces are interleaved.

mod block_reader;
mod block_writer;
mod file;
mod index;
mod piece;
mod reader;
pub mod ring;
mod scanner;
mod segment;
#[cfg(test)]
mod tests;
mod time_spec;
pub mod v1;
mod writer;

pub use self::file::{RecordingFile, in_order_of_time};
pub use self::piece::MAX_HOSTS;
#[cfg(any(test, feature = "internals"))]
pub use self::piece::reseal;
pub use self::reader::Recording;
pub use self::time_spec::TimeSpec;
pub use self::writer::{Opening, Writer, is_recording};
