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
        let (arch, text) = match text.split_once(':') {
            Some((arch, name)) => (Some(WildMatch::new_case_insensitive(arch.trim())), name.trim()),
            None => (None, text.trim()),
        };
        let glob = text.contains(['*', '?']).then(|| WildMatch::new_case_insensitive(text));
        Self { text: text.into(), arch, glob }
    }

    /// The text that [`Self::new`] makes it from again.
    pub fn source(&self) -> String {
        match &self.arch {
            Some(arch) => format!("{}:{}", arch.pattern(), self.text),
            None => self.text.clone(),
        }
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

/// Which metrics to collect. It goes by name, so it also covers agents that appear later.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Selection {
    pub all_sensors: bool,
    /// From `--pmc` and presets.
    pub named: Vec<Pattern>,
    pub drops_default_counters: bool,
    /// Choices made one by one, as in the picker. Later ones win.
    pub edits: Vec<Edit>,
    pub dependencies: Vec<Dependency>,
    /// Sensors that an alert or a pinned chart needs. They cannot be turned off.
    pub alert_inputs: Vec<String>,
    /// While the driver's event stream is open, no GPU can be repartitioned.
    pub wants_driver_events: bool,
    /// The Python stacks of the processes on the GPUs.
    pub wants_stacks: bool,
    /// The catalogues are being listed, so sources should load them in full.
    pub is_listing: bool,
}

/// The inputs of a user-defined metric. Selecting the metric selects them.
#[derive(Debug, Clone, PartialEq)]
pub struct Dependency {
    pub metric: String,
    pub inputs: Vec<String>,
    /// The inputs must count over the same time.
    pub is_coupled: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Edit {
    /// `None` stands for every agent.
    pub agent: Option<AgentId>,
    pub name: String,
    pub wanted: bool,
}

impl Selection {
    /// `named` replaces the default counters, if it is given.
    pub fn new(all_sensors: bool, named: Option<Vec<Pattern>>) -> Self {
        Self { all_sensors, ..Self::default() }.replaced_by(named)
    }

    /// The same sensors, with `named` in place of all counters and of every edit.
    pub fn replaced_by(&self, named: Option<Vec<Pattern>>) -> Self {
        Self {
            drops_default_counters: named.is_some(),
            named: named.unwrap_or_default(),
            edits: Vec::new(),
            ..self.clone()
        }
    }

    /// Without counters, driver events or stacks, so that it holds nothing on any GPU.
    pub fn released(&self) -> Self {
        Self {
            wants_driver_events: false,
            wants_stacks: false,
            ..self.replaced_by(Some(Vec::new()))
        }
    }

    /// The same, and `more` as well.
    pub fn extended_by(&self, more: Vec<Pattern>) -> Self {
        let mut extended = self.clone();
        extended.edits.retain(|edit| edit.wanted || !more.iter().any(|p| p.matches(&edit.name)));
        extended.named.extend(more);
        extended
    }

    /// Whether it may name metrics that only a vendor's library can list.
    pub fn needs_full_catalogue(&self) -> bool {
        self.is_listing || !self.named.is_empty() || self.edits.iter().any(|edit| edit.wanted)
    }

    pub fn set(&mut self, agent: Option<AgentId>, name: &str, wanted: bool) {
        self.edits.retain(|edit| edit.name != name || (agent.is_some() && edit.agent != agent));
        self.edits.push(Edit { agent, name: name.into(), wanted });
    }

    pub fn includes(&self, agent: AgentId, arch: Option<&str>, metric: &Metric) -> bool {
        let by_default = if metric.is_sensor() {
            metric.default || self.all_sensors
        } else {
            metric.default && !self.drops_default_counters
        };
        let is_chosen = self.edited(agent, &metric.name).unwrap_or_else(|| {
            by_default
                || self.is_named(arch, &metric.name)
                || metric.companion_of.iter().any(|counter| self.asks_for(agent, arch, counter))
        });
        is_chosen
            || (metric.is_sensor() && self.alert_inputs.contains(&metric.name))
            || self.active_dependencies(agent, arch).any(|d| d.inputs.contains(&metric.name))
    }

    /// The dependencies of the user-defined metrics that are selected.
    pub fn active_dependencies(
        &self,
        agent: AgentId,
        arch: Option<&str>,
    ) -> impl Iterator<Item = &Dependency> {
        self.dependencies.iter().filter(move |d| self.asks_for(agent, arch, &d.metric))
    }

    fn asks_for(&self, agent: AgentId, arch: Option<&str>, name: &str) -> bool {
        self.edited(agent, name).unwrap_or_else(|| self.is_named(arch, name))
    }

    fn is_named(&self, arch: Option<&str>, name: &str) -> bool {
        self.named.iter().any(|pattern| pattern.matches(name) && pattern.applies_to(arch))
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

    const COUNTER: Origin = Origin::Counter(Vec::new());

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
