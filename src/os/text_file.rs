//! Text files as people really save them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use humansize::{BINARY, format_size};

/// The file's text with plain line ends, from UTF-8 or from UTF-16 with a byte-order mark.
pub fn read_file(path: &Path, most_bytes: u64) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(most_bytes + 1).read_to_end(&mut bytes));
    read.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    if bytes.len() as u64 > most_bytes {
        let limit = format_size(most_bytes, BINARY);
        return Err(format!("{} is larger than the {limit} allowed", path.display()));
    }
    decode(bytes).ok_or_else(|| format!("{} is not text; save it as UTF-8", path.display()))
}

fn decode(bytes: Vec<u8>) -> Option<String> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let units = bytes.as_chunks().0.iter().copied().map(unit);
        char::decode_utf16(units).collect::<Result<String, _>>().ok()
    };
    let text = match bytes[..] {
        [0xff, 0xfe, ..] => utf16(u16::from_le_bytes)?,
        [0xfe, 0xff, ..] => utf16(u16::from_be_bytes)?,
        // What is not UTF-8 is nearly always Latin-1, and then only in a comment or a description.
        _ => String::from_utf8(bytes)
            .unwrap_or_else(|error| error.as_bytes().iter().copied().map(char::from).collect()),
    };
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\x1a');
    (!text.contains('\0'))
        .then(|| text.replace("\r\n", "\n").replace('\r', "\n").replace('\u{a0}', " "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_common_way_of_saving_reads_the_same() {
        let utf16: Vec<u8> = "\u{feff}é\r\nb".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let saved: [&[u8]; 4] =
            ["\u{feff}é\r\nb".as_bytes(), "é\rb".as_bytes(), b"\xe9\nb", &utf16];
        for bytes in saved {
            assert_eq!(decode(bytes.to_vec()).as_deref(), Some("é\nb"));
        }
        assert_eq!(decode(b"\x7fELF\0\0".to_vec()), None);
    }

    #[test]
    fn an_endless_file_is_refused_at_the_limit() {
        assert!(read_file(Path::new("/dev/zero"), 1024).unwrap_err().contains("1 KiB allowed"));
    }
}
