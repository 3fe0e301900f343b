//! Where each field lies in one version of the table, according to `gpu_metrics_layouts.tsv`.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::scale::Scale;
use crate::model::{Gap, GapKind, Unit};

const LAYOUTS: &str = include_str!("../../../../assets/amd/gpu_metrics_layouts.tsv");
const HEADER_BYTES: usize = 4;
const DESCRIPTOR_BYTES: usize = 8;
/// Types 0 to 7 are the integers of 1, 2, 4 and 8 bytes, each unsigned and then signed.
const MAX_RECORD_TYPE: u64 = 7;

/// `gpu_metrics` and `xcp_metrics` number their versions independently.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Device,
    Partition,
}

#[derive(Debug)]
pub struct Layout {
    pub version: String,
    pub size: usize,
    pub fields: Vec<Field>,
    /// The cells that determined this layout, with their contents.
    signature: Vec<(Cell, u64)>,
}

#[derive(Debug, Clone)]
pub struct Field {
    pub name: &'static str,
    pub note: &'static str,
    pub scale: Scale,
    pub is_signed: bool,
    pub count: usize,
    /// Its first element. A field that is repeated for each partition has one start for each.
    pub starts: Vec<Cell>,
    pub is_per_partition: bool,
}

/// One little-endian integer in a table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cell {
    pub offset: usize,
    pub width: usize,
}

impl Cell {
    fn bits(self, table: &[u8]) -> Option<u64> {
        Some(match *table.get(self.offset..self.offset + self.width)? {
            [a] => a.into(),
            [a, b] => u16::from_le_bytes([a, b]).into(),
            [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
            ref bytes => u64::from_le_bytes(bytes.try_into().ok()?),
        })
    }

    pub fn all_ones(self) -> u64 {
        u64::MAX >> (64 - 8 * self.width)
    }

    /// `None` for all ones, which is how the driver marks a value as absent.
    pub fn read(self, table: &[u8]) -> Option<u64> {
        self.bits(table).filter(|&bits| bits != self.all_ones())
    }

    /// An element of the array that starts at this cell.
    pub fn element(self, index: usize) -> Self {
        Self { offset: self.offset + index * self.width, ..self }
    }
}

/// The records of a self-describing table do not add up to its size.
struct SizeMismatch;

impl Layout {
    pub fn parse(table: &[u8], family: Family) -> Result<Self, Gap> {
        let (file, prefix) = match family {
            Family::Device => ("gpu_metrics", ""),
            Family::Partition => ("xcp_metrics", "xcp"),
        };
        let damaged = |how: &str| GapKind::Error.because(format!("{file} {how}"));
        let &[size_low, size_high, format, content, ..] = table else {
            return Err(damaged("is cut short"));
        };
        let size = usize::from(u16::from_le_bytes([size_low, size_high]));
        if table.starts_with(&[0xff; HEADER_BYTES]) || size < HEADER_BYTES {
            return Err(damaged("is blank"));
        }
        let version = format!("{format}.{content}");
        let rows = Row::all_of(&format!("{prefix}{version}"));
        let fixed_size = rows.iter().find(|row| row.name == "_size").map(|row| row.location);
        if rows.is_empty() || fixed_size.is_some_and(|known| known.parse() != Ok(size)) {
            let cause = format!("{file} {version} of {size} bytes is a version not known here");
            return Err(GapKind::Unsupported.because(cause));
        }
        let table = table.get(..size).ok_or_else(|| damaged(&format!("{version} is cut short")))?;

        let mut layout = Self { version, size, fields: Vec::new(), signature: Vec::new() };
        layout.add_to_signature(table, Cell { offset: 0, width: HEADER_BYTES });
        layout.add_fixed_fields(&rows);
        if fixed_size.is_some() {
            layout.drop_unused_partitions(table);
        } else if layout.add_records(table, &rows).is_err() {
            let how = format!("{} has records that do not add up to its size", layout.version);
            return Err(damaged(&how));
        }
        Ok(layout)
    }

    /// Whether `table` is complete and has this layout.
    pub fn matches(&self, table: &[u8]) -> bool {
        table.len() >= self.size
            && self.signature.iter().all(|&(cell, bits)| cell.bits(table) == Some(bits))
    }

    /// Whether the firmware has left `table` at zero. The driver adds a few fields of its own, but
    /// no running GPU has zeros for all of its temperatures, powers and clocks.
    pub fn is_zeroed(&self, table: &[u8]) -> bool {
        let values = |unit: Unit| {
            let fields = self.fields.iter().filter(move |field| field.scale.unit == unit);
            let cells =
                fields.flat_map(|field| (0..field.count).map(|at| field.starts[0].element(at)));
            cells.filter_map(|cell| cell.read(table))
        };
        let mut vital = [Unit::Celsius, Unit::Watts, Unit::Hertz].into_iter().flat_map(values);
        table.iter().take(self.size).skip(HEADER_BYTES).all(|&byte| byte == 0)
            || (vital.all(|value| value == 0) && values(Unit::Celsius).next().is_some())
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }

