//! Loads and saves presets, which are named selections of metrics.

use std::fs;
use std::path::PathBuf;

use serde::Deserialize;
use toml::Value;

use crate::model::display::printable;
use crate::model::{Error, InputError, Preset};
use crate::os::named_files::NamedFiles;
use crate::os::output::{Destination, Overwrite};

const BUILT_IN: [(&str, &str); 5] = [
    ("overview", include_str!("../../../assets/presets/overview.toml")),
    ("compute", include_str!("../../../assets/presets/compute.toml")),
    ("memory", include_str!("../../../assets/presets/memory.toml")),
    ("cache", include_str!("../../../assets/presets/cache.toml")),
    ("roofline", include_str!("../../../assets/presets/roofline.toml")),
];

#[derive(Deserialize)]
struct PresetFile {
    #[serde(default)]
    description: String,
    metrics: Vec<String>,
}

pub struct Presets(NamedFiles);

impl Presets {
    pub fn under(config_directory: Option<PathBuf>) -> Self {
        Self(NamedFiles::new("preset", &BUILT_IN, config_directory))
    }

    pub fn names(&self) -> Vec<String> {
        self.0.names()
    }

    pub fn load(&self, name: &str) -> Result<Preset, InputError> {
        let file: PresetFile = self.0.load(name)?;
        Ok(Preset {
            name: name.trim().to_lowercase(),
            description: printable(&file.description).into_owned(),
            metrics: file.metrics,
            is_built_in: self.0.user_path(name).is_none(),
        })
    }

    pub fn save(&self, preset: &Preset, overwrite: Overwrite) -> Result<PathBuf, Error> {
        let no_home = || Error::Other("there is no home directory to keep presets in".into());
        let path = self.0.path_for(&preset.name).ok_or_else(no_home)?;
        if let Some(directory) = path.parent() {
            let failure = |error| Error::io(format_args!("create {}", directory.display()), error);
            fs::create_dir_all(directory).map_err(failure)?;
        }
        let line = |metric: &String| format!("  {},\n", Value::from(metric.as_str()));
        let lines: String = preset.metrics.iter().map(line).collect();
        let text = format!("version = 1\nmetrics = [\n{lines}]\n");
        Destination::claim(Some(&path), overwrite)?.write(text.as_bytes())?;
        Ok(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Tree;

    #[test]
    fn a_saved_preset_loads_and_is_not_replaced_unasked() {
        let tree = Tree::new();
        let presets = Presets::under(Some(tree.path().into()));
        let metrics = vec!["SQ_WAVES".into(), "odd\"name".into()];
        let preset =
            Preset { name: "mine".into(), description: String::new(), metrics, is_built_in: false };
        presets.save(&preset, Overwrite::Never).unwrap();
        let emptied = Preset { metrics: vec![], ..preset.clone() };
        assert!(presets.save(&emptied, Overwrite::Never).is_err());
        assert_eq!(presets.load("Mine").unwrap(), preset);
        let error = presets.load("mien").unwrap_err();
        assert_eq!(error.to_string(), "unknown preset 'mien'; the nearest is 'mine'");
    }

    #[test]
    fn every_built_in_preset_loads() {
        let presets = Presets::under(None);
        for name in presets.names() {
            assert!(!presets.load(&name).unwrap().metrics.is_empty(), "{name}");
        }
    }
}
