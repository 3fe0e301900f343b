//! One field as one agent sees it: its values, and the rates of its accumulators.

use smallvec::SmallVec;

use super::file::{MetricsFile, Span};
use super::layout::{Cell, Field};
use super::scale::{Accumulates, Scale};
use crate::model::{Dimension, Gap, GapKind, Instance, Position, Unit};

/// Rates above these come from a reset or a garbled table, never from work.
const MAX_WATTS: f64 = 1e4;
const MAX_BYTES_PER_SECOND: f64 = 1e13;
const MAX_EVENTS_PER_SECOND: f64 = 1e6;
/// Accumulators and their tick count are latched a moment apart.
const MAX_PERCENT: f64 = 105.0;

/// Most fields have one, which then needs no allocation.
pub type Elements = SmallVec<[Instance; 1]>;

#[derive(Debug, Clone, Copy)]
pub enum Scope {
    /// All that the table holds.
    Whole,
    /// One partition's share of its parent's table.
    Partition { index: usize, xccs: usize },
}

#[derive(Debug, Clone)]
pub struct View {
    cells: Vec<Cell>,
    scale: Scale,
    signed: bool,
    /// `None` for a single value.
    pub dimension: Option<Dimension>,
    /// Partitions' slots are mostly empty, so elements are numbered as they are found.
    renumbered: bool,
    quirk: Option<Quirk>,
}

/// Fields whose scale depends on the firmware, which only the size of the value gives away.
#[derive(Debug, Clone, Copy)]
enum Quirk {
    PercentOrHundredths,
    WattsOrMilliwatts,
}

impl View {
    /// `None` if the field says nothing about `scope`.
    pub fn new(field: &Field, scope: Scope, arch: Option<&str>) -> Option<Self> {
        let dimension = (field.count > 1).then(|| dimension_of(field.name));
        let (starts, elements) = match scope {
            Scope::Whole => (&*field.starts, 0..field.count),
            Scope::Partition { index, .. } if field.per_partition => {
                (field.starts.get(index..=index)?, 0..field.count)
            }
            Scope::Partition { index, xccs } if dimension == Some(Dimension::Xcc) => {
                (&*field.starts, index * xccs..field.count.min((index + 1) * xccs))
            }
            Scope::Partition { .. } => return None,
        };
        let cells =
            starts.iter().flat_map(|start| elements.clone().map(|at| start.nth(at))).collect();
        let quirk = match (arch, field.name) {
            (Some("gfx90c"), "average_socket_power") => Some(Quirk::WattsOrMilliwatts),
            (
                Some(arch),
                "average_gfx_activity" | "average_mm_activity" | "average_vcn_activity",
            ) if arch == "gfx1033" || arch.starts_with("gfx115") => {
                Some(Quirk::PercentOrHundredths)
            }
            _ => None,
        };
        let (scale, signed, renumbered) = (field.scale, field.signed, field.per_partition);
        Some(Self { cells, scale, signed, dimension, renumbered, quirk })
    }

    pub fn unit(&self) -> Unit {
        self.scale.unit
    }

    pub fn is_cumulative(&self) -> bool {
        self.scale.is_cumulative.is_some()
    }

    /// The elements that are present, in base units.
    pub fn values(&self, file: &MetricsFile) -> Result<Elements, Gap> {
        let table = file.latest()?;
        self.collect(|cell| Some(Ok(self.scaled(cell, cell.read(table)?))))
    }

    /// The rate of each element that is present: a percentage, or an amount per second.
    pub fn rates(&self, file: &MetricsFile) -> Result<Elements, Gap> {
        let latest = file.latest()?;
        if self.cells.iter().all(|cell| cell.read(latest).is_none()) {
            return Err(GapKind::Unsupported.into());
        }
        let (before, after, span) = file.window()?;
        if self.scale.unit == Unit::Joules && !span.by_firmware {
            return Err(GapKind::Unsupported.into());
        }
        self.collect(|cell| {
            let after = cell.read(after)?;
            let before = cell.read(before).ok_or(GapKind::Reset);
            Some(before.and_then(|before| self.rate(cell, before, after, span)))
        })
    }

