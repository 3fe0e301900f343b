//! The forms that profilers store their tables in: plain text, gzip, or a database.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;

use crate::model::InputError;
use crate::os::text_file::TextReader;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const SQLITE_MAGIC: &[u8] = b"SQLite format 3\0";

/// Reads the file once and in order, so it may be a pipe.
pub fn open_text(path: &Path) -> Result<Box<dyn Read>, InputError> {
    let unreadable = |source| InputError::Unreadable { path: path.into(), source };
    let mut file = BufReader::new(File::open(path).map_err(unreadable)?);
    let start = file.fill_buf().map_err(unreadable)?;
    if start.starts_with(SQLITE_MAGIC) {
        return Err(convert_first(path));
    }
    if start.starts_with(GZIP_MAGIC) {
        return Ok(Box::new(TextReader::new(Gzip(MultiGzDecoder::new(file)))));
    }
    Ok(Box::new(TextReader::new(file)))
}

/// Says in each error that the file is gzipped, which the decoder does not.
struct Gzip(MultiGzDecoder<BufReader<File>>);

impl Read for Gzip {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| {
            let message = format!("{error}\nnote: it is gzipped, and was being inflated");
            io::Error::new(error.kind(), message)
        })
    }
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
        io::read_to_string(open_text(file.path()).unwrap()).map_err(|error| error.to_string())
    }

    #[test]
    fn a_gzip_is_read_whole_or_refused() {
        assert_eq!(read(&[gzip("a\n"), gzip("b\n")].concat()).unwrap(), "a\nb\n");
        let whole = gzip("SQ_WAVES\n16384\n");
        for length in GZIP_MAGIC.len()..whole.len() {
            assert!(read(&whole[..length]).unwrap_err().contains("gzipped"), "{length}");
        }
    }
}