    /// The first element of a field.
    pub fn cell(&self, name: &str) -> Option<Cell> {
        self.field(name)?.starts.first().copied()
    }

    /// Returns the cell's content.
    fn add_to_signature(&mut self, table: &[u8], cell: Cell) -> Option<u64> {
        cell.bits(table).inspect(|&bits| self.signature.push((cell, bits)))
    }

    /// The rows `xcp_stats[0].NAME`, `xcp_stats[1].NAME` and so on make one field, `NAME`.
    fn add_fixed_fields(&mut self, rows: &[Row]) {
        for row in rows {
            let Ok(offset) = row.location.parse() else { continue };
            let start = Cell { offset, width: row.width };
            let Some(field) = row.field(start, row.count, false) else { continue };
            match self.fields.iter_mut().find(|known| known.name == field.name) {
                Some(known) => known.starts.push(start),
                None => self.fields.push(field),
            }
        }
    }

    fn drop_unused_partitions(&mut self, table: &[u8]) {
        let used = self.cell("num_partition").and_then(|cell| self.add_to_signature(table, cell));
        for field in self.fields.iter_mut().filter(|field| field.is_per_partition) {
            field.starts.truncate(used.map_or(usize::MAX, |used| used.max(1) as usize));
        }
    }

    /// Walks a self-describing table. Each record is a descriptor and its values, with no padding.
    fn add_records(&mut self, table: &[u8], rows: &[Row]) -> Result<(), SizeMismatch> {
        let record_count = self.cell("attr_count").ok_or(SizeMismatch)?;
        let mut offset = record_count.offset + record_count.width;
        for _ in 0..self.add_to_signature(table, record_count).ok_or(SizeMismatch)? {
            let descriptor = Cell { offset, width: DESCRIPTOR_BYTES };
            let descriptor = self.add_to_signature(table, descriptor).ok_or(SizeMismatch)?;
            let count = (descriptor & 0x3ff) as usize;
            let id = format!("id:{}", descriptor >> 10 & 0x3ff);
            let record_type = descriptor >> 20 & 0xf;
            if record_type > MAX_RECORD_TYPE {
                // Its length is unknown, so nothing after it can be found.
                return Ok(());
            }
            let start = Cell { offset: offset + DESCRIPTOR_BYTES, width: 1 << (record_type / 2) };
            offset = start.element(count).offset;
            let row = rows.iter().find(|row| row.location == id && self.field(row.name).is_none());
            self.fields.extend(row.and_then(|row| row.field(start, count, record_type % 2 == 1)));
        }
        if offset == table.len() { Ok(()) } else { Err(SizeMismatch) }
    }
}

/// A line of `gpu_metrics_layouts.tsv`.
struct Row {
    name: &'static str,
    /// An offset, or `id:N` in a self-describing table.
    location: &'static str,
    width: usize,
    count: usize,
    /// `None` for padding.
    scale: Option<Scale>,
    note: &'static str,
    is_per_partition: bool,
}

impl Row {
    /// Each version is parsed once, for all GPUs and partitions.
    fn all_of(version: &str) -> Arc<[Self]> {
        static KNOWN: Mutex<BTreeMap<String, Arc<[Row]>>> = Mutex::new(BTreeMap::new());
        let parse = || {
            let lines = LAYOUTS.lines().filter_map(|line| line.strip_prefix(version));
            lines.filter_map(Self::parse).collect()
        };
        KNOWN.lock().entry(version.into()).or_insert_with(parse).clone()
    }

    /// From after the version.
    fn parse(line: &'static str) -> Option<Self> {
        let cells: Vec<_> = line.split('\t').collect();
        let ["", name, location, width, count, unit, note] = cells[..] else { return None };
        let name_in_partition = name.split_once("].").map(|(_, name)| name);
        let note = note.strip_prefix("take width and count from the record").unwrap_or(note);
        Some(Self {
            name: name_in_partition.unwrap_or(name),
            location,
            width: width.parse().ok()?,
            count: count.parse().ok()?,
            scale: Scale::parse(unit),
            note: note.trim_start_matches([';', ' ', '-']),
            is_per_partition: name_in_partition.is_some(),
        })
    }

    /// `None` for padding, and for an empty array.
    fn field(&self, start: Cell, count: usize, is_signed: bool) -> Option<Field> {
        Some(Field {
            name: self.name,
            note: self.note,
            scale: self.scale.filter(|_| count > 0)?,
            is_signed,
            count,
            starts: vec![start],
            is_per_partition: self.is_per_partition,
        })
    }
}
