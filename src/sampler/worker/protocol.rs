//! Messages between parent and child, in postcard.
//!
//! The child first says which library it has loaded, or why it could not. After that it answers
//! each `(Target, request)` with a `Result<T, Gap>`.

use std::io::{self, Read, Write};
use std::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::model::{Gap, PciAddress};
use crate::os::framing;

/// The protocol may change with any version, so both ends must be the same.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const VERSION_VARIABLE: &str = "ROCOUNT_TOP_CALLER";
const MAX_MESSAGE_BYTES: usize = 64 << 20;

/// The GPU or partition that a request is about.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Target {
    pub pci: PciAddress,
    pub partition: u8,
}

impl Target {
    pub fn whole(pci: PciAddress) -> Self {
        Self { pci, partition: 0 }
    }
}

/// The requests of one service. Each has a [`ReplyTo`].
pub trait Protocol: Serialize + DeserializeOwned {
    /// False for a request about something that a new child would not have.
    fn starts_worker(&self) -> bool {
        true
    }

    /// True for a request that leaves a library's slow first work to the next one.
    fn is_preliminary(&self) -> bool {
        false
    }
}

/// Fixes the type of a request's reply on both sides of the socket.
#[derive(Serialize, Deserialize)]
pub struct ReplyTo<T>(pub(super) PhantomData<T>);

/// An encoded reply. Only a request's [`ReplyTo`] can make one.
pub struct Reply(postcard::Result<Vec<u8>>);

impl<T: Serialize> ReplyTo<T> {
    pub fn with(self, result: Result<T, Gap>) -> Reply {
        Reply(postcard::to_stdvec(&result))
    }
}

impl Reply {
    pub(super) fn send(self, to: impl Write) -> io::Result<()> {
        framing::send(to, &self.0.map_err(io::Error::other)?)
    }
}

pub fn send(to: impl Write, message: &impl Serialize) -> io::Result<()> {
    framing::send(to, &postcard::to_stdvec(message).map_err(io::Error::other)?)
}

pub fn receive<T: DeserializeOwned>(from: impl Read) -> io::Result<T> {
    postcard::from_bytes(&framing::receive(from, MAX_MESSAGE_BYTES)?).map_err(io::Error::other)
}
