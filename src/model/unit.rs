use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

/// Values are always in one of these base units.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, EnumString, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Unit {
    Amperes,
    Bytes,
    BytesPerSecond,
    Celsius,
    Count,
    Hertz,
    Joules,
    Percent,
    PerSecond,
    Rpm,
    Seconds,
    Volts,
    Watts,
}

impl Unit {
    pub fn name(self) -> &'static str {
        self.into()
    }
}
