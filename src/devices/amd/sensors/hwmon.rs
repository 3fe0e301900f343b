//! Finds hwmon's files by label, since channel numbers differ between chips.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::os::sysfs::{Attribute, names, text};

/// Each kind of channel, how many of its units make a base unit, and the label that channel 1
/// has if the driver gives it none.
const KINDS: [(&str, f64, &str); 5] = [
    ("temp", 1e3, "edge"),
    ("power", 1e6, "PPT"),
    ("freq", 1.0, "sclk"),
    ("in", 1e3, ""),
    ("fan", 1.0, ""),
];

pub struct Hwmon {
    directory: PathBuf,
    /// By channel, such as `temp2`.
    labels: BTreeMap<String, String>,
}

impl Hwmon {
    pub fn open(directory: &Path) -> Self {
        let labels = names(directory).into_iter().filter_map(|name| {
            Some((name.strip_suffix("_label")?.to_owned(), text(directory.join(&name))?))
        });
        Self { directory: directory.into(), labels: labels.collect() }
    }

    /// The file for `power1_cap` or `temp{junction}_input`, and what to divide its number by.
    pub fn file(&self, pattern: &str) -> Option<(Attribute, f64)> {
        let &(kind, divisor, implied) =
            KINDS.iter().find(|(kind, ..)| pattern.starts_with(kind))?;
        let name = match pattern.split_once('{').and_then(|(_, rest)| rest.split_once('}')) {
            Some((label, suffix)) => self.channel(kind, label, implied)? + suffix,
            None => pattern.to_owned(),
        };
        Some((Attribute::if_present(self.directory.join(name))?, divisor))
    }

    fn channel(&self, kind: &str, wanted: &str, implied: &str) -> Option<String> {
        for (channel, label) in &self.labels {
            if channel.starts_with(kind) && label.eq_ignore_ascii_case(wanted) {
                return Some(channel.clone());
            }
        }
        let first = format!("{kind}1");
        (wanted == implied && !self.labels.contains_key(&first)).then_some(first)
    }
}
