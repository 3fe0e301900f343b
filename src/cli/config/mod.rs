//! What users write: the config file, presets, and rocprofv3's lists of counters.

mod pmc_file;
mod presets;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use etcetera::BaseStrategy;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use strum::VariantArray;
use toml::{Table, Value};

pub use self::pmc_file::read_pmc_file;
pub use self::presets::Presets;
use crate::analysis::{FindingThresholds, Thresholds};
use crate::devices::amd::xgmi::SmiRoute;
use crate::model::display::{parse_duration, parse_interval};
use crate::model::formula::Defines;
use crate::model::{InputContext, InputError};
use crate::os::toml_file::{self, normalise_key, parsed};

const HISTORY_RANGE: RangeInclusive<i64> = 30..=86_400;

/// `$XDG_CONFIG_HOME/rocount-top`. `None` for a user without a home.
pub fn directory() -> Option<PathBuf> {
    Some(etcetera::choose_base_strategy().ok()?.config_dir().join("rocount-top"))
}

pub fn default_path() -> Option<PathBuf> {
    Some(directory()?.join("config.toml"))
}

/// `assets/config.toml` explains each key.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(default)]
pub struct Config {
    /// The file's name, for messages.
    #[serde(skip)]
    pub name: String,
    #[serde(deserialize_with = "interval")]
    pub interval: Duration,
    pub preset: Option<String>,
    pub metrics: Vec<String>,
    #[serde(deserialize_with = "smi_route")]
    pub smi: SmiRoute,
    pub theme: Option<String>,
    pub ascii: bool,
    pub mouse: bool,
    pub utc: bool,
    pub charts: Vec<String>,
    #[serde(deserialize_with = "history")]
    pub history: usize,
    #[serde(rename = "define", deserialize_with = "defines")]
    pub defines: Defines,
    pub alerts: Vec<String>,
    #[serde(rename = "verdict", with = "VerdictTable")]
    pub thresholds: Thresholds,
    #[serde(rename = "finding", deserialize_with = "finding_thresholds")]
    pub findings: FindingThresholds,
    /// Actions, each with the keys that replace its own.
    #[serde(deserialize_with = "keys")]
    pub keys: Vec<(String, Vec<String>)>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            name: String::new(),
            interval: Duration::from_secs(1),
            preset: None,
            metrics: Vec::new(),
            smi: SmiRoute::default(),
            theme: None,
            ascii: false,
            mouse: true,
            utc: false,
            charts: Vec::new(),
            history: 900,
            defines: Defines::default(),
            alerts: Vec::new(),
            thresholds: Thresholds::default(),
            findings: FindingThresholds::default(),
            keys: Vec::new(),
        }
    }
}

impl Config {
    /// The usual file need not exist; a `chosen` one must.
    pub fn load(chosen: Option<&Path>) -> Result<Self, InputError> {
        let usual = default_path().filter(|path| path.exists());
        match chosen.or(usual.as_deref()) {
            Some(path) => Ok(Self { name: path.display().to_string(), ..toml_file::read(path)? }),
            None => Ok(Self::default()),
        }
    }
}

#[derive(Deserialize)]
#[serde(remote = "Thresholds", default = "Thresholds::default")]
struct VerdictTable {
    #[serde(deserialize_with = "percent")]
    idle: f64,
    #[serde(deserialize_with = "percent")]
    memory: f64,
    #[serde(deserialize_with = "percent")]
    compute: f64,
    #[serde(deserialize_with = "percent")]
    link: f64,
    #[serde(deserialize_with = "percent")]
    underused: f64,
    #[serde(deserialize_with = "percent")]
    low_power: f64,
    #[serde(deserialize_with = "percent")]
    throttled: f64,
    #[serde(deserialize_with = "percent")]
    low_clock: f64,
    #[serde(deserialize_with = "percent")]
    odd: f64,
    #[serde(deserialize_with = "percent")]
    margin: f64,
    #[serde(deserialize_with = "duration")]
    hold: Duration,
    #[serde(skip)]
    findings: FindingThresholds,
}

fn finding_thresholds<'de, D: Deserializer<'de>>(value: D) -> Result<FindingThresholds, D::Error> {
    let mut thresholds = FindingThresholds::default();
    for (key, number) in BTreeMap::<String, f64>::deserialize(value)? {
        thresholds.set(&normalise_key(&key), number).map_err(D::Error::custom)?;
    }
    Ok(thresholds)
}

