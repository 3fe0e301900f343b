//! The file's header, and the framing of its pieces. Numbers are little-endian.

use crc32fast::hash;
use strum::FromRepr;

use super::v1::MAX_RECORD_BYTES;

const SIGNATURE: &[u8; 16] = b"rocount-top rec\n";
pub const FILE_HEADER_BYTES: usize = 24;

/// With the version, it begins each piece, so that a reader can find the next one after damage.
pub const MAGIC: [u8; 3] = [0xc9, b'R', b'C'];
pub const HEADER_BYTES: usize = 33;
/// Applies both before and after compression.
pub const MAX_PAYLOAD_BYTES: usize = 2 * MAX_RECORD_BYTES;
/// Each takes an encoder or a decoder while the file is written or exported.
pub const MAX_HOSTS: usize = 1024;
pub const MAX_NAME_BYTES: usize = u16::MAX as usize;

/// A reader that knows only version 1 would take several hosts for one, so those have their own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, FromRepr)]
#[repr(u8)]
pub enum Version {
    OneHost = 1,
    /// Each payload begins with a [`Label`].
    SeveralHosts = 2,
}

impl Version {
    pub fn of_number(number: u32) -> Option<Self> {
        Self::from_repr(number.try_into().ok()?)
    }
}

pub fn file_header(version: Version) -> Vec<u8> {
    with_checksum([&SIGNATURE[..], &(version as u32).to_le_bytes()].concat())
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
    pub version: Version,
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
        let Self { version, kind, frames, time, length, checksum, previous } = self;
        let words = [frames, length, checksum, previous].map(u32::to_le_bytes);
        let codes = [version as u8, kind as u8];
        let fields = [&MAGIC[..], &codes, &time.to_le_bytes(), words.as_flattened()];
        with_checksum(fields.concat())
    }

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (&[version, kind], rest) =
            verified(bytes)?.strip_prefix(&MAGIC)?.split_first_chunk()?;
        let (time, words) = rest.split_first_chunk()?;
        let [frames, length, checksum, previous] =
            <[[u8; 4]; 4]>::try_from(words.as_chunks().0).ok()?.map(u32::from_le_bytes);
        let version = Version::from_repr(version)?;
        let kind = Kind::from_repr(kind)?;
        let time = u64::from_le_bytes(*time);
        let header = Self { version, kind, frames, time, length, checksum, previous };
        (length as usize <= MAX_PAYLOAD_BYTES).then_some(header)
    }
}

/// Whose a piece is. In version 1 it is not stored, and is the default.
#[derive(Debug, Clone, Copy, Default)]
pub struct Label<'a> {
    /// For a continuation, how many bytes before it the piece that it continues begins. A block is
    /// then read without the pieces of other hosts that lie between its own.
    pub distance: u64,
    pub host: &'a str,
}

impl<'a> Label<'a> {
    /// The name must have at most [`MAX_NAME_BYTES`].
    pub fn to_bytes(self, version: Version) -> Vec<u8> {
        if version == Version::OneHost {
            return Vec::new();
        }
        let length = (self.host.len() as u16).to_le_bytes();
        [&self.distance.to_le_bytes()[..], &length, self.host.as_bytes()].concat()
    }

    /// Also returns the rest of the payload.
    pub fn split_off(payload: &'a [u8], version: Version) -> Option<(Self, &'a [u8])> {
        if version == Version::OneHost {
            return Some((Self::default(), payload));
        }
        let (distance, rest) = payload.split_first_chunk()?;
        let (length, rest) = rest.split_first_chunk()?;
        let (name, rest) = rest.split_at_checked(u16::from_le_bytes(*length).into())?;
        let host = str::from_utf8(name).ok()?;
        Some((Self { distance: u64::from_le_bytes(*distance), host }, rest))
    }
}

/// Repairs every checksum in a damaged file, so that a test gets the damage past them.
#[cfg(any(test, feature = "internals"))]
pub fn reseal(bytes: &[u8]) -> Vec<u8> {
    let version = bytes.get(SIGNATURE.len()).and_then(|&number| Version::from_repr(number));
    let mut file = file_header(version.unwrap_or(Version::OneHost));
    let mut rest = bytes.get(FILE_HEADER_BYTES..).unwrap_or_default();
    let mut last_checksums = std::collections::HashMap::new();
    while let Some(head) = rest.split_off(..HEADER_BYTES)
        && let Some(header) = Header::parse(&with_checksum(head[..HEADER_BYTES - 4].into()))
    {
        let payload = rest.split_off(..rest.len().min(header.length as usize)).unwrap_or_default();
        let (label, _) = Label::split_off(payload, header.version).unwrap_or_default();
        let previous = last_checksums.entry(label.host).or_insert(0);
        let checksum = hash(payload);
        let length = payload.len() as u32;
        file.extend(Header { length, checksum, previous: *previous, ..header }.to_bytes());
        file.extend(payload);
        if header.kind != Kind::Events {
            *previous = checksum;
        }
    }
    file
}
