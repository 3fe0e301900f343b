//! What is written for every frame. These go by position, so that their names take no room.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::shape::{Offer, Shape};
use crate::model::{Event, Frame, Metric, Oddity, VerdictKind};

#[derive(Serialize, Deserialize)]
pub struct Record(
    /// The time, in nanoseconds since 1970.
    pub u64,
    /// The window, in nanoseconds.
    pub u64,
    /// The monitor's own CPU use.
    pub Option<f64>,
    /// `None` here and below stands for the same as before.
    pub Option<Head>,
    /// Metrics that no earlier record had, which take the next numbers.
    pub Vec<Arc<Metric>>,
    pub Vec<AgentRecord>,
    pub Vec<Event>,
    /// The numbers of all agents.
    pub ByteBuf,
);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Head {
    pub host: Arc<str>,
    pub simulated: bool,
    pub has_gpus: bool,
}

impl Head {
    pub fn of(frame: &Frame) -> Self {
        Self { host: frame.host.clone(), simulated: frame.simulated, has_gpus: frame.has_gpus }
    }
}

#[derive(Serialize, Deserialize)]
pub struct AgentRecord(
    pub Option<Box<Shape>>,
    pub Option<Vec<Offer>>,
    /// The verdict if there is one, and its evidence if that has changed.
    pub Option<(VerdictKind, Option<String>)>,
    pub Option<Oddity>,
);
