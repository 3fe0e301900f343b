//! Named TOML files of one kind: some built in, and the user's own, which win.

use std::fs;
use std::path::PathBuf;

use serde::de::DeserializeOwned;

use super::toml_file;
use crate::model::InputError;
use crate::model::display::printable;

pub struct NamedFiles {
    /// `theme` or `preset`.
    kind: &'static str,
    built_in: &'static [(&'static str, &'static str)],
    directory: Option<PathBuf>,
}

impl NamedFiles {
    /// The user's files are in a directory under `parent`, named for the kind.
    pub fn new(
        kind: &'static str,
        built_in: &'static [(&'static str, &'static str)],
        parent: Option<PathBuf>,
    ) -> Self {
        Self { kind, built_in, directory: parent.map(|parent| parent.join(format!("{kind}s"))) }
    }

    /// In lower case, the built-in ones first.
    pub fn names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.built_in.iter().map(|(name, _)| (*name).to_owned()).collect();
        for (name, _) in self.own() {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        names
    }

    pub fn load<T: DeserializeOwned>(&self, name: &str) -> Result<T, InputError> {
        match self.own_path(name) {
            Some(path) => toml_file::read(&path),
            None => self.load_built_in(name),
        }
    }

    pub fn load_built_in<T: DeserializeOwned>(&self, name: &str) -> Result<T, InputError> {
        let found = self.built_in.iter().find(|(own, _)| own.eq_ignore_ascii_case(name.trim()));
        let (name, text) =
            found.ok_or_else(|| InputError::unknown(self.kind, name, self.names()))?;
        toml_file::parse(text, name)
    }

    pub fn own_path(&self, name: &str) -> Option<PathBuf> {
        let name = name.trim().to_lowercase();
        self.own().into_iter().find(|(own, _)| *own == name).map(|(_, path)| path)
    }

    /// Where the user's file of this name is, or would go.
    pub fn place_for(&self, name: &str) -> Option<PathBuf> {
        self.own_path(name).or_else(|| Some(self.directory.as_ref()?.join(format!("{name}.toml"))))
    }

    fn own(&self) -> Vec<(String, PathBuf)> {
        let entries = self.directory.iter().flat_map(fs::read_dir).flatten().flatten();
        let named = entries.filter_map(|entry| {
            let name = entry.file_name().to_str()?.to_lowercase();
            let name = name.strip_suffix(".toml").filter(|name| !name.starts_with('.'))?;
            Some((printable(name).into_owned(), entry.path()))
        });
        let mut own: Vec<_> = named.collect();
        own.sort_unstable();
        own
    }
}
