use serde_json::Value;

/// YAML, and so also JSON, as plain data. The parser bounds nesting and the expansion of aliases.
pub fn parse_yaml(text: &str) -> Result<Value, String> {
    serde_saphyr::from_str(text)
        .map_err(|error| error.to_string().lines().next().unwrap_or_default().into())
}
