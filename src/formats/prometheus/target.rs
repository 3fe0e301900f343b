//! What Prometheus scrapes: one exporter on one host, known by its labels.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use strum::{EnumString, VariantArray};

use super::Series;
use super::names::FRAME_TIME;

/// Each exporter, and each version of dcgm-exporter, has its own label for the host.
const HOST_LABELS: [&str; 3] = ["host", "hostname", "Hostname"];
const DCGM_MARKER: &str = "DCGM_FI_DEV_FB_USED";
/// AMD's exporter may put any prefix before its names.
const AMD_MARKER: &str = "gpu_total_vram";

/// Of two that show one GPU, the earlier is believed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, EnumString, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Exporter {
    Rocount,
    Dcgm,
    Amd,
}

impl Exporter {
    pub fn name(self) -> &'static str {
        match self {
            Self::Rocount => "rocount-top serve",
            Self::Dcgm => "dcgm-exporter",
            Self::Amd => "device-metrics-exporter",
        }
    }

    /// Whether this is the series that each of its scrapes has.
    pub fn is_marker(self, series: &Series) -> bool {
        match self {
            Self::Rocount => series.name() == FRAME_TIME,
            Self::Dcgm => series.name() == DCGM_MARKER,
            Self::Amd => series.name().ends_with(AMD_MARKER),
        }
    }

    pub fn marker_pattern(self) -> String {
        match self {
            Self::Rocount => FRAME_TIME.into(),
            Self::Dcgm => DCGM_MARKER.into(),
            Self::Amd => format!(".*{AMD_MARKER}"),
        }
    }

    /// A query with one series for each target. `query` makes its value from the marker's selector.
    pub fn for_each_target(self, query: impl Fn(&str) -> String) -> String {
        let values = query(&format!("{{__name__=~\"{}\"}}", self.marker_pattern()));
        match self {
            Self::Rocount => values,
            // These also have labels of a GPU and of its pod.
            Self::Dcgm | Self::Amd => {
                format!("max by (job, instance, cluster, hostname, Hostname) ({values})")
            }
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub exporter: Exporter,
    /// All of its series have these.
    labels: BTreeMap<String, String>,
}

impl Target {
    /// `series` is from an answer to [`Exporter::for_each_target`].
    pub fn of(exporter: Exporter, series: &Series) -> Self {
        let labels = series.labels().filter(|&(name, _)| name != "__name__");
        Self { exporter, labels: labels.map(|(name, it)| (name.into(), it.into())).collect() }
    }

    pub fn label(&self, name: &str) -> &str {
        self.labels.get(name).map_or("", String::as_str)
    }

    pub fn instance(&self) -> &str {
        self.label("instance")
    }

    pub fn host(&self) -> &str {
        let mut names = HOST_LABELS.into_iter().map(|label| self.label(label));
        names.find(|name| !name.is_empty()).unwrap_or(self.instance())
    }

    /// Each is longer than the one before, for targets that the shorter does not tell apart.
    pub fn names(&self) -> [String; 3] {
        let others = self.labels.iter().filter(|(name, _)| !HOST_LABELS.contains(&name.as_str()));
        let others = Vec::from_iter(others.map(|(name, value)| format!("{name}={value}")));
        let host = self.host();
        [host.into(), format!("{host} {}", self.instance()), format!("{host} {}", others.join(","))]
    }

    /// Whether `up`, one of Prometheus's own series, is about this target.
    pub fn is_subject_of(&self, up: &Series) -> bool {
        self.labels.iter().all(|(name, value)| up.label(name).is_none_or(|it| it == value))
    }

    fn has(&self, series: &Series) -> bool {
        self.labels.iter().all(|(name, value)| series.label(name) == Some(value))
    }
}

/// Selects the series of `targets` whose names match the pattern `names`, and perhaps some others.
pub fn selector(names: &str, targets: &[&Target]) -> String {
    // JSON's string escapes are PromQL's too.
    let matcher = |label, pattern: &str| format!("{label}=~{}", serde_json::Value::from(pattern));
    let mut matchers = vec![matcher("__name__", names)];
    for label in ["job", "instance"].into_iter().chain(HOST_LABELS) {
        let values = BTreeSet::from_iter(targets.iter().map(|target| target.label(label)));
        if !values.contains("") {
            matchers
                .push(matcher(label, &Vec::from_iter(values.into_iter().map(literal)).join("|")));
        }
    }
    format!("{{{}}}", matchers.join(","))
}

/// Escapes no more than it must, since Prometheus then looks a list of names up in its index.
fn literal(text: &str) -> String {
    let escaped = |c| r"\.+*?()|[]{}^$".contains(c).then_some('\\').into_iter().chain([c]);
    text.chars().flat_map(escaped).collect()
}

/// The series of each of `targets`, in their order. Where several fit, the one with most labels has it.
pub fn series_of_each<'s>(targets: &[&Target], series: &'s [Series]) -> Vec<Vec<&'s Series>> {
    let mut by_instance = HashMap::<_, Vec<_>>::new();
    for (index, target) in targets.iter().enumerate() {
        by_instance.entry(target.instance()).or_default().push(index);
    }
    let mut each = vec![Vec::new(); targets.len()];
    for series in series {
        let candidates = by_instance.get(series.label("instance").unwrap_or_default());
        let owners = candidates.into_iter().flatten().filter(|&&index| targets[index].has(series));
        if let Some(&index) = owners.max_by_key(|&&index| targets[index].labels.len()) {
            each[index].push(series);
        }
    }
    each
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn targets_that_share_an_instance_keep_their_own_series() {
        let of = |host, cluster| json!({"metric": {"instance": "a:1", "host": host, "cluster": cluster}});
        let answer = json!([of("n.1", "x"), of("n.1", "y"), of("n2", "x")]);
        let series: Vec<Series> = serde_json::from_value(answer).unwrap();
        let targets = Vec::from_iter(series.iter().map(|it| Target::of(Exporter::Rocount, it)));
        let targets = Vec::from_iter(&targets);
        assert!(series_of_each(&targets, &series).iter().all(|own| own.len() == 1));
        assert_eq!(
            selector("up", &targets),
            r#"{__name__=~"up",instance=~"a:1",host=~"n\\.1|n2"}"#
        );
    }
}
