//! AMD's file of counter definitions, in the list schema of ROCm 7 or the map schema of 6.x.

use std::path::Path;

use serde_json::Value;

use super::built_in_definitions;
use crate::model::InputError;
use crate::model::formula::parse;
use crate::os::text_file::read_file;
use crate::os::yaml::parse_yaml;
use crate::sampler::worker::Definition;

const MAX_FILE: u64 = 8 << 20;

/// Every definition in a file, each with the architectures that it is for.
pub struct Definitions(Vec<(Vec<String>, Definition)>);

/// Those of `file`; or without one, the counters that our own metrics need.
pub fn definitions_for(arch: &str, file: Option<&Path>) -> Result<Vec<Definition>, String> {
    const KNOWN: [&str; 7] =
        ["gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1201"];
    match file {
        Some(path) => read_definitions(path)?.of(arch),
        None => Some(built_in_definitions(arch))
            .filter(|all| !all.is_empty())
            .ok_or_else(|| InputError::unknown("architecture", arch, KNOWN).into()),
    }
}

pub fn read_definitions(path: &Path) -> Result<Definitions, String> {
    let in_file = |cause: String| format!("{}: {cause}", path.display());
    let document = parse_yaml(&read_file(path, MAX_FILE)?).map_err(in_file)?;
    Definitions::from_document(&document).map_err(in_file)
}

impl Definitions {
    fn from_document(document: &Value) -> Result<Self, String> {
        let mut all = Vec::new();
        let mut add = |name: &str, counter: &Value, architectures: Vec<&str>, own: &Value| {
            let definition = Definition {
                name: name.trim().into(),
                description: text(&counter["description"]),
                block: text(&own["block"]),
                expression: text(&own["expression"]),
                dimensions: Vec::new(),
            };
            if name.trim().is_empty()
                || (definition.block.is_empty() && definition.expression.is_empty())
            {
                return Err(format!(
                    "the counter '{name}' needs a name, and a block or an expression"
                ));
            }
            if !definition.expression.is_empty() {
                parse(&definition.expression)
                    .map_err(|error| error.shown_in(name, &definition.expression))?;
            }
            all.push((
                architectures.iter().map(|arch| arch.trim().to_lowercase()).collect(),
                definition,
            ));
            Ok(())
        };
        if let Some(counters) = document["rocprofiler-sdk"]["counters"].as_array() {
            for counter in counters {
                for own in counter["definitions"].as_array().into_iter().flatten() {
                    let architectures = own["architectures"].as_array().into_iter().flatten();
                    add(
                        &text(&counter["name"]),
                        counter,
                        architectures.filter_map(Value::as_str).collect(),
                        own,
                    )?;
                }
            }
        } else {
            for (name, counter) in document.as_object().into_iter().flatten() {
                for (architectures, own) in
                    counter["architectures"].as_object().into_iter().flatten()
                {
                    add(name, counter, architectures.split('/').collect(), own)?;
                }
            }
        }
        if all.is_empty() {
            Err("it defines no counters in either of AMD's schemas".into())
        } else {
            Ok(Self(all))
        }
    }

    pub fn architectures(&self) -> Vec<&String> {
        let mut names: Vec<_> =
            self.0.iter().flat_map(|(architectures, _)| architectures).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// The name must match exactly: `gfx11` is no fallback for `gfx1103`.
    pub fn of(&self, arch: &str) -> Result<Vec<Definition>, String> {
        let own =
            self.0.iter().filter(|(architectures, _)| architectures.iter().any(|a| a == arch));
        let definitions: Vec<_> = own.map(|(_, definition)| definition.clone()).collect();
        if definitions.is_empty() {
            Err(InputError::unknown("architecture", arch, self.architectures()).into())
        } else {
            Ok(definitions)
        }
    }
}

/// YAML reads an expression such as `64` as a number.
fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.trim().into(),
        Value::Number(number) => number.to_string(),
        _ => String::new(),
    }
}
