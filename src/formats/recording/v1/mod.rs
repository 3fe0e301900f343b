//! Version 1 of the frame encoding, which recordings, ssh and the in-memory history share.
//! `docs/recordings.md` specifies it.
//!
//! A record holds only what differs from the frame before it, so records decode in order, from the
//! first that an encoder made.
//!
//! The types in [`wire`] are frozen, and the model is converted to and from them. To add to them:
//!
//! - A new field goes into a structure that is written as a map, and has a default. Older readers
//!   ignore it. They fail on an array that has grown.
//! - A new kind of event, gap or unit is written under a released name: see [`names`].
//! - A new dimension needs nothing: it is written by name, beside the eight released ones.

mod convert;
mod decoder;
mod encoder;
pub mod names;
mod numbers;
mod shape;
mod stacks;
#[cfg(test)]
pub mod tests;
pub mod wire;

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::decoder::Decoder;
pub use self::encoder::Encoder;
use crate::model::Event;

pub const MAX_RECORD_BYTES: usize = 8 << 20;
const MAX_NESTING: usize = 16;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("a frame is damaged: {0}")]
pub struct Damage(String);

impl Damage {
    pub fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}

/// Appends `value` as MessagePack, with structures as maps.
pub fn pack(value: &impl Serialize, bytes: &mut Vec<u8>) {
    rmp_serde::encode::write_named(bytes, value).expect("writing to memory succeeds");
}

/// Takes one value off the front of `bytes`.
pub fn unpack<T: DeserializeOwned>(bytes: &mut &[u8]) -> Result<T, Damage> {
    let mut reader = rmp_serde::Deserializer::new(bytes);
    reader.set_max_depth(MAX_NESTING);
    Deserialize::deserialize(&mut reader).map_err(Damage::new)
}

pub fn pack_events(events: &[Event]) -> Vec<u8> {
    let events: Vec<_> = events.iter().map(wire::Event::from).collect();
    let mut bytes = Vec::new();
    pack(&events, &mut bytes);
    bytes
}

pub fn unpack_events(mut bytes: &[u8]) -> Result<Vec<Event>, Damage> {
    let events: Vec<wire::Event> = unpack(&mut bytes)?;
    Ok(events.into_iter().map(Event::from).collect())
}

/// Saturates, after 584 years.
pub fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}
