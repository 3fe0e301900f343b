use serde::{Deserialize, Serialize};

/// Values are always in one of these base units.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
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
        match self {
            Self::Amperes => "amperes",
            Self::Bytes => "bytes",
            Self::BytesPerSecond => "bytes_per_second",
            Self::Celsius => "celsius",
            Self::Count => "count",
            Self::Hertz => "hertz",
            Self::Joules => "joules",
            Self::Percent => "percent",
            Self::PerSecond => "per_second",
            Self::Rpm => "rpm",
            Self::Seconds => "seconds",
            Self::Volts => "volts",
            Self::Watts => "watts",
        }
    }
}