    /// Whether an accumulator grew, for those that have no tick count to divide by.
    pub fn grew(&self, file: &MetricsFile) -> Result<bool, Gap> {
        let (before, after, _) = file.window()?;
        let cell = self.cells.first().ok_or(GapKind::Unsupported)?;
        let (before, after) =
            cell.read(before).zip(cell.read(after)).ok_or(GapKind::Unsupported)?;
        Ok(after.checked_sub(before).ok_or(GapKind::Reset)? > 0)
    }

    /// A field of flags, which a float could not hold.
    pub fn bits(&self, file: &MetricsFile) -> Result<u64, Gap> {
        let table = file.latest()?;
        Ok(self.cells.first().and_then(|cell| cell.read(table)).ok_or(GapKind::Unsupported)?)
    }

    fn collect(
        &self,
        value_of: impl Fn(Cell) -> Option<Result<f64, GapKind>>,
    ) -> Result<Elements, Gap> {
        let mut instances = Elements::with_capacity(self.cells.len().min(8));
        for (index, &cell) in self.cells.iter().enumerate() {
            let Some(value) = value_of(cell) else { continue };
            let index = if self.renumbered { instances.len() } else { index };
            let at = self.dimension.map_or(Position::default(), |d| Position::along(d, index));
            instances.push(Instance { at, value });
        }
        if instances.is_empty() { Err(GapKind::Unsupported.into()) } else { Ok(instances) }
    }

    fn scaled(&self, cell: Cell, bits: u64) -> f64 {
        let is_negative = self.signed && bits > cell.all_ones() / 2;
        let raw = if is_negative { (bits | !cell.all_ones()) as i64 as f64 } else { bits as f64 };
        match self.quirk {
            Some(Quirk::PercentOrHundredths) if raw <= 100.0 => raw,
            Some(Quirk::PercentOrHundredths) => raw / 100.0,
            Some(Quirk::WattsOrMilliwatts) if raw < 200.0 => raw,
            _ => self.scale.apply(raw),
        }
    }

    fn rate(&self, cell: Cell, before: u64, after: u64, span: Span) -> Result<f64, GapKind> {
        let is_cumulative = self.scale.is_cumulative.ok_or(GapKind::Unsupported)?;
        // What is counted in ticks has 32 bits in the firmware, even in a wider field.
        let is_narrow = is_cumulative != Accumulates::Amount && before.max(after) >> 32 == 0;
        let mask = if is_narrow { u32::MAX.into() } else { cell.all_ones() };
        let change = (after.wrapping_sub(before) & mask) as f64;
        let (rate, most) = match is_cumulative {
            Accumulates::Amount => {
                let most = match self.scale.unit {
                    Unit::Joules => MAX_WATTS,
                    Unit::Bytes => MAX_BYTES_PER_SECOND,
                    _ => MAX_EVENTS_PER_SECOND,
                };
                (self.scale.apply(change) / span.seconds, most)
            }
            _ if span.ticks == 0.0 => return Err(GapKind::Stale),
            Accumulates::Percentage => (change / span.ticks, MAX_PERCENT),
            Accumulates::Ticks => (100.0 * change / span.ticks, MAX_PERCENT),
        };
        match is_cumulative {
            _ if rate > most => Err(GapKind::Reset),
            Accumulates::Amount => Ok(rate),
            _ => Ok(rate.min(100.0)),
        }
    }
}

fn dimension_of(field: &str) -> Dimension {
    if field.starts_with("gfx_") || ["current_gfxclk", "temperature_xcd"].contains(&field) {
        Dimension::Xcc
    } else if field.starts_with("xgmi_") {
        Dimension::Link
    } else if field.contains("core") {
        Dimension::Core
    } else {
        Dimension::Instance
    }
}
