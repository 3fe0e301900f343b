//! Finds the intact pieces of a file, however damaged it is.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::piece::{HEADER_BYTES, Header, MAGIC};

const READ_AHEAD_BYTES: usize = 128 << 10;

pub struct Scanner {
    file: Arc<File>,
    remaining: Range<u64>,
    buffer: Vec<u8>,
    buffered_from: u64,
}

pub struct Piece<'s> {
    /// Where it lies in the file.
    pub bytes: Range<u64>,
    pub header: Header,
    pub payload: &'s [u8],
}

impl Scanner {
    pub fn new(file: Arc<File>, range: Range<u64>) -> Self {
        Self { file, remaining: range, buffer: Vec::new(), buffered_from: 0 }
    }

    /// Skips whatever fails a checksum.
    pub fn next_piece(&mut self) -> io::Result<Option<Piece<'_>>> {
        loop {
            let start = self.remaining.start;
            let Some(bytes) = self.peek(HEADER_BYTES)? else { return Ok(None) };
            let Some(header) = Header::parse(&bytes[..HEADER_BYTES]) else {
                let next_magic = bytes[1..].iter().position(|&byte| byte == MAGIC[0]);
                self.remaining.start += next_magic.map_or(bytes.len(), |offset| offset + 1) as u64;
                continue;
            };
            let length = HEADER_BYTES + header.length as usize;
            match self.peek(length)?.map(|bytes| crc32fast::hash(&bytes[HEADER_BYTES..length])) {
                Some(checksum) if checksum == header.checksum => {
                    self.remaining.start += length as u64;
                    let offset = (start - self.buffered_from) as usize;
                    let payload = &self.buffer[offset + HEADER_BYTES..offset + length];
                    return Ok(Some(Piece { bytes: start..self.remaining.start, header, payload }));
                }
                // Others may have been appended to a truncated piece, so its payload is searched
                // too. A long one is not, or a crafted file could make the scan quadratic.
                Some(_) if length > READ_AHEAD_BYTES => self.remaining.start += length as u64,
                _ => self.remaining.start += HEADER_BYTES as u64,
            }
        }
    }

    /// At least the next `count` bytes, or `None` if fewer remain.
    fn peek(&mut self, count: usize) -> io::Result<Option<&[u8]>> {
        let Range { start, end } = self.remaining;
        if start + count as u64 > end {
            return Ok(None);
        }
        let buffered_to = self.buffered_from + self.buffer.len() as u64;
        if start < self.buffered_from || start + count as u64 > buffered_to {
            self.buffer.resize((end - start).min((count + READ_AHEAD_BYTES) as u64) as usize, 0);
            self.file.read_exact_at(&mut self.buffer, start)?;
            self.buffered_from = start;
        }
        Ok(Some(&self.buffer[(start - self.buffered_from) as usize..]))
    }
}
