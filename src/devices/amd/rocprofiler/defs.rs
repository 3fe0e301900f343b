//! AMD's file of counter definitions, in the list schema of ROCm 7 or the map schema of 6.x.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::built_in_definitions;
use crate::model::formula::parse;
use crate::model::{InputContext, InputError};
use crate::os::text_file::read_file;
use crate::os::yaml::parse_yaml;
use crate::sampler::worker::Definition;

const MAX_FILE_BYTES: u64 = 8 << 20;
/// One of each family that has built-in definitions.
pub const ARCHITECTURES: [&str; 7] =
    ["gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1201"];

/// By architecture, whose name must match exactly: `gfx11` is no fallback for `gfx1103`.
pub type Definitions = BTreeMap<String, Vec<Definition>>;

/// Those of `file`; or without one, the counters that the portable metrics need.
pub fn definitions_for(arch: &str, file: Option<&Path>) -> Result<Vec<Definition>, InputError> {
    if let Some(path) = file {
        let mut all = read_definitions(path)?;
        return all
            .remove(arch)
            .ok_or_else(|| InputError::unknown("architecture", arch, all.keys()));
    }
    let built_in = built_in_definitions(arch);
    if built_in.is_empty() {
        return Err(InputError::unknown("architecture", arch, ARCHITECTURES));
    }
    Ok(built_in)
}

pub fn read_definitions(path: &Path) -> Result<Definitions, InputError> {
    let document = parse_yaml(&read_file(path, MAX_FILE_BYTES)?).at(path.display())?;
    parse_document(&document).at(path.display())
}

fn parse_document(document: &Value) -> Result<Definitions, InputError> {
    let mut all = Definitions::new();
    if let Some(counters) = document["rocprofiler-sdk"]["counters"].as_array() {
        for counter in counters {
            for variant in counter["definitions"].as_array().into_iter().flatten() {
                let definition = parse_variant(&text(&counter["name"]), counter, variant)?;
                let architectures = variant["architectures"].as_array().into_iter().flatten();
                add(&mut all, architectures.filter_map(Value::as_str), &definition);
            }
        }
    } else {
        for (name, counter) in document.as_object().into_iter().flatten() {
            let variants = counter["architectures"].as_object();
            for (architectures, variant) in variants.into_iter().flatten() {
                add(&mut all, architectures.split('/'), &parse_variant(name, counter, variant)?);
            }
        }
    }
    if all.is_empty() {
        return Err("it defines no counters in either of AMD's schemas".into());
    }
    Ok(all)
}

fn add<'a>(all: &mut Definitions, names: impl Iterator<Item = &'a str>, definition: &Definition) {
    for arch in names {
        all.entry(arch.trim().to_lowercase()).or_default().push(definition.clone());
    }
}

/// `variant` is the part of `counter` that holds for some architectures.
fn parse_variant(name: &str, counter: &Value, variant: &Value) -> Result<Definition, InputError> {
    let block = text(&variant["block"]);
    let expression = text(&variant["expression"]);
    if name.trim().is_empty() || (block.is_empty() && expression.is_empty()) {
        let message = format!("the counter '{name}' needs a name, and a block or an expression");
        return Err(message.into());
    }
    if !expression.is_empty() {
        parse(&expression).map_err(|error| error.shown_in(name, &expression))?;
    }
    let description = text(&counter["description"]);
    Ok(Definition { name: name.trim().into(), description, block, expression, dimensions: vec![] })
}

/// YAML reads an expression such as `64` as a number.
fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.trim().into(),
        Value::Number(number) => number.to_string(),
        _ => String::new(),
    }
}
