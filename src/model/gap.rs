use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr, VariantArray};

/// Why there is no value.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    pub kind: GapKind,
    pub cause: Option<Cow<'static, str>>,
    /// What the user can do about it.
    pub fix: Option<Cow<'static, str>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[derive(EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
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
    pub fn because(self, cause: impl Into<Cow<'static, str>>) -> Gap {
        Gap { kind: self, cause: Some(cause.into()), fix: None }
    }

    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Gap {
    /// The gap of every rate until a second read exists.
    pub fn no_window() -> Self {
        GapKind::NotScheduled.because("a rate needs two reads, and there has been one")
    }

    pub fn with_fix(self, fix: impl Into<Cow<'static, str>>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }

    /// The cause and the fix in one sentence.
    pub fn detail(&self) -> Option<Cow<'_, str>> {
        match (self.cause.as_deref(), self.fix.as_deref()) {
            (Some(cause), Some(fix)) => Some(format!("{cause}; {fix}").into()),
            (cause, fix) => cause.or(fix).map(Cow::from),
        }
    }

    /// The detail, or the kind where there is none.
    pub fn reason(&self) -> Cow<'_, str> {
        self.detail().unwrap_or(self.kind.name().into())
    }
}

impl From<GapKind> for Gap {
    fn from(kind: GapKind) -> Self {
        Self { kind, cause: None, fix: None }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kind.name().replace('_', " "))?;
        match self.detail() {
            Some(detail) => write!(f, ": {detail}"),
            None => Ok(()),
        }
    }
}
