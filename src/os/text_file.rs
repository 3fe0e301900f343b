//! Reads a text file that a person may have saved with any editor.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::model::InputError;

/// The file's text with plain line ends, from UTF-8 or from UTF-16 with a byte-order mark.
pub fn read_file(path: &Path, max_bytes: u64) -> Result<String, InputError> {
    let file = File::open(path);
    read(
        file.map_err(|source| InputError::Unreadable { path: path.into(), source })?,
        path,
        max_bytes,
    )
}

/// The same from a reader. `path` names it in errors.
pub fn read(reader: impl Read, path: &Path, max_bytes: u64) -> Result<String, InputError> {
    let mut bytes = Vec::new();
    let read = reader.take(max_bytes + 1).read_to_end(&mut bytes);
    read.map_err(|source| InputError::Unreadable { path: path.into(), source })?;
    if bytes.len() as u64 > max_bytes {
        return Err(InputError::TooLarge { path: path.into(), limit: max_bytes });
    }
    decode(&bytes).ok_or_else(|| format!("{} is not text; save it as UTF-8", path.display()).into())
}

/// `None` for a binary file. A byte that is not valid becomes U+FFFD.
fn decode(bytes: &[u8]) -> Option<String> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    // Left by tools: a second byte-order mark, DOS's end-of-file mark, half a character at the end.
    let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\x1a', '\u{fffd}']);
    let text = text.replace("\r\n", "\n").replace('\r', "\n").replace('\u{a0}', " ");
    (!text.contains('\0')).then_some(text)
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
    fn an_endless_file_is_refused_at_the_limit() {
        let error = read_file(Path::new("/dev/zero"), 1024).unwrap_err();
        assert!(error.to_string().contains("1 KiB allowed"));
    }
}
