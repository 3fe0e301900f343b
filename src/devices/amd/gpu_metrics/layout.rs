//! Where each field lies in one version of the table.

use super::scale::Scale;
use crate::model::{Gap, GapKind};

const LAYOUTS: &str = include_str!("../../../../assets/amd/gpu_metrics_layouts.tsv");
const HEADER_BYTES: usize = 4;
const DESCRIPTOR_BYTES: usize = 8;

/// The two files number their versions independently.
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
    /// Every place that this layout was worked out from, with what it held.
    evidence: Vec<(Cell, u64)>,
}

#[derive(Debug, Clone)]
pub struct Field {
    pub name: &'static str,
    pub note: &'static str,
    pub scale: Scale,
    pub signed: bool,
    pub count: usize,
    /// The first element; or, in a field that is repeated for each partition, each one's first.
    pub starts: Vec<Cell>,
    pub per_partition: bool,
}

/// One little-endian integer.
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

    /// `None` where the driver left all ones, which is how it says "absent".
    pub fn read(self, table: &[u8]) -> Option<u64> {
        self.bits(table).filter(|&bits| bits != self.all_ones())
    }

    pub fn nth(self, index: usize) -> Self {
        Self { offset: self.offset + index * self.width, ..self }
    }
}

/// A line of the layouts file, after its version.
struct Row {
    name: &'static str,
    place: &'static str,
    width: usize,
    count: usize,
    unit: &'static str,
    note: &'static str,
}

fn rows(version: &str) -> Vec<Row> {
    let row = |line: &'static str| {
        let mut cells = line.strip_prefix(version)?.strip_prefix('\t')?.split('\t');
        let (name, place) = (cells.next()?, cells.next()?);
        let (width, count) = (cells.next()?.parse().ok()?, cells.next()?.parse().ok()?);
        Some(Row { name, place, width, count, unit: cells.next()?, note: cells.next()? })
    };
    LAYOUTS.lines().filter_map(row).collect()
}

impl Layout {
    pub fn of(table: &[u8], family: Family) -> Result<Self, Gap> {
        let (file, prefix) = match family {
            Family::Device => ("gpu_metrics", ""),
            Family::Partition => ("xcp_metrics", "xcp"),
        };
        let damaged = |how: String| GapKind::Error.because(format!("{file} {how}"));
        let &[size_low, size_high, format, content, ..] = table else {
            return Err(damaged("is cut short".into()));
        };
        let size = usize::from(u16::from_le_bytes([size_low, size_high]));
        let version = format!("{format}.{content}");
        let rows = rows(&format!("{prefix}{version}"));
        if table.iter().take(HEADER_BYTES).all(|&byte| byte == 0xff) || size < HEADER_BYTES {
            return Err(damaged("is blank".into()));
        }
        let fixed_size = rows.iter().find(|row| row.name == "_size").map(|row| row.place.parse());
        if rows.is_empty() || fixed_size.as_ref().is_some_and(|known| *known != Ok(size)) {
            let cause = format!("{file} {version} of {size} bytes is a version not known here");
            return Err(GapKind::Unsupported.because(cause));
        }
        let table = table.get(..size).ok_or_else(|| damaged(format!("{version} is cut short")))?;

        let mut layout = Self { version, size, fields: Vec::new(), evidence: Vec::new() };
        layout.consult(table, Cell { offset: 0, width: HEADER_BYTES });
        layout.add_fixed_fields(&rows);
        match fixed_size {
            Some(_) => layout.drop_unused_partitions(table),
            None => layout.add_records(table, &rows).ok_or_else(|| {
                damaged(format!("{} has records that do not add up to its size", layout.version))
            })?,
        }
        Ok(layout)
    }

    /// Whether `table` is whole and has this layout.
    pub fn fits(&self, table: &[u8]) -> bool {
        table.len() >= self.size
            && self.evidence.iter().all(|&(cell, held)| cell.bits(table) == Some(held))
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }

    /// The first element of a field.
    pub fn cell(&self, name: &str) -> Option<Cell> {
        self.field(name)?.starts.first().copied()
    }

    fn consult(&mut self, table: &[u8], cell: Cell) -> Option<u64> {
        let held = cell.bits(table)?;
        self.evidence.push((cell, held));
        Some(held)
    }

    fn add_fixed_fields(&mut self, rows: &[Row]) {
        for row in rows.iter().filter(|row| row.count > 0) {
            let Ok(offset) = row.place.parse() else { continue };
            let start = Cell { offset, width: row.width };
            let in_slot = row.name.split_once("].").map(|(_, name)| name);
            match self.fields.iter_mut().find(|field| Some(field.name) == in_slot) {
                Some(field) => field.starts.push(start),
                None => self.fields.extend(row.field(start, row.count, false).map(|field| Field {
                    name: in_slot.unwrap_or(row.name),
                    per_partition: in_slot.is_some(),
                    ..field
                })),
            }
        }
    }

    fn drop_unused_partitions(&mut self, table: &[u8]) {
        let used = self.cell("num_partition").and_then(|cell| self.consult(table, cell));
        for field in self.fields.iter_mut().filter(|field| field.per_partition) {
            field.starts.truncate(used.map_or(usize::MAX, |used| used.max(1) as usize));
        }
    }

    /// Walks a self-describing table. Its records are packed, with no alignment.
    fn add_records(&mut self, table: &[u8], rows: &[Row]) -> Option<()> {
        let count = self.cell("attr_count")?;
        let mut offset = count.offset + count.width;
        for _ in 0..self.consult(table, count)? {
            let descriptor = self.consult(table, Cell { offset, width: DESCRIPTOR_BYTES })?;
            let (count, id) = ((descriptor & 0x3ff) as usize, descriptor >> 10 & 0x3ff);
            let kind = descriptor >> 20 & 0xf;
            if kind > 7 {
                // Its length is unknown, so nothing after it can be found.
                return Some(());
            }
            let start = Cell { offset: offset + DESCRIPTOR_BYTES, width: 1 << (kind / 2) };
            offset = Some(start.nth(count).offset).filter(|&end| end <= table.len())?;
            let place = format!("id:{id}");
            let row = rows.iter().find(|row| row.place == place && self.field(row.name).is_none());
            self.fields.extend(row.and_then(|row| row.field(start, count, kind % 2 == 1)));
        }
        (offset == table.len()).then_some(())
    }
}

impl Row {
    fn field(&self, start: Cell, count: usize, signed: bool) -> Option<Field> {
        let note = self.note.trim_start_matches("take width and count from the record");
        Some(Field {
            name: self.name,
            note: note.trim_start_matches([';', ' ', '-']),
            scale: Scale::named(self.unit).filter(|_| count > 0)?,
            signed,
            count,
            starts: vec![start],
            per_partition: false,
        })
    }
}
