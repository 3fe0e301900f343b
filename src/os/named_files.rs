//! Themes and presets: named TOML files. A user's file hides a built-in one of the same name.

use std::fs;
use std::path::PathBuf;

use serde::de::DeserializeOwned;

use super::toml_file;
use crate::model::InputError;
use crate::model::display::printable;

/// Each file's name and text.
type BuiltIn = &'static [(&'static str, &'static str)];

pub struct NamedFiles {
    /// `theme` or `preset`.
    kind: &'static str,
    built_in: BuiltIn,
    directory: Option<PathBuf>,
}

impl NamedFiles {
    /// The user's files are in a directory under `parent`, named for the kind.
    pub fn new(kind: &'static str, built_in: BuiltIn, parent: Option<PathBuf>) -> Self {
        Self { kind, built_in, directory: parent.map(|parent| parent.join(format!("{kind}s"))) }
    }

    /// In lower case, the built-in ones first.
    pub fn names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.built_in.iter().map(|(name, _)| (*name).to_owned()).collect();
        for (name, _) in self.user_files() {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        names
    }

    pub fn load<T: DeserializeOwned>(&self, name: &str) -> Result<T, InputError> {
        match self.user_path(name) {
            Some(path) => toml_file::read(&path),
            None => self.load_built_in(name),
        }
    }

    pub fn load_built_in<T: DeserializeOwned>(&self, name: &str) -> Result<T, InputError> {
        let found = self.built_in.iter().find(|(known, _)| known.eq_ignore_ascii_case(name.trim()));
        let (name, text) =
            found.ok_or_else(|| InputError::unknown(self.kind, name, self.names()))?;
        toml_file::parse(text, name)
    }

    /// The user's file of this name, if there is one.
    pub fn user_path(&self, name: &str) -> Option<PathBuf> {
        let name = name.trim().to_lowercase();
        self.user_files().into_iter().find(|(known, _)| *known == name).map(|(_, path)| path)
    }

    /// Where the user's file of this name is, or would go.
    pub fn path_for(&self, name: &str) -> Option<PathBuf> {
        self.user_path(name).or_else(|| Some(self.directory.as_ref()?.join(format!("{name}.toml"))))
    }

    fn user_files(&self) -> Vec<(String, PathBuf)> {
        let entries = self.directory.iter().flat_map(fs::read_dir).flatten().flatten();
        let named = entries.filter_map(|entry| {
            let name = entry.file_name().to_str()?.to_lowercase();
            let name = name.strip_suffix(".toml").filter(|name| !name.starts_with('.'))?;
            Some((printable(name).into_owned(), entry.path()))
        });
        let mut files: Vec<_> = named.collect();
        files.sort_unstable();
        files
    }
}
