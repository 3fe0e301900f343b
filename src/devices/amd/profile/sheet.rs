//! A CSV file as profilers write it, or as a spreadsheet saves it again.

use std::fmt::Display;
use std::io::{BufRead, BufReader, Cursor, Read, Take};
use std::path::Path;

use csv::{Reader, ReaderBuilder, StringRecord};

use super::limits::{MAX_ROW_BYTES, ROW_TOO_LONG};
use super::storage::open_text;
use crate::model::{InputContext, InputError};

/// Titles and comments may come before the header.
const MAX_LINES_BEFORE_HEADER: u64 = 20;
/// The commonest in the header is used. In a tie the last wins.
const DELIMITERS: [u8; 4] = *b"|\t;,";
const EMPTY_CELLS: [&str; 9] = ["", "nan", "-nan", "inf", "-inf", "na", "n/a", "null", "none"];
/// The first cell of a row that a spreadsheet's user has added.
const TOTAL_LABELS: [&str; 3] = ["total", "totals", "sum"];

/// It holds one row at a time.
pub struct Sheet {
    pub header: Header,
    /// From the header on.
    reader: Reader<Take<Box<dyn Read>>>,
    cells: StringRecord,
}

pub struct Header {
    pub columns: Vec<String>,
    /// Up to the last column that has a name.
    width: usize,
    lines_before: u64,
    delimiter: u8,
}

pub struct Row<'s> {
    pub header: &'s Header,
    cells: &'s StringRecord,
}

impl Sheet {
    /// `known` says in words which columns `is_known` accepts.
    pub fn open(
        path: &Path,
        known: &str,
        is_known: impl Fn(&str) -> bool,
    ) -> Result<Self, InputError> {
        let sheet = Self::new(open_text(path)?, is_known).at(path.display())?;
        sheet.ok_or_else(|| InputError::from(format!("no header names {known}")).at(path.display()))
    }

    /// The header is the first line that has a known column.
    fn new(
        text: Box<dyn Read>,
        is_known: impl Fn(&str) -> bool,
    ) -> Result<Option<Self>, InputError> {
        let mut text = BufReader::new(text);
        for lines_before in 0..MAX_LINES_BEFORE_HEADER {
            let mut line = Vec::new();
            let mut limited = text.by_ref().take(MAX_ROW_BYTES + 1);
            limited.read_until(b'\n', &mut line).map_err(unreadable)?;
            if line.len() as u64 > MAX_ROW_BYTES {
                return Err(error_at(lines_before + 1, ROW_TOO_LONG));
            }
            let header = Header::parse(&line, lines_before);
            if header.columns.iter().any(|column| is_known(column)) {
                let text: Box<dyn Read> = Box::new(Cursor::new(line).chain(text));
                let reader = csv_reader(text.take(0), header.delimiter);
                return Ok(Some(Self { header, reader, cells: StringRecord::new() }));
            }
        }
        Ok(None)
    }

    /// The next row that holds data. One with too few or too many cells is an error.
    pub fn next_row(&mut self) -> Result<Option<Row<'_>>, InputError> {
        loop {
            let start = self.reader.position().byte();
            self.reader.get_mut().set_limit(MAX_ROW_BYTES + 1);
            let outcome = self.reader.read_record(&mut self.cells);
            if self.reader.position().byte() - start > MAX_ROW_BYTES {
                return Err(self.row().error(ROW_TOO_LONG));
            }
            if !outcome.map_err(unreadable)? {
                return Ok(None);
            }
            if self.row().holds_data() {
                return self.row().check_width().map(Some);
            }
        }
    }

    fn row(&self) -> Row<'_> {
        Row { header: &self.header, cells: &self.cells }
    }
}

