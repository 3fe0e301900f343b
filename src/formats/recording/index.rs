//! One pass over a file's pieces, which finds each host's blocks and events, and decodes no frame.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use super::piece::{self, FILE_HEADER_BYTES, Header, Kind, Label, MAX_HOSTS, Version};
use super::scanner::{Piece, Scanner};
use super::v1::unpack_events;
use crate::model::display::{clock_time, pluralize, printable};
use crate::model::{Timeline, from_epoch_nanos};

const MAX_WARNINGS: usize = 20;

/// The part of a block that can be decoded.
pub struct Block {
    /// Pieces of other hosts may lie in between.
    pub bytes: Range<u64>,
    /// Where its last piece begins.
    pub last_piece: u64,
    /// Its labels lead from each piece to the one before. Damage that moves bytes undoes that.
    pub is_linked: bool,
    /// The numbers of its frames among those of its host.
    pub frames: Range<u64>,
    pub end: SystemTime,
    /// The clock stepped back within it, or just before it.
    pub has_step: bool,
}

pub struct Index {
    pub version: Version,
    pub hosts: Vec<HostIndex>,
    pub warnings: Vec<String>,
    /// Into `hosts`, by name.
    places: HashMap<Arc<str>, usize>,
    has_too_many_hosts: bool,
    /// Where the last intact piece ended.
    scanned_to: u64,
    /// Damaged bytes since the last readable frame, and the time of that.
    lost_bytes: u64,
    last_time: Option<SystemTime>,
}

pub struct HostIndex {
    /// Empty in version 1.
    pub name: Arc<str>,
    pub blocks: Vec<Block>,
    pub timeline: Timeline,
    /// The checksum that its next continuation must name.
    last_checksum: Option<u32>,
    /// Intact frames since its last readable one, which cannot be decoded without damaged bytes.
    lost_frames: usize,
}

impl Index {
    pub fn of(file: &Arc<File>) -> io::Result<Self> {
        let length = file.metadata()?.len();
        let (version, warning) = read_version(file)?;
        let mut index = Self {
            version,
            hosts: Vec::new(),
            warnings: Vec::from_iter(warning.map(String::from)),
            places: HashMap::new(),
            has_too_many_hosts: false,
            scanned_to: FILE_HEADER_BYTES as u64,
            lost_bytes: 0,
            last_time: None,
        };
        let mut scanner = Scanner::new(file.clone(), index.scanned_to..length);
        while let Some(piece) = scanner.next_piece()? {
            index.add(&piece);
        }
        index.lost_bytes += length.saturating_sub(index.scanned_to);
        (0..index.hosts.len()).for_each(|place| index.report_loss(place));
        Ok(index)
    }

    fn add(&mut self, Piece { bytes, header, payload }: &Piece) {
        let labelled = Label::split_off(payload, self.version);
        let Some((label, payload)) = labelled.filter(|_| header.version == self.version) else {
            return;
        };
        self.lost_bytes += bytes.start - self.scanned_to;
        self.scanned_to = bytes.end;
        let Some(place) = self.place_of(label.host) else { return };
        let host = &mut self.hosts[place];
        let time = from_epoch_nanos(header.time);
        match header.kind {
            Kind::Events => match unpack_events(payload) {
                Ok(events) => host.timeline.extend(events),
                Err(_) => {
                    self.warn(format!("skipped damaged events at {}", clock_time(time, true)))
                }
            },
            Kind::Continuation if host.last_checksum != Some(header.previous) => {
                host.lost_frames += header.frames as usize;
            }
            Kind::BlockStart | Kind::Continuation => {
                self.report_loss(place);
                self.hosts[place].add_frames(bytes, header, label);
                self.last_time = Some(time);
            }
        }
    }

