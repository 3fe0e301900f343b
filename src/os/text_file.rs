//! Reads a text file that a person may have saved with any editor.

use std::fs::File;
use std::io::{self, Cursor, ErrorKind, Read};
use std::path::Path;

use encoding_rs::{Decoder, UTF_8};

use crate::model::InputError;

const CHUNK_BYTES: usize = 64 << 10;
const NOT_TEXT: &str = "is not text; save it as UTF-8";
/// Left at the end by tools: DOS's end-of-file mark, and half a character.
const STRAY_ENDINGS: [char; 2] = ['\x1a', '\u{fffd}'];

/// The file's text with plain line ends, from UTF-8 or from UTF-16 with a byte-order mark.
pub fn read_file(path: &Path, max_bytes: u64) -> Result<String, InputError> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes));
    read.map_err(|source| InputError::Unreadable { path: path.into(), source })?;
    if bytes.len() as u64 > max_bytes {
        return Err(InputError::TooLarge { path: path.into(), limit: max_bytes });
    }
    decode(&bytes).ok_or_else(|| format!("{} {NOT_TEXT}", path.display()).into())
}

/// `None` for a binary file.
fn decode(bytes: &[u8]) -> Option<String> {
    io::read_to_string(TextReader::new(bytes)).ok()
}

/// Gives the same text piece by piece, as UTF-8. A byte that is not valid becomes U+FFFD.
pub struct TextReader<R> {
    source: R,
    decoder: Decoder,
    ready: Cursor<String>,
    /// The last characters decoded, if their meaning depends on what follows.
    held: String,
    has_started: bool,
    has_ended: bool,
}

impl<R: Read> TextReader<R> {
    pub fn new(source: R) -> Self {
        Self {
            source,
            decoder: UTF_8.new_decoder(),
            ready: Cursor::default(),
            held: String::new(),
            has_started: false,
            has_ended: false,
        }
    }

    fn decode_chunk(&mut self) -> io::Result<String> {
        let mut bytes = Vec::with_capacity(CHUNK_BYTES);
        self.source.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut bytes)?;
        self.has_ended = bytes.len() < CHUNK_BYTES;
        let mut text = std::mem::take(&mut self.held);
        text.reserve(self.decoder.max_utf8_buffer_length(bytes.len()).expect("a chunk is small"));
        // With that much room, it decodes all of them.
        let _ = self.decoder.decode_to_string(&bytes, &mut text, self.has_ended);
        if text.contains('\0') {
            return Err(io::Error::new(ErrorKind::InvalidData, format!("it {NOT_TEXT}")));
        }
        if !self.has_started {
            // Some tools add a second byte-order mark.
            text = text.trim_start_matches('\u{feff}').into();
            self.has_started = true;
        }
        let end = text.trim_end_matches(STRAY_ENDINGS).len();
        if self.has_ended {
            text.truncate(end);
        } else if text.ends_with('\r') {
            self.held = text.split_off(text.len() - 1);
        } else if end > 0 {
            self.held = text.split_off(end);
        }
        if text.contains('\r') {
            text = text.replace("\r\n", "\n").replace('\r', "\n");
        }
        Ok(text.replace('\u{a0}', " "))
    }
}

impl<R: Read> Read for TextReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.ready.position() == self.ready.get_ref().len() as u64 && !self.has_ended {
            self.ready = Cursor::new(self.decode_chunk()?);
        }
        self.ready.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_common_way_of_saving_reads_the_same() {
        let utf16 =
            |order: fn(u16) -> [u8; 2]| "\u{feff}é\r\nb".encode_utf16().flat_map(order).collect();
        let utf8 = ["\u{feff}é\r\nb", "é\rb"].map(Vec::from);
        for bytes in [utf8, [u16::to_le_bytes, u16::to_be_bytes].map(utf16)].concat() {
            assert_eq!(decode(&bytes).as_deref(), Some("é\nb"));
        }
        assert_eq!(decode(b"# \xe9\nb").as_deref(), Some("# \u{fffd}\nb"));
        assert_eq!(decode(b"\xff\xfeb\0\n").as_deref(), Some("b"));
        assert_eq!(decode(b"\x7fELF\0\0"), None);
    }

    #[test]
    fn the_end_of_a_chunk_may_fall_anywhere() {
        for length in CHUNK_BYTES - 12..=CHUNK_BYTES {
            let start = "a".repeat(length);
            let text = decode(format!("{start}\r\né\x1a\u{a0}b\r\x1a").as_bytes()).unwrap();
            assert_eq!(text.strip_prefix(&start), Some("\né\x1a b\n"));
        }
    }

    #[test]
    fn an_endless_file_is_refused_at_the_limit() {
        let error = read_file(Path::new("/dev/zero"), 1024).unwrap_err();
        assert!(error.to_string().contains("1 KiB allowed"));
    }
}