impl Header {
    fn parse(line: &[u8], lines_before: u64) -> Self {
        let uses = |delimiter: &u8| line.iter().filter(|&byte| byte == delimiter).count();
        let delimiter = DELIMITERS.into_iter().max_by_key(uses).unwrap_or(b',');
        let cells = csv_reader(line, delimiter).into_records().next();
        let cells = cells.and_then(Result::ok).unwrap_or_default();
        let columns: Vec<String> = cells.iter().map(|cell| trimmed(cell).into()).collect();
        let width = columns.iter().rposition(|name| !name.is_empty()).map_or(0, |at| at + 1);
        Self { columns, width, lines_before, delimiter }
    }

    /// The first column with any of `names`, whatever its case and however its words are joined.
    pub fn column(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|name| self.columns.iter().position(|column| same_name(column, name)))
    }
}

pub fn error_at(line: u64, problem: impl Into<InputError>) -> InputError {
    problem.into().at(format_args!("line {line}"))
}

fn unreadable(cause: impl Display) -> InputError {
    format!("cannot be read: {cause}").into()
}

/// Compares only letters and digits, and ignores case.
pub fn same_name(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase())
    }
    letters(a).eq(letters(b))
}

fn csv_reader<R: Read>(text: R, delimiter: u8) -> Reader<R> {
    ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).from_reader(text)
}

fn trimmed(cell: &str) -> &str {
    cell.trim().trim_matches('"')
}

fn is_blank(cell: &str) -> bool {
    cell.trim().is_empty()
}

impl Row<'_> {
    /// Empty if there is no such column.
    pub fn text(&self, column: Option<usize>) -> &str {
        trimmed(column.and_then(|at| self.cells.get(at)).unwrap_or_default())
    }

    /// `None` for a cell that is empty or says that it has no value.
    pub fn count(&self, column: usize) -> Result<Option<f64>, InputError> {
        // Most cells are bare whole numbers, which need none of the checks below.
        if let Some(whole) = self.cells.get(column).and_then(|cell| cell.parse::<u64>().ok()) {
            return Ok(Some(whole as f64));
        }
        let text = self.text(Some(column));
        let count = parse_number(text, self.header.delimiter);
        let count = count.filter(|n| n.is_finite() && *n >= 0.0);
        if count.is_some() || EMPTY_CELLS.iter().any(|empty| text.eq_ignore_ascii_case(empty)) {
            return Ok(count);
        }
        let name = &self.header.columns[column];
        Err(self.error(format!("{name} is '{text:.40}'; expected a plain number such as 16384")))
    }

    pub fn line(&self) -> u64 {
        self.header.lines_before + self.cells.position().map_or(0, csv::Position::line)
    }

    /// Adds the row's line number to `problem`.
    pub fn error(&self, problem: impl Into<InputError>) -> InputError {
        error_at(self.line(), problem)
    }

    /// The header can come again, where files were joined.
    fn holds_data(&self) -> bool {
        let mut columns = self.header.columns.iter().enumerate();
        let is_header = columns.all(|(at, name)| self.text(Some(at)) == name);
        let first = self.text(Some(0));
        let is_total = TOTAL_LABELS.iter().any(|label| same_name(first, label));
        !self.cells.iter().all(is_blank) && !is_header && !is_total
    }

    fn check_width(self) -> Result<Self, InputError> {
        let (count, width) = (self.cells.len(), self.header.width);
        if count < width || (width..count).any(|at| !is_blank(&self.cells[at])) {
            return Err(self.error(format!("{count} cells, but the header has {width}")));
        }
        Ok(self)
    }
}

/// Accepts a decimal comma. `None` also where a comma or a point could be a thousands separator.
fn parse_number(text: &str, delimiter: u8) -> Option<f64> {
    if delimiter != b','
        && let Some((whole, fraction)) = text.split_once(',')
    {
        return format!("{whole}.{fraction}").parse().ok().filter(|_| fraction.len() != 3);
    }
    // The locales that save with semicolons write 16384 as 16.384.
    let is_ambiguous = delimiter == b';'
        && text.split_once('.').is_some_and(|(whole, rest)| whole.len() <= 3 && rest.len() == 3);
    text.parse().ok().filter(|_| !is_ambiguous)
}
