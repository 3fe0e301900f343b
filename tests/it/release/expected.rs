//! Compares output with the release's. While `capture.sh` runs, it stores the output instead.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufReader, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use super::{binary_to_capture, data};

/// Fields that a later version may reword.
pub const PROSE: [&str; 6] = ["description", "detail", "evidence", "fix", "message", "notes"];
/// Fields of a frame that differ from run to run.
pub const CLOCKS: [&str; 2] = ["time", "monitor_cpu"];
/// Arrays to which a later version may add entries. Any other must keep its length.
const EXTENSIBLE: [&str; 4] = ["events", "named", "notes", "rows"];
/// Allows for the last digits of `sin` and `cos`, which the demo takes from the C library.
const TOLERANCE: f64 = 1e-12;

/// `actual` has every field of `expected/NAME.json.gz`, with the same value.
#[track_caller]
pub fn assert_json(name: &str, actual: &Value) {
    let path = data(&format!("expected/{name}.json.gz"));
    if binary_to_capture().is_some() {
        let mut file = GzEncoder::new(File::create(&path).unwrap(), Compression::best());
        file.write_all(actual.to_string().as_bytes()).unwrap();
        file.finish().unwrap();
    }
    let file = BufReader::new(GzDecoder::new(File::open(&path).unwrap()));
    assert_superset(name, &serde_json::from_reader(file).unwrap(), actual);
}

/// `actual` has every line of `expected/NAME.txt`.
#[track_caller]
pub fn assert_lines(name: &str, actual: &BTreeSet<String>) {
    let path = data(&format!("expected/{name}.txt"));
    if binary_to_capture().is_some() {
        let text: String = actual.iter().map(|line| format!("{line}\n")).collect();
        fs::write(&path, text).unwrap();
    }
    let expected = fs::read_to_string(&path).unwrap();
    assert!(!expected.is_empty(), "{name}: nothing was captured");
    let missing: Vec<_> = expected.lines().filter(|line| !actual.contains(*line)).collect();
    assert!(missing.is_empty(), "{name}: the release also had {missing:#?}");
}

#[track_caller]
pub fn assert_superset(name: &str, expected: &Value, actual: &Value) {
    if let Err(difference) = compare(expected, actual, false) {
        panic!("{name}{difference}");
    }
}

/// The error is the path to the first difference, and what differs there.
fn compare(expected: &Value, actual: &Value, is_extensible: bool) -> Result<(), String> {
    match (expected, actual) {
        (Value::Object(expected), Value::Object(actual)) => {
            for (key, value) in expected {
                let found = actual.get(key).ok_or_else(|| format!("/{key} is missing"))?;
                compare(value, found, EXTENSIBLE.contains(&key.as_str()))
                    .map_err(|difference| format!("/{key}{difference}"))?;
            }
            Ok(())
        }
        (Value::Array(expected), Value::Array(actual)) if is_extensible => {
            let mut remaining = actual.iter();
            for entry in expected {
                if !remaining.any(|found| compare(entry, found, false).is_ok()) {
                    return Err(format!(": missing or out of order: {entry}"));
                }
            }
            Ok(())
        }
        (Value::Array(expected), Value::Array(actual)) => {
            if expected.len() != actual.len() {
                return Err(format!(": {} entries, expected {}", actual.len(), expected.len()));
            }
            for (index, (entry, found)) in expected.iter().zip(actual).enumerate() {
                compare(entry, found, false)
                    .map_err(|difference| format!("/{index}{difference}"))?;
            }
            Ok(())
        }
        _ if expected == actual || are_close_floats(expected, actual) => Ok(()),
        _ => Err(format!(": {actual}, expected {expected}")),
    }
}

fn are_close_floats(expected: &Value, actual: &Value) -> bool {
    match (expected.as_f64(), actual.as_f64()) {
        (Some(left), Some(right)) if expected.is_f64() && actual.is_f64() => {
            (left - right).abs() <= TOLERANCE * left.abs()
        }
        _ => false,
    }
}

/// Keeps only the type of each field with one of these names, at any depth.
pub fn mask(mut value: Value, names: &[&str]) -> Value {
    match &mut value {
        Value::Object(fields) => {
            for (name, field) in fields {
                if names.contains(&name.as_str()) {
                    *field = type_name(field).into();
                } else {
                    *field = mask(field.take(), names);
                }
            }
        }
        Value::Array(entries) => {
            for entry in entries {
                *entry = mask(entry.take(), names);
            }
        }
        _ => {}
    }
    value
}

/// Frames without their prose, and without what differs from run to run.
pub fn repeatable(frames: Value) -> Value {
    mask(mask(frames, &PROSE), &CLOCKS)
}

pub fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "<null>",
        Value::Bool(_) => "<boolean>",
        Value::Number(_) => "<number>",
        Value::String(_) => "<string>",
        Value::Array(_) => "<array>",
        Value::Object(_) => "<object>",
    }
}

#[test]
fn the_comparison_allows_additions_and_nothing_else() {
    let release = json!({"value": 1, "ratio": 0.5, "gap": null, "links": [1], "events": [1, 2]});
    let passes_with = |key: &str, value: Value| {
        let mut later = release.clone();
        later[key] = value;
        compare(&release, &later, false).is_ok()
    };
    assert!(passes_with("added", json!(1)));
    assert!(passes_with("events", json!([1, 3, 2])));
    assert!(!passes_with("events", json!([2, 1])));
    assert!(!passes_with("links", json!([1, 2])));
    assert!(!passes_with("value", json!(2)));
    assert!(!passes_with("value", json!(1.0)));
    assert!(!passes_with("value", json!("1")));
    assert!(!passes_with("ratio", json!(0.500_001)));

    let mut without_gap = release.clone();
    without_gap.as_object_mut().unwrap().remove("gap");
    assert_eq!(compare(&release, &without_gap, false), Err("/gap is missing".into()));
}
