//! The description of something that can be measured.

use super::{Dimension, Fold, MetricIndex, Unit};

/// One entry of a catalogue. Its values are in [`Reading`](super::Reading)s.
#[derive(Debug, Clone, PartialEq)]
pub struct Metric {
    pub name: String,
    pub unit: Unit,
    /// The hardware block or group that it is listed under.
    pub block: String,
    pub description: String,
    pub expression: Option<String>,
    /// Set where the value is an estimate, to what it assumes: "matrix work is FP16 or BF16".
    pub assumes: Option<String>,
    /// The extent of each dimension along which it has instances.
    pub dimensions: Vec<(Dimension, usize)>,
    pub fold: Fold,
    pub origin: Origin,
    /// The most that the hardware can reach.
    pub peak: Option<f64>,
    /// A count that only ever rises, until the driver is reloaded.
    pub is_cumulative: bool,
    /// For a sensor: its rate adds up over time, as traffic does. A link's speed does not.
    pub is_throughput: bool,
    /// 1 while a condition holds, else 0. Its mean is the share of time for which it held.
    pub is_flag: bool,
    /// A size, limit or setting, which seldom changes.
    pub is_constant: bool,
    /// Collected without being asked for.
    pub default: bool,
    /// The counter that this one converts to another unit. Selecting that selects this too.
    pub companion_of: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Origin {
    /// Cheap, and takes no hardware slot.
    Sensor,
    /// Takes slots from its catalogue's pools while it counts.
    Counter(Vec<Claim>),
    /// Computed from counters. Coupled inputs, as of a ratio, must count over the same time.
    Derived { inputs: Vec<MetricIndex>, is_coupled: bool },
}

/// The slots that a counter needs from one pool.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Claim {
    /// An index into `Catalogue::pools`.
    pub pool: usize,
    pub slots: usize,
}

impl Metric {
    pub fn new(name: &str, unit: Unit, block: &str, description: &str, origin: Origin) -> Self {
        Self {
            name: name.into(),
            unit,
            block: block.into(),
            description: description.into(),
            expression: None,
            assumes: None,
            dimensions: Vec::new(),
            fold: if unit == Unit::Percent { Fold::Mean } else { Fold::Sum },
            origin,
            peak: None,
            is_cumulative: false,
            is_throughput: false,
            is_flag: false,
            is_constant: false,
            default: false,
            companion_of: None,
        }
    }

    pub fn is_sensor(&self) -> bool {
        self.origin == Origin::Sensor
    }

    /// Whether it is a state, such as a size or a temperature, and not activity over some time.
    pub fn is_level(&self) -> bool {
        use Unit::*;
        !self.is_flag && matches!(self.unit, Bytes | Celsius | Count | Joules | Seconds)
    }

    pub fn is_rate(&self) -> bool {
        matches!(self.unit, Unit::PerSecond | Unit::BytesPerSecond)
    }

    /// Whether it makes sense as a total over some time.
    pub fn has_total(&self) -> bool {
        self.is_rate() && (self.is_throughput || !self.is_sensor())
    }

    /// The same metric as a total over some time, rather than as a rate.
    pub fn as_total(&self) -> Self {
        let unit = match self.unit {
            Unit::PerSecond => Unit::Count,
            Unit::BytesPerSecond => Unit::Bytes,
            _ => return self.clone(),
        };
        Self { unit, peak: None, ..self.clone() }
    }

    pub fn instance_count(&self) -> usize {
        self.dimensions.iter().fold(1, |count, (_, extent)| count.saturating_mul(*extent))
    }
}
