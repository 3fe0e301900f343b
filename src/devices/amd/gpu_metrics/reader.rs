//! Reads one field for one agent: its values, or its rates if it is an accumulator.

use smallvec::SmallVec;

use super::file::{MetricsFile, Span, TICKS_PER_SECOND};
use super::layout::{Cell, Field};
use super::scale::{Accumulator, Scale};
use crate::model::{Dimension, Gap, GapKind, Instance, Position, Unit};

// Rates above these come from a reset or a garbled table, never from work.
const MAX_WATTS: f64 = 1e4;
const MAX_BYTES_PER_SECOND: f64 = 1e13;
const MAX_EVENTS_PER_SECOND: f64 = 1e6;
/// Above 100, since an accumulator and the tick count are not latched at the same instant.
const MAX_PERCENT: f64 = 105.0;

/// Never empty. Most fields have one instance, which needs no allocation.
pub type Instances = SmallVec<[Instance; 1]>;
type Value = Result<f64, GapKind>;

#[derive(Debug, Clone, Copy)]
pub enum Scope {
    /// All that the table holds.
    Whole,
    /// One partition's share of its GPU's table.
    Partition { index: usize, xccs: usize },
}

pub struct FieldReader {
    cells: Vec<Cell>,
    scale: Scale,
    is_signed: bool,
    /// `None` for a single value.
    pub dimension: Option<Dimension>,
    /// Each partition's array is mostly empty, so only the elements that are present are numbered.
    is_sparse: bool,
    ambiguity: Option<Ambiguity>,
}

/// A scale that depends on the firmware, and so has to be guessed from the size of the value.
#[derive(Clone, Copy)]
enum Ambiguity {
    PercentOrHundredths,
    WattsOrMilliwatts,
}

impl FieldReader {
    /// `None` if the field has nothing within `scope`.
    pub fn new(field: &Field, scope: Scope, arch: Option<&str>) -> Option<Self> {
        let dimension = (field.count > 1).then(|| dimension_of(field.name));
        let (starts, elements) = match scope {
            Scope::Whole => (&*field.starts, 0..field.count),
            Scope::Partition { index, .. } if field.is_per_partition => {
                (field.starts.get(index..=index)?, 0..field.count)
            }
            Scope::Partition { index, xccs } if dimension == Some(Dimension::Xcc) => {
                (&*field.starts, index * xccs..field.count.min((index + 1) * xccs))
            }
            Scope::Partition { .. } => return None,
        };
        let cells = starts.iter().flat_map(|start| elements.clone().map(|at| start.element(at)));
        Some(Self {
            cells: cells.collect(),
            scale: field.scale,
            is_signed: field.is_signed,
            dimension,
            is_sparse: field.is_per_partition,
            ambiguity: arch.and_then(|arch| ambiguity_of(field.name, arch)),
        })
    }

    /// The elements that are present, in base units.
    pub fn values(&self, file: &MetricsFile) -> Result<Instances, Gap> {
        let table = file.latest()?;
        self.instances(|cell| cell.read(table).map(|bits| Ok(self.to_base_unit(cell, bits))))
    }

    pub fn first(&self, file: &MetricsFile) -> Result<f64, Gap> {
        Ok(self.values(file)?[0].value?)
    }

    /// The rate of each element that is present: a percentage, or an amount per second.
    pub fn rates(&self, file: &MetricsFile) -> Result<Instances, Gap> {
        let latest = file.latest()?;
        if self.cells.iter().all(|cell| cell.read(latest).is_none()) {
            return Err(GapKind::Unsupported.into());
        }
        let (before, after, span) = file.window()?;
        // Only chips that have a firmware clock count energy in a known unit.
        if self.scale.unit == Unit::Joules && !span.is_firmware_clock {
            return Err(GapKind::Unsupported.into());
        }
        self.instances(|cell| {
            let after = cell.read(after)?;
            let before = cell.read(before).ok_or(GapKind::Reset);
            Some(before.and_then(|before| self.rate(cell, before, after, span)))
        })
    }

    /// For an accumulator that has no tick count to divide by.
    pub fn has_grown(&self, file: &MetricsFile) -> Result<bool, Gap> {
        let (before, after, _) = file.window()?;
        let growth = self.first_bits(after)?.checked_sub(self.first_bits(before)?);
        Ok(growth.ok_or(GapKind::Reset)? > 0)
    }

