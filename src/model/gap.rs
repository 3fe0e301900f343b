use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

/// Why there is no value.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    pub kind: GapKind,
    /// The cause in a sentence, with the fix where there is one.
    pub detail: Option<Cow<'static, str>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum GapKind {
    Unsupported,
    Denied,
    Asleep,
    Stale,
    NotVisible,
    NotScheduled,
    Saturated,
    Reset,
    Error,
}

impl GapKind {
    /// In the order of their discriminants.
    pub const ALL: [Self; 9] = [
        Self::Unsupported,
        Self::Denied,
        Self::Asleep,
        Self::Stale,
        Self::NotVisible,
        Self::NotScheduled,
        Self::Saturated,
        Self::Reset,
        Self::Error,
    ];

    pub fn because(self, detail: impl Into<Cow<'static, str>>) -> Gap {
        Gap { kind: self, detail: Some(detail.into()) }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Unsupported => "unsupported",
            Self::Denied => "denied",
            Self::Asleep => "asleep",
            Self::Stale => "stale",
            Self::NotVisible => "not_visible",
            Self::NotScheduled => "not_scheduled",
            Self::Saturated => "saturated",
            Self::Reset => "reset",
            Self::Error => "error",
        }
    }
}

impl Gap {
    /// The gap of every rate until a second read exists.
    pub fn no_window() -> Self {
        GapKind::NotScheduled.because("a rate needs two reads, and there has been one")
    }
}

impl From<GapKind> for Gap {
    fn from(kind: GapKind) -> Self {
        Self { kind, detail: None }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kind.name().replace('_', " "))?;
        self.detail.iter().try_for_each(|detail| write!(f, ": {detail}"))
    }
}
