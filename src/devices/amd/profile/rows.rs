//! Turns the rows of a counter file into parts. rocprofv3 writes a row for each counter of each
//! dispatch. rocprof writes a row for each dispatch with a column for each counter, and
//! rocprof-compute either.

use std::collections::HashMap;
use std::mem;

use super::columns::{Columns, CounterName};
use super::counters::Counters;
use super::limits::{MAX_LABELS, check_name, too_many};
use super::part::{Cell, Head, Part, Value};
use super::sheet::{Header, Row};
use crate::model::display::printable;
use crate::model::{Gap, GapKind, InputError};

/// A part with this many takes no more rows.
const MAX_CELLS: usize = 4096;

/// A part, and the bytes that it shares only with the other parts of its dispatch.
pub type KeyedPart = (Vec<u8>, Part);

pub struct RowReader {
    columns: Columns,
    /// `None` for a column that has turned out not to hold numbers.
    labels: Vec<Option<CounterName>>,
    /// The column of each of the first labels. The rest are from `Counter_Name`.
    label_columns: Vec<usize>,
    /// The labels before this are of known counters, where a cell that is no number is an error.
    first_unknown: usize,
    labels_by_name: HashMap<String, usize>,
    row_key: Vec<u8>,
    current: Option<KeyedPart>,
    pub notes: Vec<String>,
}

impl RowReader {
    /// `derived` names the counters that are known although they belong to no block.
    pub fn new(header: &Header, derived: &[&str]) -> Result<Self, InputError> {
        let mut columns = Columns::of(header, derived);
        if columns.counter_name.is_some() && columns.counter_value.zip(columns.id).is_none() {
            return Err("a file with Counter_Name also needs Counter_Value and Dispatch_Id".into());
        }
        let first_unknown = columns.counters.len();
        if first_unknown + columns.others.len() > MAX_LABELS {
            return Err(too_many(MAX_LABELS, "counters and channels").into());
        }
        let known = mem::take(&mut columns.counters).into_iter();
        let unknown =
            columns.others.iter().map(|&at| (at, CounterName::whole(&header.columns[at])));
        let (label_columns, labels) =
            known.chain(unknown).map(|(column, name)| (column, Some(name))).unzip();
        Ok(Self {
            columns,
            labels,
            label_columns,
            first_unknown,
            labels_by_name: HashMap::new(),
            row_key: Vec::new(),
            current: None,
            notes: Vec::new(),
        })
    }

    /// Returns the part before, if this row starts another.
    pub fn add(&mut self, row: &Row) -> Result<Option<KeyedPart>, InputError> {
        self.set_row_key(row);
        let finished = self.current.take_if(|(key, part)| {
            *key != self.row_key
                || part.head.pass != row.text(self.columns.pass)
                || part.cells.len() >= MAX_CELLS
        });
        let (key, mut part) = self.current.take().unwrap_or_else(|| {
            let cells = Vec::with_capacity(self.label_columns.len());
            (self.row_key.clone(), Part { head: head(row, &self.columns), cells })
        });
        self.add_cells(row, &mut part)?;
        self.current = Some((key, part));
        Ok(finished)
    }

    pub fn last_part(&mut self) -> Option<KeyedPart> {
        self.current.take()
    }

    pub fn counters(&self) -> Result<Counters, InputError> {
        Counters::new(&self.labels)
    }

    fn set_row_key(&mut self, row: &Row) {
        self.row_key.clear();
        if self.columns.counter_name.is_none() {
            self.row_key.extend(row.line().to_be_bytes());
            return;
        }
        for column in [self.columns.process, self.columns.agent, self.columns.id] {
            self.row_key.extend_from_slice(row.text(column).as_bytes());
            // No text holds a zero byte.
            self.row_key.push(0);
        }
    }

    fn add_cells(&mut self, row: &Row, part: &mut Part) -> Result<(), InputError> {
        let lines_after_head = row.line() - part.head.line;
        let cell = |label, count| Cell { label, lines_after_head, value: Value::new(count) };
        if let Some((name, value)) = self.columns.counter_name.zip(self.columns.counter_value) {
            let label =
                self.label_of(row.text(Some(name))).map_err(|problem| row.error(problem))?;
            part.cells.push(cell(label, row.count(value)?));
        }
        for (label, &column) in self.label_columns.iter().enumerate() {
            if self.labels[label].is_none() {
                continue;
            }
            match row.count(column) {
                Ok(count) => part.cells.push(cell(label, count)),
                Err(error) if label < self.first_unknown => return Err(error),
                Err(error) => {
                    self.notes.push(format!("a column is left out: {error}"));
                    self.labels[label] = None;
                }
            }
        }
        Ok(())
    }

    fn label_of(&mut self, name: &str) -> Result<usize, String> {
        if let Some(&label) = self.labels_by_name.get(name) {
            return Ok(label);
        }
        if name.is_empty() {
            return Err("Counter_Name is empty".into());
        }
        check_name(name)?;
        let label = self.labels.len();
        if label == MAX_LABELS {
            return Err(too_many(MAX_LABELS, "counters and channels"));
        }
        self.labels.push(CounterName::parse(name).or_else(|| Some(CounterName::whole(name))));
        self.labels_by_name.insert(name.into(), label);
        Ok(label)
    }
}

fn head(row: &Row, columns: &Columns) -> Head {
    let text = |column| printable(row.text(column)).into_owned();
    Head {
        line: row.line(),
        id: text(columns.id),
        kernel: text(columns.kernel),
        agent: text(columns.agent),
        pass: row.text(columns.pass).into(),
        seconds: columns.start.zip(columns.end).map(|(start, end)| seconds(row, start, end)),
    }
}

/// The time between the timestamps in two columns.
fn seconds(row: &Row, start: usize, end: usize) -> Result<f64, Gap> {
    let fault =
        |error: InputError| GapKind::Error.because(printable(&error.to_string()).into_owned());
    let time = |column| {
        let text = row.text(Some(column));
        // Nanoseconds since 1970 have more digits than a float holds.
        if let Ok(exact) = text.parse() {
            return Ok(exact);
        }
        let time = row.count(column).map_err(fault)?;
        let time = time.ok_or_else(|| fault(row.error("a timestamp is empty")))?;
        if text.contains(['e', 'E']) {
            let cause = "the timestamps are in exponent form, to which spreadsheets round them";
            return Err(GapKind::Unsupported
                .because(cause)
                .with_fix("use the profiler's own file"));
        }
        Ok(time as u64)
    };
    let (start, end): (u64, u64) = (time(start)?, time(end)?);
    if end <= start {
        return Err(fault(row.error("the dispatch does not end after it starts")));
    }
    Ok((end - start) as f64 / 1e9)
}