    /// For a field of flags, which a float could not hold.
    pub fn bits(&self, file: &MetricsFile) -> Result<u64, Gap> {
        Ok(self.first_bits(file.latest()?)?)
    }

    fn first_bits(&self, table: &[u8]) -> Result<u64, GapKind> {
        self.cells.first().and_then(|cell| cell.read(table)).ok_or(GapKind::Unsupported)
    }

    /// `read` gives `None` for an element that is absent.
    fn instances(&self, read: impl Fn(Cell) -> Option<Value>) -> Result<Instances, Gap> {
        let mut instances = Instances::with_capacity(self.cells.len().min(8));
        for (index, &cell) in self.cells.iter().enumerate() {
            let Some(value) = read(cell) else { continue };
            let index = if self.is_sparse { instances.len() } else { index };
            let at = self.dimension.map_or(Position::default(), |d| Position::along(d, index));
            instances.push(Instance { at, value });
        }
        if instances.is_empty() { Err(GapKind::Unsupported.into()) } else { Ok(instances) }
    }

    fn to_base_unit(&self, cell: Cell, bits: u64) -> f64 {
        let is_negative = self.is_signed && bits > cell.all_ones() / 2;
        let raw = if is_negative { (bits | !cell.all_ones()) as i64 as f64 } else { bits as f64 };
        match self.ambiguity {
            Some(Ambiguity::PercentOrHundredths) if raw <= 100.0 => raw,
            Some(Ambiguity::PercentOrHundredths) => raw / 100.0,
            Some(Ambiguity::WattsOrMilliwatts) if raw < 200.0 => raw,
            _ => self.scale.apply(raw),
        }
    }

    fn rate(&self, cell: Cell, before: u64, after: u64, span: Span) -> Value {
        let accumulator = self.scale.accumulator.ok_or(GapKind::Unsupported)?;
        // The firmware keeps its per-tick accumulators in 32 bits, however wide the field is.
        let is_narrow = accumulator != Accumulator::Amount && before.max(after) >> 32 == 0;
        let mask = if is_narrow { u32::MAX.into() } else { cell.all_ones() };
        let change = (after.wrapping_sub(before) & mask) as f64;
        let at_most = |rate: f64, max: f64| if rate > max { Err(GapKind::Reset) } else { Ok(rate) };
        let percent_per_count = match accumulator {
            Accumulator::Amount => {
                let max = match self.scale.unit {
                    Unit::Joules => MAX_WATTS,
                    Unit::Bytes => MAX_BYTES_PER_SECOND,
                    _ => MAX_EVENTS_PER_SECOND,
                };
                return at_most(self.scale.apply(change) / span.seconds, max);
            }
            _ if span.ticks == 0.0 => return Err(GapKind::Stale),
            Accumulator::Percentage => 1.0,
            Accumulator::Ticks => 100.0,
        };
        // Going by the clock, since the count of ticks wraps too.
        let max_change = span.seconds * TICKS_PER_SECOND * MAX_PERCENT / percent_per_count;
        if max_change > mask as f64 {
            return Err(GapKind::Saturated);
        }
        Ok(at_most(percent_per_count * change / span.ticks, MAX_PERCENT)?.min(100.0))
    }
}

fn ambiguity_of(field: &str, arch: &str) -> Option<Ambiguity> {
    match field {
        "average_socket_power" if arch == "gfx90c" => Some(Ambiguity::WattsOrMilliwatts),
        "average_gfx_activity" | "average_mm_activity" | "average_vcn_activity" => {
            let is_affected = arch == "gfx1033" || arch.starts_with("gfx115");
            is_affected.then_some(Ambiguity::PercentOrHundredths)
        }
        _ => None,
    }
}

fn dimension_of(field: &str) -> Dimension {
    match field {
        "current_gfxclk" | "temperature_xcd" => Dimension::Xcc,
        _ if field.starts_with("gfx_") => Dimension::Xcc,
        _ if field.starts_with("xgmi_") => Dimension::Link,
        _ if field.contains("core") => Dimension::Core,
        _ => Dimension::Instance,
    }
}
