use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::Unit;

/// What limits a GPU, and the figures that say so.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub kind: VerdictKind,
    pub evidence: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum VerdictKind {
    Idle,
    ComputeBound,
    MemoryBound,
    LinkBound,
    /// Busy, and doing little.
    Underused,
    Throttled,
    Mixed,
}

impl VerdictKind {
    pub const ALL: [Self; 7] = [
        Self::ComputeBound,
        Self::MemoryBound,
        Self::LinkBound,
        Self::Mixed,
        Self::Underused,
        Self::Throttled,
        Self::Idle,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Idle => "idle",
            Self::ComputeBound => "compute_bound",
            Self::MemoryBound => "memory_bound",
            Self::LinkBound => "link_bound",
            Self::Underused => "underused",
            Self::Throttled => "throttled",
            Self::Mixed => "mixed",
        }
    }

    pub fn words(self) -> String {
        self.name().replace('_', " ")
    }
}

/// How one GPU differs from its peers, which agree with each other.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Oddity {
    pub metric: Cow<'static, str>,
    pub unit: Unit,
    pub value: f64,
    /// The median of the others.
    pub typical: f64,
}
