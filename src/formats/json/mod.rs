//! The JSON format. Scripts depend on it: fields may be added, but never changed.

pub(super) mod diagnosis;
mod frame;
mod listing;
mod readings;
mod stacks;

use std::borrow::Cow;

use serde::{Serialize, Serializer};

pub use self::diagnosis::{DiagnosisJson, VerdictJson};
pub use self::frame::{FrameJson, event, frame};
pub use self::listing::{listing, metrics};
pub use self::readings::{Readings, reading};
use crate::model::Gap;

pub const SCHEMA: u32 = 1;

pub fn line(value: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(value).expect("every key is a string");
    line.push(b'\n');
    line
}

/// Prints a whole number without a fraction, so that a shell can do arithmetic on it.
pub struct Number(pub f64);

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        const MAX_EXACT_INTEGER: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
        if self.0.fract() == 0.0 && self.0.abs() <= MAX_EXACT_INTEGER {
            serializer.serialize_i64(self.0 as i64)
        } else {
            serializer.serialize_f64(self.0)
        }
    }
}

#[derive(Serialize)]
struct GapJson<'a> {
    gap: &'static str,
    detail: Option<Cow<'a, str>>,
}

impl<'a> From<&'a Gap> for GapJson<'a> {
    fn from(gap: &'a Gap) -> Self {
        Self { gap: gap.kind.name(), detail: gap.detail() }
    }
}
