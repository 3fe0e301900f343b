//! A named selection of metrics.

use super::Pattern;

#[derive(Debug, Clone, PartialEq)]
pub struct Preset {
    pub name: String,
    pub description: String,
    pub metrics: Vec<String>,
    /// A built-in preset covers many chips, so no one chip has all of its metrics.
    pub is_built_in: bool,
}

impl Preset {
    pub fn patterns(&self) -> Vec<Pattern> {
        self.metrics.iter().map(|metric| Pattern::new(metric)).collect()
    }
}