fn interval<'de, D: Deserializer<'de>>(value: D) -> Result<Duration, D::Error> {
    parsed(value, parse_interval)
}

fn duration<'de, D: Deserializer<'de>>(value: D) -> Result<Duration, D::Error> {
    parsed(value, parse_duration)
}

fn smi_route<'de, D: Deserializer<'de>>(value: D) -> Result<SmiRoute, D::Error> {
    let names = SmiRoute::VARIANTS.iter().map(<&str>::from);
    parsed(value, |name| name.parse().map_err(|_| InputError::unknown("route", name, names)))
}

fn history<'de, D: Deserializer<'de>>(value: D) -> Result<usize, D::Error> {
    within(i64::deserialize(value)?, HISTORY_RANGE)
        .map(|frames| frames as usize)
        .map_err(D::Error::custom)
}

fn percent<'de, D: Deserializer<'de>>(value: D) -> Result<f64, D::Error> {
    within(f64::deserialize(value)?, 0.0..=100.0).map_err(D::Error::custom)
}

fn within<T: PartialOrd + std::fmt::Display>(
    number: T,
    range: RangeInclusive<T>,
) -> Result<T, InputError> {
    if !range.contains(&number) {
        return Err(format!(
            "expected a number from {} to {}, found {number}",
            range.start(),
            range.end()
        )
        .into());
    }
    Ok(number)
}

fn keys<'de, D: Deserializer<'de>>(value: D) -> Result<Vec<(String, Vec<String>)>, D::Error> {
    let table = BTreeMap::<String, Vec<String>>::deserialize(value)?;
    Ok(table.into_iter().map(|(action, keys)| (normalise_key(&action), keys)).collect())
}

fn defines<'de, D: Deserializer<'de>>(value: D) -> Result<Defines, D::Error> {
    let mut definitions = Vec::new();
    flatten(Table::deserialize(value)?, "", &mut definitions).map_err(D::Error::custom)?;
    Defines::new(definitions).map_err(D::Error::custom)
}

/// TOML takes a name with a dot for a nested table, so this joins such names again.
fn flatten(
    table: Table,
    prefix: &str,
    definitions: &mut Vec<(String, String)>,
) -> Result<(), InputError> {
    for (key, value) in table {
        let name = format!("{prefix}{key}");
        match value {
            Value::String(expression) => definitions.push((name, expression)),
            Value::Table(inner) => flatten(inner, &format!("{name}."), definitions)?,
            other => return Err(format!("expected text in quotes, found {other}")).at(name),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn config(text: &str) -> Result<Config, String> {
        toml_file::parse(text, "config.toml").map_err(|error| error.to_string())
    }

    #[test]
    fn the_sample_file_states_the_defaults() {
        assert_eq!(config(include_str!("../../../assets/config.toml")), config(""));
    }

    #[test]
    fn letter_case_and_stray_blanks_do_not_matter() {
        let messy = config("  INTERVAL = ' 250MS '\nSmi = 'Kernel'\n[Keys]\nQuit = 'Q'").unwrap();
        assert_eq!(Ok(messy), config("interval = '250ms'\nsmi = 'kernel'\nkeys.quit = ['Q']"));
    }

    #[test]
    fn errors_name_the_file_the_key_and_the_fix() {
        let error = |text| config(text).unwrap_err();
        assert_eq!(
            error("intervall = 1"),
            "config.toml: unknown key 'intervall'; the nearest is 'interval'"
        );
        assert_eq!(error("ascii = 3"), "config.toml: ascii: expected true or false, found 3");
        assert!(error("interval = '1ms'").starts_with("config.toml: interval: the interval must"));
        assert!(error("history = 5").contains("from 30 to 86400"));
        assert!(error("theme = 'a'\nTheme = 'b'").contains("'theme' is given twice"));
        assert!(error("\ntheme = ").starts_with("config.toml, line 2:"));
        assert!(error("version = 2").contains("newer"));
        assert!(config(&format!("metrics = {}", "[".repeat(100_000))).is_err());
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_text_is_a_config_or_an_error_that_names_the_file(
            text in r#"((interval|keys|history|metrics|é|\[keys\])?[ =.\n'"\[\]{}#0-9s-]{0,6}){0,6}"#,
        ) {
            if let Err(error) = config(&text) {
                prop_assert!(error.starts_with("config.toml"), "{error}");
            }
        }
    }
}
