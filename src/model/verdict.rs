use std::borrow::Cow;

use strum::{EnumString, IntoStaticStr, VariantArray};

use super::Unit;

/// What limits a GPU, and the figures that say so.
#[derive(Debug, Clone, PartialEq)]
pub struct Verdict {
    pub kind: VerdictKind,
    pub evidence: String,
}

/// In the order in which summaries list them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum VerdictKind {
    ComputeBound,
    MemoryBound,
    LinkBound,
    Mixed,
    /// Busy, and doing little.
    Underused,
    Throttled,
    Idle,
}

impl VerdictKind {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn words(self) -> String {
        self.name().replace('_', " ")
    }
}

/// How one GPU differs from peers that agree with each other. Users see it as the "odd one out".
#[derive(Debug, Clone, PartialEq)]
pub struct Outlier {
    pub metric: Cow<'static, str>,
    pub unit: Unit,
    pub value: f64,
    /// The median of the others.
    pub typical: f64,
}
