//! Sorts any number of records in a fixed amount of memory, through temporary files.

use std::borrow::Cow;
use std::convert::Infallible;
use std::fmt::Display;
use std::{env, io};

use grenad::{ChunkCreator, MergeFunction, MergerIter, SorterBuilder};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::SpooledTempFile;

use crate::model::Error;

const BUFFER_BYTES: usize = 16 << 20;
/// At this number the files are merged into one, since each takes a descriptor and a block.
const MAX_FILES: usize = 64;
const BLOCK_BYTES: usize = 32 << 10;
/// Less than this stays in memory, so a small profile needs no temporary directory.
const MIN_FILE_BYTES: usize = 256 << 10;

/// Orders records by their group, and then by their line. No two may have the same of both.
pub struct Sorter {
    sorter: grenad::Sorter<KeepFirst, TemporaryFiles>,
    key: Vec<u8>,
}

pub struct Sorted(MergerIter<SpooledTempFile, KeepFirst>);

pub struct Record<'s> {
    pub group: &'s [u8],
    pub bytes: &'s [u8],
}

impl Sorter {
    pub fn new() -> Self {
        let mut builder = SorterBuilder::new(KeepFirst).chunk_creator(TemporaryFiles);
        builder.dump_threshold(BUFFER_BYTES).allow_realloc(false);
        // An index of one level would grow with its file.
        builder.max_nb_chunks(MAX_FILES).block_size(BLOCK_BYTES).index_levels(2);
        Self { sorter: builder.build(), key: Vec::new() }
    }

    /// No group may be the start of another.
    pub fn add(&mut self, record: Record, line: u64) -> Result<(), Error> {
        self.key.clear();
        self.key.extend_from_slice(record.group);
        self.key.extend(line.to_be_bytes());
        self.sorter.insert(&self.key, record.bytes).map_err(failure)
    }

    pub fn finish(self) -> Result<Sorted, Error> {
        self.sorter.into_stream_merger_iter().map(Sorted).map_err(failure)
    }
}

impl Sorted {
    pub fn next_record(&mut self) -> Result<Option<Record<'_>>, Error> {
        let entry = self.0.next().map_err(failure)?;
        Ok(entry.map(|(key, bytes)| Record { group: &key[..key.len() - size_of::<u64>()], bytes }))
    }
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("writing to memory succeeds")
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    postcard::from_bytes(bytes).map_err(failure)
}

fn failure(cause: impl Display) -> Error {
    let directory = env::temp_dir();
    Error::Other(format!(
        "cannot use a temporary file in {}: {cause}; TMPDIR names another directory",
        directory.display()
    ))
}

struct KeepFirst;

impl MergeFunction for KeepFirst {
    type Error = Infallible;

    fn merge<'a>(&self, _: &[u8], values: &[Cow<'a, [u8]>]) -> Result<Cow<'a, [u8]>, Infallible> {
        Ok(values[0].clone())
    }
}

/// They have no names, so nothing is left however we end.
struct TemporaryFiles;

impl ChunkCreator for TemporaryFiles {
    type Chunk = SpooledTempFile;
    type Error = io::Error;

    fn create(&self) -> io::Result<SpooledTempFile> {
        Ok(SpooledTempFile::new(MIN_FILE_BYTES))
    }
}
