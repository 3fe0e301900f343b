//! A CSV file as profilers write it, and as spreadsheets save it again.

use std::path::Path;

use csv::{ReaderBuilder, StringRecord, Trim};

use crate::os::text_file::read_file;

const MAX_FILE: u64 = 512 << 20;
/// Titles and comments may come before the header.
const MAX_LINES_BEFORE_HEADER: usize = 20;

pub struct Sheet {
    pub columns: Vec<String>,
    text: String,
    header_start: usize,
    lines_before_header: u64,
    delimiter: u8,
}

pub struct Row<'s> {
    sheet: &'s Sheet,
    cells: StringRecord,
}

impl Sheet {
    pub fn open(path: &Path, is_known_column: impl Fn(&str) -> bool) -> Result<Self, String> {
        let text = read_file(path, MAX_FILE)?;
        Self::new(text, is_known_column)
            .ok_or_else(|| format!("{}: no header names any counter", path.display()))
    }

    /// The header is the first line that has a known column.
    pub fn new(text: String, is_known_column: impl Fn(&str) -> bool) -> Option<Self> {
        let mut start = 0;
        for (line, lines_before_header) in
            text.split_inclusive('\n').take(MAX_LINES_BEFORE_HEADER).zip(0..)
        {
            let delimiter = *b"|\t;,"
                .iter()
                .max_by_key(|&&d| line.bytes().filter(|&byte| byte == d).count())?;
            let header = reader(line, delimiter)
                .into_records()
                .next()
                .and_then(Result::ok)
                .unwrap_or_default();
            let columns: Vec<_> =
                header.iter().map(|cell| cell.trim_matches('"').to_owned()).collect();
            if columns.iter().any(|column| is_known_column(column)) {
                return Some(Self {
                    columns,
                    header_start: start,
                    lines_before_header,
                    delimiter,
                    text,
                });
            }
            start += line.len();
        }
        None
    }

    /// The first column with any of `names`, whatever its case and however its words are joined.
    pub fn column(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|name| self.columns.iter().position(|column| same_name(column, name)))
    }

    /// Without blank rows or a spreadsheet's totals, and without the header where files were joined.
    pub fn rows(&self) -> impl Iterator<Item = Result<Row<'_>, String>> {
        let records = reader(&self.text[self.header_start..], self.delimiter).into_records();
        records.filter_map(|record| {
            let row = match record {
                Ok(cells) => Row { sheet: self, cells },
                Err(error) => return Some(Err(error.to_string())),
            };
            let is_header =
                (0..self.columns.len()).all(|at| row.text(Some(at)) == self.columns[at]);
            let last = (0..row.cells.len()).rfind(|&at| !row.cells[at].is_empty());
            let is_total =
                ["total", "totals", "sum"].iter().any(|word| same_name(row.text(Some(0)), word));
            let filled = last.filter(|_| !is_header && !is_total)? + 1;
            let needed = self
                .columns
                .iter()
                .rposition(|column| !column.is_empty())
                .map_or(0, |last| last + 1);
            if filled > needed || row.cells.len() < needed {
                return Some(Err(
                    row.error(&format!("{} cells, but the header has {needed}", row.cells.len()))
                ));
            }
            Some(Ok(row))
        })
    }
}

pub fn same_name(a: &str, b: &str) -> bool {
    let letters = |name: &str| {
        name.bytes()
            .filter(u8::is_ascii_alphanumeric)
            .map(|b| b.to_ascii_lowercase())
            .collect::<Vec<_>>()
    };
    letters(a) == letters(b)
}

fn reader(text: &str, delimiter: u8) -> csv::Reader<&[u8]> {
    let mut builder = ReaderBuilder::new();
    builder
        .has_headers(false)
        .flexible(true)
        .trim(Trim::All)
        .delimiter(delimiter)
        .from_reader(text.as_bytes())
}

impl Row<'_> {
    pub fn text(&self, column: Option<usize>) -> &str {
        column.and_then(|at| self.cells.get(at)).unwrap_or_default().trim_matches('"')
    }

    /// `None` for a cell that is empty or says that it has no value.
    pub fn count(&self, column: usize) -> Result<Option<f64>, String> {
        let text = self.text(Some(column));
        if ["", "nan", "na", "n/a", "null", "none"]
            .iter()
            .any(|blank| text.eq_ignore_ascii_case(blank))
        {
            return Ok(None);
        }
        // Where commas do not part cells they are decimal, unless they could part thousands.
        let is_decimal =
            |(_, fraction): (&str, &str)| self.sheet.delimiter != b',' && fraction.len() != 3;
        let plain = if text.split_once(',').is_some_and(is_decimal) {
            text.replacen(',', ".", 1)
        } else {
            text.into()
        };
        let could_be_thousands = |(whole, part): (&str, &str)| {
            self.sheet.delimiter == b';' && whole.len() <= 3 && part.len() == 3
        };
        let is_clear = !text.split_once('.').is_some_and(could_be_thousands);
        let count = plain
            .parse()
            .ok()
            .filter(|_| is_clear)
            .filter(|count: &f64| count.is_finite() && *count >= 0.0);
        let name = &self.sheet.columns[column];
        count.map(Some).ok_or_else(|| {
            self.error(&format!("{name} is '{text:.40}'; expected a plain number such as 16384"))
        })
    }

    pub fn error(&self, problem: &str) -> String {
        let line =
            self.cells.position().map_or(0, csv::Position::line) + self.sheet.lines_before_header;
        format!("line {line}: {problem}")
    }
}
