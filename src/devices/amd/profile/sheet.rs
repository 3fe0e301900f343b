//! A CSV file as profilers write it, or as a spreadsheet saves it again.

use std::path::Path;

use csv::{ReaderBuilder, StringRecord, Trim};

use super::storage::read_text;
use crate::model::InputError;

const MAX_FILE_BYTES: u64 = 512 << 20;
/// Titles and comments may come before the header.
const MAX_LINES_BEFORE_HEADER: usize = 20;
/// The commonest in the header is used. In a tie the last wins.
const DELIMITERS: [u8; 4] = *b"|\t;,";
const EMPTY_CELLS: [&str; 9] = ["", "nan", "-nan", "inf", "-inf", "na", "n/a", "null", "none"];
/// The first cell of a row that a spreadsheet's user has added.
const TOTAL_LABELS: [&str; 3] = ["total", "totals", "sum"];

pub struct Sheet {
    pub columns: Vec<String>,
    /// From the header on.
    text: String,
    lines_before_header: usize,
    delimiter: u8,
}

pub struct Row<'s> {
    sheet: &'s Sheet,
    cells: StringRecord,
}

impl Sheet {
    /// `known` says in words which columns `is_known` accepts.
    pub fn open(
        path: &Path,
        known: &str,
        is_known: impl Fn(&str) -> bool,
    ) -> Result<Self, InputError> {
        let sheet = Self::new(read_text(path, MAX_FILE_BYTES)?, is_known);
        sheet.ok_or_else(|| InputError::from(format!("no header names {known}")).at(path.display()))
    }

    /// The header is the first line that has a known column.
    pub fn new(mut text: String, is_known: impl Fn(&str) -> bool) -> Option<Self> {
        let mut offset = 0;
        let lines = text.split_inclusive('\n').take(MAX_LINES_BEFORE_HEADER);
        for (lines_before_header, line) in lines.enumerate() {
            let uses = |delimiter: &u8| line.bytes().filter(|byte| byte == delimiter).count();
            let delimiter = DELIMITERS.into_iter().max_by_key(uses).unwrap_or(b',');
            let header = records(line, delimiter).next().and_then(Result::ok).unwrap_or_default();
            let columns: Vec<String> =
                header.iter().map(|cell| cell.trim_matches('"').into()).collect();
            if columns.iter().any(|column| is_known(column)) {
                text.drain(..offset);
                return Some(Self { columns, text, lines_before_header, delimiter });
            }
            offset += line.len();
        }
        None
    }

    /// The first column with any of `names`, whatever its case and however its words are joined.
    pub fn column(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|name| self.columns.iter().position(|column| same_name(column, name)))
    }

    /// The rows that hold data. One with too few or too many cells is an error.
    pub fn rows(&self) -> impl Iterator<Item = Result<Row<'_>, InputError>> {
        let width = self.columns.iter().rposition(|name| !name.is_empty()).map_or(0, |at| at + 1);
        records(&self.text, self.delimiter).filter_map(move |record| match record {
            Ok(cells) => {
                let row = Row { sheet: self, cells };
                row.holds_data().then(|| row.check_width(width))
            }
            Err(error) => Some(Err(error.to_string().into())),
        })
    }
}

/// Compares only letters and digits, and ignores case.
pub fn same_name(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase())
    }
    letters(a).eq(letters(b))
}

fn records(text: &str, delimiter: u8) -> impl Iterator<Item = csv::Result<StringRecord>> {
    let mut builder = ReaderBuilder::new();
    builder.has_headers(false).flexible(true).trim(Trim::All).delimiter(delimiter);
    builder.from_reader(text.as_bytes()).into_records()
}

impl Row<'_> {
    /// Empty if there is no such column.
    pub fn text(&self, column: Option<usize>) -> &str {
        column.and_then(|at| self.cells.get(at)).unwrap_or_default().trim_matches('"')
    }

    /// `None` for a cell that is empty or says that it has no value.
    pub fn count(&self, column: usize) -> Result<Option<f64>, InputError> {
        let text = self.text(Some(column));
        if EMPTY_CELLS.iter().any(|empty| text.eq_ignore_ascii_case(empty)) {
            return Ok(None);
        }
        let count = parse_number(text, self.sheet.delimiter).filter(|n| n.is_finite() && *n >= 0.0);
        count.map(Some).ok_or_else(|| {
            let name = &self.sheet.columns[column];
            self.error(format!("{name} is '{text:.40}'; expected a plain number such as 16384"))
        })
    }

    /// Adds the row's line number to `problem`.
    pub fn error(&self, problem: impl Into<InputError>) -> InputError {
        let line = self.cells.position().map_or(0, csv::Position::line) as usize;
        problem.into().at(format_args!("line {}", self.sheet.lines_before_header + line))
    }

    /// The header can come again, where files were joined.
    fn holds_data(&self) -> bool {
        let is_blank = self.cells.iter().all(str::is_empty);
        let mut columns = self.sheet.columns.iter().enumerate();
        let is_header = columns.all(|(at, name)| self.text(Some(at)) == name);
        let is_total = TOTAL_LABELS.iter().any(|label| same_name(self.text(Some(0)), label));
        !is_blank && !is_header && !is_total
    }

    fn check_width(self, width: usize) -> Result<Self, InputError> {
        let count = self.cells.len();
        if count < width || self.cells.iter().skip(width).any(|cell| !cell.is_empty()) {
            return Err(self.error(format!("{count} cells, but the header has {width}")));
        }
        Ok(self)
    }
}

/// Accepts a decimal comma. `None` also where a comma or a point could be a thousands separator.
fn parse_number(text: &str, delimiter: u8) -> Option<f64> {
    if let Some((whole, fraction)) = text.split_once(',') {
        let is_decimal = delimiter != b',' && fraction.len() != 3;
        return format!("{whole}.{fraction}").parse().ok().filter(|_| is_decimal);
    }
    // The locales that save with semicolons write 16384 as 16.384.
    let is_ambiguous = delimiter == b';'
        && text.split_once('.').is_some_and(|(whole, rest)| whole.len() <= 3 && rest.len() == 3);
    text.parse().ok().filter(|_| !is_ambiguous)
}
