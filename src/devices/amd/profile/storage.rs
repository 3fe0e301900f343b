//! The forms that profilers store their tables in: plain text, gzip, or a database.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;

use crate::model::InputError;
use crate::os::text_file;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const SQLITE_MAGIC: &[u8] = b"SQLite format 3\0";

/// `max_bytes` limits the text, and so a gzipped file once it is inflated.
pub fn read_text(path: &Path, max_bytes: u64) -> Result<String, InputError> {
    let unreadable = |source| InputError::Unreadable { path: path.into(), source };
    let mut file = BufReader::new(File::open(path).map_err(unreadable)?);
    let start = file.fill_buf().map_err(unreadable)?;
    if start.starts_with(SQLITE_MAGIC) {
        return Err(convert_first(path));
    }
    if start.starts_with(GZIP_MAGIC) {
        let text = text_file::read(MultiGzDecoder::new(file), path, max_bytes);
        return text.map_err(|error| error.with_note("it is gzipped, and was being inflated"));
    }
    text_file::read(file, path, max_bytes)
}

fn convert_first(database: &Path) -> InputError {
    let path = database.display().to_string();
    let is_plain = path.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    let word = if is_plain { path.clone() } else { format!("'{}'", path.replace('\'', r"'\''")) };
    format!(
        "{path} is an SQLite database, such as ROCm's rocpd. Convert it, and give eval the \
         counter_collection CSV in rocpd-output-data/:\n\
         rocpd convert -i {word} --output-format csv"
    )
    .into()
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::Compression;
    use flate2::write::GzEncoder;

    use super::*;

    fn gzip(text: &str) -> Vec<u8> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    }

    fn read(bytes: &[u8]) -> Result<String, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        read_text(file.path(), 1024).map_err(|error| error.to_string())
    }

    #[test]
    fn a_gzip_is_read_whole_or_refused() {
        assert_eq!(read(&[gzip("a\n"), gzip("b\n")].concat()).unwrap(), "a\nb\n");
        assert!(read(&gzip(&"0".repeat(1025))).unwrap_err().contains("1 KiB allowed"));
        let whole = gzip("SQ_WAVES\n16384\n");
        for length in GZIP_MAGIC.len()..whole.len() {
            assert!(read(&whole[..length]).unwrap_err().contains("gzipped"), "{length}");
        }
    }
}
