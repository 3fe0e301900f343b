//! A TOML table that a person wrote: forgiving about case and blanks, strict about unknown keys.

use std::ops::RangeInclusive;
use std::path::Path;

use toml::{Table, Value};

use super::text_file::read_file;
use crate::model::display::unknown;

const LARGEST_FILE: u64 = 256 << 10;
/// The version of the config, preset and theme formats. A file without one is version 1.
const VERSION: i64 = 1;

#[derive(Debug, Default)]
pub struct Section {
    /// The file, and the tables that lead here.
    place: String,
    entries: Vec<(String, Value)>,
    /// The keys asked for so far, which are the ones that exist.
    known: Vec<&'static str>,
}

impl Section {
    pub fn read(path: &Path) -> Result<Self, String> {
        Self::parse(&read_file(path, LARGEST_FILE)?, &path.display().to_string())
    }

    pub fn parse(text: &str, file: &str) -> Result<Self, String> {
        let table = text.parse::<Table>().map_err(|error| {
            let before = text.bytes().take(error.span().map_or(0, |span| span.start));
            let line = 1 + before.filter(|&byte| byte == b'\n').count();
            format!("{file}, line {line}: {}", error.message())
        })?;
        let mut section = Self::new(format!("{file}: "), table);
        match section.take("version", "a whole number", Value::as_integer)? {
            Some(version) if version > VERSION => {
                Err(format!("{file}: version {version} is of a newer rocount-top"))
            }
            _ => Ok(section),
        }
    }

    fn new(place: String, table: Table) -> Self {
        Self { place, entries: table.into_iter().collect(), known: Vec::new() }
    }

    pub fn text(&mut self, key: &'static str) -> Result<Option<String>, String> {
        self.take(key, "text in quotes", trimmed)
    }

    pub fn flag(&mut self, key: &'static str) -> Result<Option<bool>, String> {
        self.take(key, "true or false", Value::as_bool)
    }

    pub fn number(
        &mut self,
        key: &'static str,
        range: RangeInclusive<usize>,
    ) -> Result<Option<usize>, String> {
        let expected = format!("a number from {} to {}", range.start(), range.end());
        self.take(key, &expected, |v| v.as_integer()?.try_into().ok().filter(|n| range.contains(n)))
    }

    pub fn percentage(&mut self, key: &'static str) -> Result<Option<f64>, String> {
        let number =
            |value: &Value| value.as_float().or(value.as_integer().map(|whole| whole as f64));
        self.take(key, "a number from 0 to 100", |value| {
            number(value).filter(|n| (0.0..=100.0).contains(n))
        })
    }

    /// A list of texts, or one text alone.
    pub fn list(&mut self, key: &'static str) -> Result<Option<Vec<String>>, String> {
        self.take(key, "a list of texts", texts)
    }

    pub fn parsed<T>(
        &mut self,
        key: &'static str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<Option<T>, String> {
        let parsed = self.text(key)?.map(|text| parse(&text)).transpose();
        parsed.map_err(|cause| self.error(key, &cause))
    }

    /// An absent table reads as an empty one.
    pub fn section(&mut self, key: &'static str) -> Result<Self, String> {
        let table = self.take(key, "a table", |value| value.as_table().cloned())?;
        Ok(Self::new(format!("{}{key}.", self.place), table.unwrap_or_default()))
    }

    /// For a table whose keys the caller checks.
    pub fn into_lists(self) -> Result<Vec<(String, Vec<String>)>, String> {
        let entry = |(key, value): &(String, Value)| match texts(value) {
            Some(texts) => Ok((normalised(key), texts)),
            None => Err(self.error(key, &format!("expected a list of texts, found {value}"))),
        };
        self.entries.iter().map(entry).collect()
    }

    /// For a table whose keys are the user's own names. Dots in them need no quotes.
    pub fn into_texts(self) -> Result<Vec<(String, String)>, String> {
        let mut texts = Vec::new();
        for (key, value) in &self.entries {
            match value {
                Value::String(text) => texts.push((key.clone(), text.clone())),
                Value::Table(table) => {
                    let inner =
                        Self::new(format!("{}{key}.", self.place), table.clone()).into_texts()?;
                    texts.extend(
                        inner.into_iter().map(|(rest, text)| (format!("{key}.{rest}"), text)),
                    );
                }
                other => {
                    return Err(self.error(key, &format!("expected text in quotes, found {other}")));
                }
            }
        }
        Ok(texts)
    }

    /// Fails if any key is left that nobody asked for.
    pub fn finish(self) -> Result<(), String> {
        let Some((key, _)) = self.entries.first() else { return Ok(()) };
        let place = self.place.trim_end_matches(['.', ':', ' ']);
        Err(format!("{place}: {}", unknown("key", key, &self.known)))
    }

    pub fn error(&self, key: &str, cause: &str) -> String {
        format!("{}{key}: {cause}", self.place)
    }

    fn take<T>(
        &mut self,
        key: &'static str,
        expected: &str,
        convert: impl FnOnce(&Value) -> Option<T>,
    ) -> Result<Option<T>, String> {
        self.known.push(key);
        let found: Vec<_> =
            self.entries.extract_if(.., |(own, _)| normalised(own) == key).collect();
        match &found[..] {
            [] => Ok(None),
            [(_, value)] => convert(value).map(Some).ok_or_else(|| {
                self.error(key, &format!("expected {expected}, found {:.60}", value.to_string()))
            }),
            _ => Err(format!("{}'{key}' is given twice", self.place)),
        }
    }
}

fn normalised(key: &str) -> String {
    key.trim().to_lowercase().replace('-', "_")
}

fn trimmed(value: &Value) -> Option<String> {
    // A lone blank is the name of the space bar.
    value.as_str().map(|text| if text == " " { text } else { text.trim() }.to_owned())
}

fn texts(value: &Value) -> Option<Vec<String>> {
    match value {
        Value::Array(items) => items.iter().map(trimmed).collect(),
        single => Some(vec![trimmed(single)?]),
    }
}