    /// Adds the host if it is new and there is room.
    fn place_of(&mut self, name: &str) -> Option<usize> {
        if let Some(&place) = self.places.get(name) {
            return Some(place);
        }
        if self.hosts.len() == MAX_HOSTS {
            if !mem::replace(&mut self.has_too_many_hosts, true) {
                self.warn(format!("skipped the hosts after the first {MAX_HOSTS}"));
            }
            return None;
        }
        let name = Arc::<str>::from(name);
        self.places.insert(name.clone(), self.hosts.len());
        self.hosts.push(HostIndex {
            name,
            blocks: Vec::new(),
            timeline: Timeline::for_recording(),
            last_checksum: None,
            lost_frames: 0,
        });
        Some(self.hosts.len() - 1)
    }

    /// Warns of the damaged bytes so far, and of the frames that this host has lost.
    fn report_loss(&mut self, place: usize) {
        let bytes = mem::take(&mut self.lost_bytes);
        let frames = mem::take(&mut self.hosts[place].lost_frames);
        if bytes == 0 && frames == 0 {
            return;
        }
        let damaged = pluralize(bytes as usize, "damaged byte", "damaged bytes");
        let of_bytes = format!("skipped {damaged} {}", after(self.last_time));
        let lost = pluralize(frames, "frame", "frames");
        if frames == 0 {
            self.warn(of_bytes);
        } else if self.version == Version::OneHost {
            self.warn(format!("{of_bytes}, and {lost} that built on them"));
        } else {
            // Nothing tells whose the damaged bytes were.
            if bytes > 0 {
                self.warn(of_bytes);
            }
            let host = &self.hosts[place];
            let when = after(host.blocks.last().map(|block| block.end));
            let name = printable(&host.name);
            self.warn(format!("skipped {lost} of {name} {when} that built on damaged bytes"));
        }
    }

    fn warn(&mut self, warning: String) {
        match self.warnings.len() {
            ..MAX_WARNINGS => self.warnings.push(warning),
            MAX_WARNINGS => self.warnings.push("there is more damage".into()),
            _ => {}
        }
    }
}

impl HostIndex {
    fn add_frames(&mut self, bytes: &Range<u64>, header: &Header, label: Label) {
        let first = self.blocks.last().map_or(0, |block| block.frames.end);
        let end = from_epoch_nanos(header.time);
        let mut block = Block {
            bytes: bytes.clone(),
            last_piece: bytes.start,
            is_linked: header.version == Version::SeveralHosts,
            frames: first..first + u64::from(header.frames),
            end,
            has_step: self.blocks.last().is_some_and(|last| end < last.end),
        };
        if let Some(continued) = self.blocks.pop_if(|_| header.kind == Kind::Continuation) {
            block.has_step |= continued.has_step;
            block.is_linked =
                continued.is_linked && label.distance == bytes.start - continued.last_piece;
            block.bytes.start = continued.bytes.start;
            block.frames.start = continued.frames.start;
        }
        self.blocks.push(block);
        self.last_checksum = Some(header.checksum);
    }
}

/// With a warning if the first piece had to tell it.
fn read_version(file: &File) -> io::Result<(Version, Option<&'static str>)> {
    let mut start = Vec::new();
    file.take((FILE_HEADER_BYTES + piece::HEADER_BYTES) as u64).read_to_end(&mut start)?;
    let (header, first_piece) = start.split_at(start.len().min(FILE_HEADER_BYTES));
    match (piece::version_in(header), Header::parse(first_piece)) {
        (Some(number), _) => match Version::of_number(number) {
            Some(version) => Ok((version, None)),
            None => Err(io::Error::other(format!("version {number} is of a newer rocount-top"))),
        },
        (None, Some(piece)) => Ok((piece.version, Some("its header is damaged"))),
        (None, None) => Err(io::Error::other("this is not a recording of rocount-top")),
    }
}

fn after(time: Option<SystemTime>) -> String {
    time.map_or("at the start".into(), |time| format!("after {}", clock_time(time, true)))
}
