//! TOML that a person wrote: forgiving about letter case and blanks, strict about unknown keys.

use std::fmt::Display;
use std::path::Path;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, IntoDeserializer, Visitor};
use serde::{Deserialize, Deserializer};
use toml::{Table, Value};

use super::text_file::read_file;
use crate::model::InputError;

const MAX_FILE_BYTES: u64 = 256 << 10;
/// The version of the config, preset and theme formats. A file without one is version 1.
const VERSION: i64 = 1;

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T, InputError> {
    parse(&read_file(path, MAX_FILE_BYTES)?, path.display())
}

/// `file` is its name in messages.
pub fn parse<T: DeserializeOwned>(text: &str, file: impl Display) -> Result<T, InputError> {
    let mut table = text.parse::<Table>().map_err(|error| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        let line = 1 + before.filter(|&byte| byte == b'\n').count();
        InputError::from(error.message()).at(format_args!("{file}, line {line}"))
    })?;
    take_version(&mut table).map_err(|error| error.at(&file))?;
    serde_path_to_error::deserialize(Lenient(Value::Table(table))).map_err(|error| {
        let key = error.path().iter().next().map(|_| error.path().to_string());
        match key {
            Some(key) => error.into_inner().at(key).at(file),
            None => error.into_inner().at(file),
        }
    })
}

/// For `deserialize_with`: a text that `parse` converts.
pub fn parsed<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    parse: impl FnOnce(&str) -> Result<T, InputError>,
) -> Result<T, D::Error> {
    parse(&String::deserialize(deserializer)?).map_err(de::Error::custom)
}

pub fn normalise_key(key: &str) -> String {
    key.trim().to_lowercase().replace('-', "_")
}

/// It comes before all else, since a newer file may have keys that we would refuse.
fn take_version(table: &mut Table) -> Result<(), InputError> {
    let key = table.keys().find(|key| normalise_key(key) == "version").cloned();
    match key.and_then(|key| table.remove(&key)) {
        None | Some(Value::Integer(..=VERSION)) => Ok(()),
        Some(Value::Integer(version)) => {
            Err(format!("version {version} is of a newer rocount-top").into())
        }
        Some(other) => Err(Lenient(other).mismatch("a whole number").at("version")),
    }
}

impl de::Error for InputError {
    fn custom<T: Display>(message: T) -> Self {
        message.to_string().into()
    }

    fn missing_field(field: &'static str) -> Self {
        Self::from("this key is missing").at(field)
    }

    fn duplicate_field(field: &'static str) -> Self {
        format!("'{field}' is given twice").into()
    }
}

/// Trims texts, normalises the keys of structures, and takes one text for a list of one.
struct Lenient(Value);

impl Lenient {
    fn mismatch(&self, expected: &str) -> InputError {
        format!("expected {expected}, found {:.60}", self.0.to_string()).into()
    }
}

impl IntoDeserializer<'_, InputError> for Lenient {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// Implements methods that accept only values of one `pattern`.
macro_rules! expect {
    ($($method:ident: $pattern:pat => $expected:literal,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, InputError> {
            match self.0 {
                $pattern => self.deserialize_any(visitor),
                _ => Err(self.mismatch($expected)),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for Lenient {
    type Error = InputError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, InputError> {
        match self.0 {
            // A lone blank is the name of the space bar.
            Value::String(text) if text == " " => visitor.visit_string(text),
            Value::String(text) => visitor.visit_str(text.trim()),
            Value::Integer(number) => visitor.visit_i64(number),
            Value::Float(number) => visitor.visit_f64(number),
            Value::Boolean(flag) => visitor.visit_bool(flag),
            Value::Datetime(_) => Err(self.mismatch("text in quotes")),
            Value::Array(items) => {
                visitor.visit_seq(SeqDeserializer::new(items.into_iter().map(Self)))
            }
            Value::Table(table) => visitor.visit_map(MapDeserializer::new(
                table.into_iter().map(|(key, value)| (key, Self(value))),
            )),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, InputError> {
        let Value::Table(table) = self.0 else { return Err(self.mismatch("a table")) };
        if let Some(key) = table.keys().find(|key| !fields.contains(&&*normalise_key(key))) {
            return Err(InputError::unknown("key", key, fields));
        }
        let entries = table.into_iter().map(|(key, value)| (normalise_key(&key), Self(value)));
        visitor.visit_map(MapDeserializer::new(entries))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, InputError> {
        match self.0 {
            Value::Array(_) => self.deserialize_any(visitor),
            Value::String(_) => Self(Value::Array(vec![self.0])).deserialize_any(visitor),
            _ => Err(self.mismatch("a list of texts")),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, InputError> {
        visitor.visit_some(self)
    }

    expect! {
        deserialize_bool: Value::Boolean(_) => "true or false",
        deserialize_i64: Value::Integer(_) => "a whole number",
        deserialize_f64: Value::Integer(_) | Value::Float(_) => "a number",
        deserialize_string: Value::String(_) => "text in quotes",
        deserialize_map: Value::Table(_) => "a table",
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 u8 u16 u32 u64 f32 char str bytes byte_buf unit unit_struct newtype_struct tuple
        tuple_struct enum identifier ignored_any
    }
}
