//! What users write: the config file, presets and themes.

mod pmc_file;
mod presets;

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::ValueEnum;
use etcetera::BaseStrategy;

pub use self::pmc_file::read_pmc_file;
pub use self::presets::Presets;
use crate::analysis::events::Alerts;
use crate::analysis::verdict::Thresholds;
use crate::devices::amd::xgmi::Route;
use crate::model::display::{parse_duration, parse_interval, unknown};
use crate::model::formula::Defines;
use crate::os::toml_file::Section;

const HISTORY_RANGE: std::ops::RangeInclusive<usize> = 30..=86_400;

#[derive(Debug, Clone, PartialEq)]
pub struct Config {
    pub interval: Duration,
    pub preset: Option<String>,
    pub metrics: Vec<String>,
    pub smi: Route,
    pub theme: Option<String>,
    pub ascii: bool,
    pub mouse: bool,
    /// Frames that the live view keeps.
    pub history: usize,
    /// The user's own metrics, each with its expression.
    pub defines: Vec<(String, String)>,
    pub alerts: Vec<String>,
    pub thresholds: Thresholds,
    /// Actions, each with the keys that replace its own.
    pub keys: Vec<(String, Vec<String>)>,
}

/// `$XDG_CONFIG_HOME/rocount-top`. `None` for a user without a home.
pub fn directory() -> Option<PathBuf> {
    Some(etcetera::choose_base_strategy().ok()?.config_dir().join("rocount-top"))
}

impl Config {
    /// The usual file need not exist; a `chosen` one must.
    pub fn load(chosen: Option<&Path>) -> Result<Self, String> {
        let usual =
            directory().map(|directory| directory.join("config.toml")).filter(|p| p.exists());
        match chosen.or(usual.as_deref()) {
            Some(path) => Self::from_section(Section::read(path)?),
            None => Self::from_section(Section::default()),
        }
    }

    fn from_section(mut file: Section) -> Result<Self, String> {
        let route = |name: &str| {
            Route::from_str(name, true)
                .map_err(|_| unknown("route", name, ["auto", "kernel", "library"]))
        };
        let config = Self {
            interval: file.parsed("interval", parse_interval)?.unwrap_or(Duration::from_secs(1)),
            preset: file.text("preset")?,
            metrics: file.list("metrics")?.unwrap_or_default(),
            smi: file.parsed("smi", route)?.unwrap_or_default(),
            theme: file.text("theme")?,
            ascii: file.flag("ascii")?.unwrap_or(false),
            mouse: file.flag("mouse")?.unwrap_or(true),
            history: file.number("history", HISTORY_RANGE)?.unwrap_or(900),
            defines: file.section("define")?.into_texts()?,
            alerts: file.list("alerts")?.unwrap_or_default(),
            thresholds: thresholds(file.section("verdict")?)?,
            keys: file.section("keys")?.into_lists()?,
        };
        let defines =
            Defines::new(config.defines.clone()).map_err(|cause| file.error("define", &cause))?;
        Alerts::new(&config.alerts, &defines).map_err(|cause| file.error("alerts", &cause))?;
        file.finish().map(|()| config)
    }
}

fn thresholds(mut table: Section) -> Result<Thresholds, String> {
    let mut limits = Thresholds::default();
    let percentages = [
        ("idle", &mut limits.idle),
        ("memory", &mut limits.memory),
        ("compute", &mut limits.compute),
        ("link", &mut limits.link),
        ("underused", &mut limits.underused),
        ("low_power", &mut limits.low_power),
        ("throttled", &mut limits.throttled),
        ("low_clock", &mut limits.low_clock),
        ("odd", &mut limits.odd),
        ("margin", &mut limits.margin),
    ];
    for (key, limit) in percentages {
        *limit = table.percentage(key)?.unwrap_or(*limit);
    }
    limits.hold = table.parsed("hold", parse_duration)?.unwrap_or(limits.hold);
    table.finish().map(|()| limits)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn config(text: &str) -> Result<Config, String> {
        Config::from_section(Section::parse(text, "config.toml")?)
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
