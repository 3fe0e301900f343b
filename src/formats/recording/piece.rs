//! The file's header, and the framing of its pieces. Numbers are little-endian.

use crc32fast::hash;
use strum::FromRepr;

use super::v1::MAX_RECORD_BYTES;

const SIGNATURE: &[u8; 16] = b"rocount-top rec\n";
pub const VERSION: u32 = 1;
pub const FILE_HEADER_BYTES: usize = 24;

/// Begins each piece, so that a reader can find the next one after damage.
pub const MAGIC: [u8; 4] = [0xc9, b'R', b'C', 1];
pub const HEADER_BYTES: usize = 33;
/// Applies both before and after compression.
pub const MAX_PAYLOAD_BYTES: usize = 2 * MAX_RECORD_BYTES;

pub fn file_header() -> Vec<u8> {
    with_checksum([&SIGNATURE[..], &VERSION.to_le_bytes()].concat())
}

/// `None` unless `header` is the intact header of a recording.
pub fn version_in(header: &[u8]) -> Option<u32> {
    Some(u32::from_le_bytes(verified(header)?.strip_prefix(SIGNATURE)?.try_into().ok()?))
}

fn with_checksum(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(hash(&bytes).to_le_bytes());
    bytes
}

/// The bytes before the trailing checksum, if it matches.
fn verified(bytes: &[u8]) -> Option<&[u8]> {
    let (content, checksum) = bytes.split_last_chunk()?;
    (hash(content) == u32::from_le_bytes(*checksum)).then_some(content)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, FromRepr)]
#[repr(u8)]
pub enum Kind {
    /// The first frames of a block.
    BlockStart = 0,
    /// More frames of the same block.
    Continuation = 1,
    /// A copy of the previous piece's events, so that a timeline needs no frame decoded.
    Events = 2,
}

#[derive(Debug, Clone, Copy)]
pub struct Header {
    pub kind: Kind,
    pub frames: u32,
    /// Of its last frame, in nanoseconds since 1970.
    pub time: u64,
    pub length: u32,
    pub checksum: u32,
    /// For a continuation, the checksum of the piece that it continues.
    pub previous: u32,
}

impl Header {
    pub fn to_bytes(self) -> Vec<u8> {
        let Self { kind, frames, time, length, checksum, previous } = self;
        let words = [frames, length, checksum, previous].map(u32::to_le_bytes);
        let fields = [&MAGIC[..], &[kind as u8], &time.to_le_bytes(), words.as_flattened()];
        with_checksum(fields.concat())
    }

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (&kind, rest) = verified(bytes)?.strip_prefix(&MAGIC)?.split_first()?;
        let (time, words) = rest.split_first_chunk()?;
        let [frames, length, checksum, previous] =
            <[[u8; 4]; 4]>::try_from(words.as_chunks().0).ok()?.map(u32::from_le_bytes);
        let kind = Kind::from_repr(kind)?;
        let time = u64::from_le_bytes(*time);
        let header = Self { kind, frames, time, length, checksum, previous };
        (length as usize <= MAX_PAYLOAD_BYTES).then_some(header)
    }
}

/// Repairs every checksum in a damaged file, so that a test gets the damage past them.
#[cfg(any(test, feature = "internals"))]
pub fn reseal(bytes: &[u8]) -> Vec<u8> {
    let mut file = file_header();
    let mut rest = bytes.get(FILE_HEADER_BYTES..).unwrap_or_default();
    let mut previous = 0;
    while let Some(head) = rest.split_off(..HEADER_BYTES)
        && let Some(header) = Header::parse(&with_checksum(head[..HEADER_BYTES - 4].into()))
    {
        let payload = rest.split_off(..rest.len().min(header.length as usize)).unwrap_or_default();
        let checksum = hash(payload);
        let length = payload.len() as u32;
        file.extend(Header { length, checksum, previous, ..header }.to_bytes());
        file.extend(payload);
        if header.kind != Kind::Events {
            previous = checksum;
        }
    }
    file
}
