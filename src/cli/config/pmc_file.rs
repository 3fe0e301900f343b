//! rocprofv3's input files, in text, JSON or YAML. We take the counters, and plan our own passes.

use std::path::Path;

use serde_json::Value;

use crate::model::{InputContext, InputError};
use crate::os::text_file::read_file;
use crate::os::yaml::parse_yaml;

const MAX_FILE_BYTES: u64 = 1 << 20;

pub fn read_pmc_file(path: &Path) -> Result<Vec<String>, InputError> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    counters_in(&read_file(path, MAX_FILE_BYTES)?, &extension).at(path.display())
}

fn counters_in(text: &str, extension: &str) -> Result<Vec<String>, InputError> {
    let has_jobs = text.lines().any(|line| line.to_lowercase().starts_with("jobs:"));
    let names = if extension == "json" || text.trim_start().starts_with('{') {
        counters_of_jobs(&serde_json::from_str(text).map_err(|error| error.to_string())?)?
    } else if ["yaml", "yml"].contains(&extension) || has_jobs {
        counters_of_jobs(&parse_yaml(text)?)?
    } else {
        let settings = text.lines().filter_map(|line| line.split('#').next()?.split_once(':'));
        let lists = settings.filter(|(key, _)| is_key(key, "pmc"));
        lists.flat_map(|(_, list)| counter_names(list)).collect()
    };
    if names.is_empty() {
        let expected = "`pmc: A B` lines, or `jobs` that have `pmc`";
        return Err(format!("it names no counters; expected {expected}").into());
    }
    Ok(names)
}

fn counters_of_jobs(document: &Value) -> Result<Vec<String>, InputError> {
    let mut names = Vec::new();
    for job in member(document, "jobs").as_array().into_iter().flatten() {
        collect_names(member(job, "pmc"), &mut names)?;
        collect_names(member(job, "pmc_groups"), &mut names)?;
    }
    Ok(names)
}

/// Null if there is none.
fn member<'v>(object: &'v Value, wanted: &str) -> &'v Value {
    let mut members = object.as_object().into_iter().flatten();
    members.find(|(key, _)| is_key(key, wanted)).map_or(&Value::Null, |(_, value)| value)
}

fn is_key(key: &str, wanted: &str) -> bool {
    key.trim().eq_ignore_ascii_case(wanted)
}

fn collect_names(value: &Value, names: &mut Vec<String>) -> Result<(), InputError> {
    match value {
        Value::Null => {}
        Value::String(text) => names.extend(counter_names(text)),
        Value::Array(items) => items.iter().try_for_each(|item| collect_names(item, names))?,
        other => {
            let found = other.to_string();
            return Err(format!("expected the name of a counter, found {found:.40}").into());
        }
    }
    Ok(())
}

/// `TCC_HIT[3]` and `SQ_WAVES:device=0` lose their qualifiers: we read every instance and agent.
fn counter_names(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|c: char| c.is_whitespace() || c == ',');
    let names = words.filter_map(|word| word.split(['[', ':']).next());
    names.filter(|name| !name.is_empty()).map(String::from)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn all_three_forms_give_the_same_counters() {
        let forms = [
            ("# one\nPMC : A[0]  B:device=1 # two\ngpu: 0\n#pmc: X\n\tpmc:C\n", "txt"),
            (r#"{"jobs": [{"pmc": ["A", "B"], "x": 1}, {"pmc_groups": [["C"]]}]}"#, "json"),
            ("jobs:\n  - pmc: [A, B]\n    kernel_include_regex: .*\n  - pmc:\n      - C\n", "yml"),
            ("jobs:\n- pmc: A B C\n", ""),
        ];
        for (text, extension) in forms {
            assert_eq!(counters_in(text, extension).unwrap(), ["A", "B", "C"], "{text}");
        }
    }

    #[test]
    fn an_empty_malformed_or_explosive_file_is_refused() {
        let mut bomb = "a0: &a0 [x, x, x, x, x, x, x, x]\n".to_owned();
        for n in 1..20 {
            bomb += &format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(8));
        }
        let deep = "[".repeat(100_000);
        for (text, extension) in [
            ("", "txt"),
            ("{", "json"),
            ("jobs: [{pmc: [1]}]", "yaml"),
            (&bomb, "yaml"),
            (&deep, "yaml"),
            (&deep, "json"),
        ] {
            assert!(counters_in(text, extension).is_err());
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_text_gives_names_without_blanks_or_an_error(text in r##"(jobs:|pmc:|- |[\[\]{}"#,:&*é \n]|A){0,20}"##) {
            for name in ["txt", "yaml"].iter().flat_map(|extension| counters_in(&text, extension)).flatten() {
                prop_assert!(!name.is_empty() && !name.contains(char::is_whitespace));
            }
        }
    }
}
