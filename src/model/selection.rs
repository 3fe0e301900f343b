use std::fmt;

use wildmatch::WildMatch;

use super::{AgentId, Metric};

/// A metric name, or a glob with `*` and `?`. Letter case does not matter.
///
/// A prefix such as `gfx90?:` confines it to some architectures.
#[derive(Debug, Clone, PartialEq)]
pub struct Pattern {
    text: String,
    arch: Option<WildMatch>,
    glob: Option<WildMatch>,
}

impl Pattern {
    pub fn new(text: &str) -> Self {
        let (arch, text) = text.split_once(':').map_or((None, text), |(a, name)| (Some(a), name));
        let (arch, text) =
            (arch.map(|arch| WildMatch::new_case_insensitive(arch.trim())), text.trim());
        let glob = text.contains(['*', '?']).then(|| WildMatch::new_case_insensitive(text));
        Self { text: text.into(), arch, glob }
    }

    fn applies_to(&self, arch: Option<&str>) -> bool {
        self.arch.as_ref().is_none_or(|own| arch.is_some_and(|arch| own.matches(arch)))
    }

    pub fn matches(&self, name: &str) -> bool {
        match &self.glob {
            Some(glob) => glob.matches(name),
            None => self.text.eq_ignore_ascii_case(name),
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Which metrics to collect. It speaks of names, so it also covers agents that appear later.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Selection {
    all_sensors: bool,
    /// Metrics wanted in place of the default counters.
    named: Option<Vec<Pattern>>,
    /// Choices made one by one. Later ones win.
    edits: Vec<Edit>,
}

#[derive(Debug, Clone, PartialEq)]
struct Edit {
    /// `None` stands for every agent.
    agent: Option<AgentId>,
    name: String,
    wanted: bool,
}

impl Selection {
    pub fn new(all_sensors: bool, named: Option<Vec<Pattern>>) -> Self {
        Self { all_sensors, named, edits: Vec::new() }
    }

    /// The same sensors, with `named` in place of all counters and of every edit.
    pub fn replaced_by(&self, named: Option<Vec<Pattern>>) -> Self {
        Self::new(self.all_sensors, named)
    }

    pub fn set(&mut self, agent: Option<AgentId>, name: &str, wanted: bool) {
        self.edits.retain(|edit| edit.name != name || (agent.is_some() && edit.agent != agent));
        self.edits.push(Edit { agent, name: name.into(), wanted });
    }

    pub fn includes(&self, agent: AgentId, arch: Option<&str>, metric: &Metric) -> bool {
        let names =
            |name: &str| self.named.iter().flatten().any(|p| p.matches(name) && p.applies_to(arch));
        let by_default = if metric.is_sensor() {
            metric.default || self.all_sensors
        } else {
            metric.default && self.named.is_none()
        };
        self.edited(agent, &metric.name).unwrap_or_else(|| {
            let comes_along =
                |counter: &String| self.edited(agent, counter).unwrap_or_else(|| names(counter));
            by_default || names(&metric.name) || metric.companion_of.iter().any(comes_along)
        })
    }

    fn edited(&self, agent: AgentId, name: &str) -> Option<bool> {
        let applies = |edit: &&Edit| edit.name == name && edit.agent.is_none_or(|id| id == agent);
        self.edits.iter().rfind(applies).map(|edit| edit.wanted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Origin, Unit};
    use crate::testing::gpu;

    fn metric(name: &str, origin: Origin, default: bool) -> Metric {
        Metric { default, ..Metric::new(name, Unit::Count, "block", "", origin) }
    }

    const COUNTER: Origin = Origin::Counter { pool: 0, slots: 1 };

    #[test]
    fn named_metrics_replace_default_counters_and_keep_sensors() {
        let selection = Selection::new(false, Some(vec![Pattern::new(" sq_*")]));
        assert!(selection.includes(gpu(0), None, &metric("gpu.busy", Origin::Sensor, true)));
        assert!(selection.includes(gpu(0), None, &metric("SQ_WAVES", COUNTER, false)));
        assert!(!selection.includes(gpu(0), None, &metric("xgmi.tx", COUNTER, true)));
        assert!(!selection.includes(gpu(0), None, &metric("temp.hbm", Origin::Sensor, false)));
    }

    #[test]
    fn a_prefix_confines_a_name_to_some_architectures() {
        let selection = Selection::new(false, Some(vec![Pattern::new("gfx90?:mem.write")]));
        let on = |arch| selection.includes(gpu(0), arch, &metric("mem.write", COUNTER, false));
        assert_eq!([Some("gfx90a"), Some("gfx942"), None].map(on), [true, false, false]);
    }

    #[test]
    fn an_edit_for_all_agents_overrides_earlier_edits_for_one() {
        let waves = metric("SQ_WAVES", COUNTER, false);
        let mut selection = Selection::default();
        let on = |selection: &Selection| [0, 1].map(|n| selection.includes(gpu(n), None, &waves));
        selection.set(Some(gpu(1)), "SQ_WAVES", true);
        assert_eq!(on(&selection), [false, true]);
        selection.set(None, "SQ_WAVES", true);
        selection.set(Some(gpu(1)), "SQ_WAVES", false);
        assert_eq!(on(&selection), [true, false]);
        selection.set(None, "SQ_WAVES", false);
        assert_eq!(on(&selection), [false, false]);
    }

    #[test]
    fn a_companion_follows_its_counter_until_it_is_turned_off() {
        let bytes = Metric { companion_of: Some("BEATS".into()), ..metric("tx", COUNTER, false) };
        let mut selection = Selection::default();
        selection.set(None, "BEATS", true);
        assert!(selection.includes(gpu(0), None, &bytes));
        selection.set(None, "tx", false);
        assert!(!selection.includes(gpu(0), None, &bytes));
    }
}
