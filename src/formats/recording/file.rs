//! Opens a recording of any number of hosts.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt::Display;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use super::block_reader::HostPieces;
use super::index::{HostIndex, Index};
use super::segment::Extent;
use super::{Recording, TimeSpec};
use crate::model::{Error, Frame};

pub struct RecordingFile {
    /// Never empty. They are in the order of the Hosts view.
    pub hosts: Vec<Recording>,
}

impl RecordingFile {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let in_file = |cause: &dyn Display| Error::usage(format!("{}: {cause}", path.display()));
        if path.metadata().is_ok_and(|status| !status.is_file()) {
            return Err(in_file(&"a recording must be a plain file"));
        }
        File::open(path).and_then(Self::read).map_err(|error| in_file(&error))
    }

    pub fn read(file: File) -> io::Result<Self> {
        let file = Arc::new(file);
        let Index { version, hosts, warnings, .. } = Index::of(&file)?;
        let readable =
            hosts.into_iter().filter_map(|HostIndex { name, blocks, timeline, .. }| {
                let pieces = HostPieces { file: file.clone(), version, host: name };
                Recording::new(pieces, blocks, timeline, warnings.clone())
            });
        let mut hosts = Vec::from_iter(readable);
        if hosts.is_empty() {
            return Err(io::Error::other("it holds no whole frame"));
        }
        hosts.sort_by_key(|recording| (recording.host.len(), recording.host.clone()));
        Ok(Self { hosts })
    }

    /// What was skipped as damaged.
    pub fn warnings(&self) -> &[String] {
        &self.hosts[0].warnings
    }

    /// The earliest and the latest time of any frame.
    pub fn span(&self) -> (SystemTime, SystemTime) {
        self.widest(Recording::span)
    }

    /// For each host, the numbers of its frames between two times. A time from the start or the end
    /// is the same moment for all of them.
    pub fn ranges_between(
        &self,
        from: Option<TimeSpec>,
        to: Option<TimeSpec>,
    ) -> Vec<Vec<Range<u64>>> {
        let whole = Extent { span: self.span(), ends: self.widest(Recording::ends) };
        self.hosts.iter().map(|host| host.ranges_within(&whole, &from, &to)).collect()
    }

    fn widest(
        &self,
        times_of: fn(&Recording) -> (SystemTime, SystemTime),
    ) -> (SystemTime, SystemTime) {
        let each = self.hosts.iter().map(times_of);
        each.fold(times_of(&self.hosts[0]), |all, one| (all.0.min(one.0), all.1.max(one.1)))
    }
}

/// Each host's frames keep their order, even where its clock stepped back.
pub fn in_order_of_time(hosts: Vec<impl Iterator<Item = Frame>>) -> impl Iterator<Item = Frame> {
    let mut hosts = Vec::from_iter(hosts.into_iter().map(Iterator::peekable));
    let firsts = hosts.iter_mut().enumerate();
    let firsts = firsts.filter_map(|(index, host)| Some(Reverse((host.peek()?.time, index))));
    let mut next = BinaryHeap::from_iter(firsts);
    std::iter::from_fn(move || {
        let Reverse((_, index)) = next.pop()?;
        let frame = hosts[index].next();
        next.extend(hosts[index].peek().map(|frame| Reverse((frame.time, index))));
        frame
    })
}
