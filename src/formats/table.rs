//! A small table of texts, for people.

use unicode_width::UnicodeWidthStr;

/// A title, and whether the column holds numbers.
pub type Column = (&'static str, bool);

pub struct Table {
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    /// A column that is empty in every row is left out.
    pub fn new<const N: usize>(
        columns: [Column; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Self {
        let rows = Vec::from_iter(rows);
        let used = Vec::from_iter((0..N).filter(|&at| rows.iter().any(|row| !row[at].is_empty())));
        Self {
            columns: used.iter().map(|&at| columns[at]).collect(),
            rows: rows.iter().map(|row| used.iter().map(|&at| row[at].clone()).collect()).collect(),
        }
    }

    /// With its columns aligned.
    pub fn lines(&self) -> Vec<String> {
        let titles = Vec::from_iter(self.columns.iter().map(|(title, _)| title.to_uppercase()));
        let rows = || [&titles].into_iter().chain(&self.rows);
        let width = |at: usize| rows().map(|row| row[at].width()).max().unwrap_or(0);
        let widths = Vec::from_iter((0..self.columns.len()).map(width));
        let line = |row: &Vec<String>| {
            let cells = row.iter().zip(&widths).zip(&self.columns).map(
                |((cell, width), (_, is_number))| {
                    let padding = " ".repeat(width - cell.width());
                    if *is_number { padding + cell } else { format!("{cell}{padding}") }
                },
            );
            Vec::from_iter(cells).join("  ")
        };
        rows().map(line).collect()
    }
}
