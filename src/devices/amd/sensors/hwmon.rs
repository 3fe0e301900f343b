//! Finds hwmon's files by label, since channel numbers differ between chips.

use std::path::{Path, PathBuf};

use crate::os::sysfs::{Attribute, names, text};

/// Each kind of channel: how many of its units make a base unit, and what channel 1 is unlabelled.
const KINDS: [(&str, f64, &str); 5] = [
    ("temp", 1e3, "edge"),
    ("power", 1e6, "PPT"),
    ("freq", 1.0, "sclk"),
    ("in", 1e3, ""),
    ("fan", 1.0, ""),
];

pub struct Hwmon {
    directory: PathBuf,
    /// Channels such as `temp2`, with their labels.
    labels: Vec<(String, String)>,
}

impl Hwmon {
    pub fn open(directory: &Path) -> Self {
        let label = |name: String| {
            Some((name.strip_suffix("_label")?.to_owned(), text(directory.join(&name))?))
        };
        Self {
            directory: directory.into(),
            labels: names(directory).into_iter().filter_map(label).collect(),
        }
    }

    /// The file for `power1_cap` or `temp{junction}_input`, and what to divide its number by.
    pub fn file(&self, pattern: &str) -> Option<(Attribute, f64)> {
        let &(kind, divisor, unlabelled) =
            KINDS.iter().find(|(kind, ..)| pattern.starts_with(kind))?;
        let name =
            match pattern[kind.len()..].strip_prefix('{').and_then(|rest| rest.split_once('}')) {
                Some((label, suffix)) => self.channel(kind, label, unlabelled)? + suffix,
                None => pattern.to_owned(),
            };
        Some((Attribute::if_present(self.directory.join(name))?, divisor))
    }

    fn channel(&self, kind: &str, label: &str, unlabelled: &str) -> Option<String> {
        let mut channels = self.labels.iter().filter(|(channel, _)| channel.starts_with(kind));
        let first = format!("{kind}1");
        match channels.clone().find(|(_, own)| own.eq_ignore_ascii_case(label)) {
            Some((channel, _)) => Some(channel.clone()),
            None => {
                (label == unlabelled && channels.all(|(own, _)| *own != first)).then_some(first)
            }
        }
    }
}
