//! Reads YAML.

use serde_json::Value;

use crate::model::InputError;

/// YAML, and so also JSON, as plain data. The parser bounds nesting and the expansion of aliases.
pub fn parse_yaml(text: &str) -> Result<Value, InputError> {
    let first_line = |message: String| message.lines().next().unwrap_or_default().into();
    serde_saphyr::from_str(text).map_err(|error| first_line(error.to_string()))
}
