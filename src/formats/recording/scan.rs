//! Finds the whole pieces of a file, however damaged it is.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::piece::{HEADER, Header, MARK};

const READ_AHEAD: usize = 128 << 10;

pub struct Scan {
    file: Arc<File>,
    /// What is left to scan.
    left: Range<u64>,
    buffer: Vec<u8>,
    buffered_from: u64,
}

pub struct Piece<'s> {
    pub place: Range<u64>,
    pub header: Header,
    pub payload: &'s [u8],
}

impl Scan {
    pub fn new(file: Arc<File>, range: Range<u64>) -> Self {
        Self { file, left: range, buffer: Vec::new(), buffered_from: 0 }
    }

    /// Passes over whatever fails a checksum.
    pub fn next_piece(&mut self) -> io::Result<Option<Piece<'_>>> {
        loop {
            let start = self.left.start;
            let Some(bytes) = self.ahead(HEADER)? else { return Ok(None) };
            let Some(header) = Header::parse(&bytes[..HEADER]) else {
                let to_next_mark =
                    bytes[1..].iter().position(|&byte| byte == MARK[0]).unwrap_or(bytes.len() - 1);
                self.left.start += 1 + to_next_mark as u64;
                continue;
            };
            let length = HEADER + header.length as usize;
            match self.ahead(length)?.map(|bytes| crc32fast::hash(&bytes[HEADER..length])) {
                Some(checksum) if checksum == header.checksum => {
                    self.left.start += length as u64;
                    let payload =
                        &self.buffer[(start - self.buffered_from) as usize..][HEADER..length];
                    return Ok(Some(Piece { place: start..self.left.start, header, payload }));
                }
                // A piece that was cut short may have had others appended. A long one is passed
                // over whole, so that no file can make every byte be summed again and again.
                Some(_) if length > READ_AHEAD => self.left.start += length as u64,
                _ => self.left.start += HEADER as u64,
            }
        }
    }

    /// At least the next `count` bytes, unless the range ends before.
    fn ahead(&mut self, count: usize) -> io::Result<Option<&[u8]>> {
        let Range { start, end } = self.left;
        if start + count as u64 > end {
            return Ok(None);
        }
        if start < self.buffered_from
            || start + count as u64 > self.buffered_from + self.buffer.len() as u64
        {
            self.buffer.resize((end - start).min((count + READ_AHEAD) as u64) as usize, 0);
            self.file.read_exact_at(&mut self.buffer, start)?;
            self.buffered_from = start;
        }
        Ok(Some(&self.buffer[(start - self.buffered_from) as usize..]))
    }
}
