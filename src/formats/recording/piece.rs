//! The file's header, and the framing of its pieces. Numbers are little-endian.

use crc32fast::hash;

use super::v1::MAX_RECORD_BYTES;

const SIGNATURE: &[u8; 16] = b"rocount-top rec\n";
pub const VERSION: u32 = 1;
pub const FILE_HEADER: usize = 24;

pub const MARK: [u8; 4] = [0xc9, b'R', b'C', 1];
pub const HEADER: usize = 33;
/// The most bytes in a piece, before compression and after.
pub const MAX_PIECE: usize = 2 * MAX_RECORD_BYTES;

pub fn file_header() -> Vec<u8> {
    sealed([&SIGNATURE[..], &VERSION.to_le_bytes()].concat())
}

/// `None` unless it is a recording's header, and whole.
pub fn version_in(header: &[u8]) -> Option<u32> {
    Some(u32::from_le_bytes(unsealed(header)?.strip_prefix(SIGNATURE)?.try_into().ok()?))
}

fn sealed(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(hash(&bytes).to_le_bytes());
    bytes
}

fn unsealed(bytes: &[u8]) -> Option<&[u8]> {
    let (content, seal) = bytes.split_last_chunk()?;
    (hash(content) == u32::from_le_bytes(*seal)).then_some(content)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Frames that begin a block.
    Opening,
    /// More frames of the same block.
    Continuation,
    /// The events of the frames just before, again, so that a timeline needs no frame decoded.
    Events,
}

#[derive(Debug, Clone, Copy)]
pub struct Header {
    pub kind: Kind,
    pub frames: u32,
    /// Of its last frame, in nanoseconds since 1970.
    pub time: u64,
    pub length: u32,
    pub checksum: u32,
    /// For a sequel, the checksum of the piece that it follows.
    pub follows: u32,
}

impl Header {
    pub fn to_bytes(self) -> Vec<u8> {
        let Self { kind, frames, time, length, checksum, follows } = self;
        let words = [frames, length, checksum, follows].map(u32::to_le_bytes);
        sealed([&MARK[..], &[kind as u8], &time.to_le_bytes(), words.as_flattened()].concat())
    }

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (&kind, rest) = unsealed(bytes)?.strip_prefix(&MARK)?.split_first()?;
        let (time, words) = rest.split_first_chunk()?;
        let [frames, length, checksum, follows] =
            <[[u8; 4]; 4]>::try_from(words.as_chunks().0).ok()?.map(u32::from_le_bytes);
        let kind = *[Kind::Opening, Kind::Continuation, Kind::Events].get(usize::from(kind))?;
        (length as usize <= MAX_PIECE).then_some(Self {
            kind,
            frames,
            time: u64::from_le_bytes(*time),
            length,
            checksum,
            follows,
        })
    }
}

/// The same bytes with every checksum made right, as far as they can be taken for pieces.
#[cfg(any(test, feature = "internals"))]
pub fn reseal(bytes: &[u8]) -> Vec<u8> {
    let (mut file, mut rest, mut follows) =
        (file_header(), bytes.get(FILE_HEADER..).unwrap_or_default(), 0);
    while let Some(header) =
        rest.split_off(..HEADER).and_then(|head| Header::parse(&sealed(head[..HEADER - 4].into())))
    {
        let payload = rest.split_off(..rest.len().min(header.length as usize)).unwrap_or_default();
        let header =
            Header { length: payload.len() as u32, checksum: hash(payload), follows, ..header };
        follows = if header.kind == Kind::Events { follows } else { header.checksum };
        file.extend(header.to_bytes().iter().chain(payload));
    }
    file
}
