//! Messages between parent and child: a length, then that many bytes of postcard.

use std::io::{self, Read, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::model::{Dimension, Event, Gap, PciAddress};
use crate::sampler::counters::PassTotals;

const MAX_MESSAGE: usize = 64 << 20;

/// A GPU or one of its partitions, in terms that every library knows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Target {
    pub pci: PciAddress,
    pub partition: u8,
}

impl Target {
    /// The address by which KFD, and so ROCm, knows it.
    pub fn kfd_address(self) -> PciAddress {
        PciAddress { location: self.pci.location | u16::from(self.partition), ..self.pci }
    }
}

/// One counter as its vendor defines it for one architecture.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub name: String,
    pub description: String,
    /// Empty for a derived counter.
    pub block: String,
    /// Empty for a raw counter.
    pub expression: String,
    pub dimensions: Vec<(Dimension, usize)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct About {
    /// The library's file, and its version where it tells.
    pub library: String,
    /// The number by which the library's own messages name the target.
    pub log_id: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Call {
    About,
    List,
    FreeSlots,
    Fits(Vec<String>),
    Start(Vec<String>),
    Read,
    Stop,
    Perform(String),
    Events { gpu_id: u32 },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Done,
    About(About),
    List(Vec<Definition>),
    FreeSlots(usize),
    Fits(bool),
    Totals(PassTotals),
    Events(Vec<Event>),
}

pub type Answer = Result<Reply, Gap>;

pub fn send(mut to: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut bytes = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let length = (bytes.len() - 4) as u32;
    bytes[..4].copy_from_slice(&length.to_le_bytes());
    to.write_all(&bytes)
}

pub fn receive<T: DeserializeOwned>(mut from: impl Read) -> io::Result<T> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length) as usize;
    if length > MAX_MESSAGE {
        return Err(io::Error::other("an oversized message"));
    }
    let mut bytes = vec![0; length];
    from.read_exact(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}
