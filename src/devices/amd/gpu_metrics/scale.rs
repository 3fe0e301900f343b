//! The units that `gpu_metrics_layouts.tsv` names.

use crate::model::Unit;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Scale {
    pub unit: Unit,
    multiplier: f64,
    /// Kept apart from the multiplier so that 775 mV comes out as exactly 0.775.
    divisor: f64,
    pub accumulator: Option<Accumulator>,
}

/// What a field that is a running total adds up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Accumulator {
    /// An amount, whose rate is per second.
    Amount,
    /// A percentage, once every firmware tick.
    Percentage,
    /// One for every firmware tick in which a condition held.
    Ticks,
}

impl Scale {
    /// `None` for padding.
    pub fn parse(name: &str) -> Option<Self> {
        let (unit, multiplier, divisor) = match name {
            "pad" => return None,
            "C" => (Unit::Celsius, 1.0, 1.0),
            "centi_C" => (Unit::Celsius, 1.0, 100.0),
            "percent" => (Unit::Percent, 1.0, 1.0),
            "centi_percent" => (Unit::Percent, 1.0, 100.0),
            "W" => (Unit::Watts, 1.0, 1.0),
            "mW" => (Unit::Watts, 1.0, 1e3),
            "2^-16_J" => (Unit::Joules, 1.0, 65536.0),
            "mV" => (Unit::Volts, 1.0, 1e3),
            "mA" => (Unit::Amperes, 1.0, 1e3),
            "MHz" => (Unit::Hertz, 1e6, 1.0),
            "rpm" => (Unit::Rpm, 1.0, 1.0),
            "ns" => (Unit::Seconds, 1.0, 1e9),
            "10ns" => (Unit::Seconds, 1.0, 1e8),
            "us" => (Unit::Seconds, 1.0, 1e6),
            "bytes" => (Unit::Bytes, 1.0, 1.0),
            "KB_acc" => (Unit::Bytes, 1e3, 1.0),
            "MB/s" => (Unit::BytesPerSecond, 1e6, 1.0),
            "GB/s" => (Unit::BytesPerSecond, 1e9, 1.0),
            "Mb/s" => (Unit::BytesPerSecond, 1e6, 8.0),
            "Gb/s" => (Unit::BytesPerSecond, 1e9, 8.0),
            "0.1GT/s" => (Unit::PerSecond, 1e8, 1.0),
            _ => (Unit::Count, 1.0, 1.0),
        };
        let accumulator = match name {
            "percent_acc" => Some(Accumulator::Percentage),
            "ticks_acc" => Some(Accumulator::Ticks),
            _ => (unit == Unit::Joules || name.ends_with("_acc")).then_some(Accumulator::Amount),
        };
        Some(Self { unit, multiplier, divisor, accumulator })
    }

    pub fn apply(self, raw: f64) -> f64 {
        raw * self.multiplier / self.divisor
    }
}
