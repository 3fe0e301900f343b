//! Makes a frame from a scrape of NVIDIA's or AMD's exporter, by `assets/exporters.tsv`.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::num::NonZeroU8;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use strum::EnumString;

use super::Series;
use super::scrapes::{Sample, Scrape};
use super::target::Exporter;
use crate::model::{
    Agent, AgentFrame, AgentId, Allocation, Frame, GapKind, Identity, JobId, JobKind, Metric,
    PodName, Reading, State, Unit, Vendor, portable,
};

/// Words in the names of the GPUs that MIG splits into at most four. The others have seven slices.
const FOUR_SLICE_MODELS: [&str; 2] = ["A30", "RTX"];

/// A mean over dies or a rounded ratio may lie a little over 100.
const MAX_PERCENT: f64 = 105.0;

/// One of their metrics, and what it gives of one of ours.
struct Row {
    exporter: Exporter,
    name: &'static str,
    metric: Arc<Metric>,
    field: Field,
    /// How many of our units make one of theirs.
    scale: f64,
    partitions: Partitions,
    label: Option<(&'static str, &'static str)>,
}

#[derive(Clone, Copy, PartialEq, EnumString)]
#[strum(serialize_all = "snake_case")]
enum Field {
    Value,
    Limit,
    Free,
}

/// Which partitions of a GPU have a metric.
#[derive(Clone, Copy, EnumString)]
#[strum(serialize_all = "snake_case")]
enum Partitions {
    Each,
    Any,
    First,
}

static ROWS: LazyLock<Vec<Row>> = LazyLock::new(|| {
    let table = include_str!("../../../assets/exporters.tsv");
    let rows = table.lines().filter(|line| !line.starts_with('#'));
    rows.map(|row| Row::parse(row).expect("exporters.tsv is valid")).collect()
});

/// A pattern for the names of all that is read of `exporter`.
pub fn names_pattern(exporter: Exporter) -> String {
    let names =
        Vec::from_iter(BTreeSet::from_iter(rows_of(exporter).map(|row| row.name))).join("|");
    if exporter == Exporter::Amd { format!(".*({names})") } else { names }
}

fn rows_of(exporter: Exporter) -> impl Iterator<Item = &'static Row> + Clone {
    ROWS.iter().filter(move |row| row.exporter == exporter)
}

/// The frame has no host name yet.
pub fn frame(exporter: Exporter, scrape: Scrape, window: Duration) -> Frame {
    let mut by_gpu = BTreeMap::<u32, Vec<Sample>>::new();
    let all = scrape.samples.iter().map(|&(series, _)| series);
    let firsts = Vec::from_iter(all.filter(|it| exporter.is_marker(it) && partition_of(it) == 0));
    for &(series, value) in scrape.samples {
        if let Some(index) = series.parsed("gpu").or_else(|| amd_gpu_of(series, &firsts)) {
            by_gpu.entry(index).or_default().push((series, value));
        }
    }
    let mut agents = Vec::new();
    for (&index, samples) in &by_gpu {
        let mut partitions = BTreeSet::from_iter(samples.iter().map(|(it, _)| partition_of(it)));
        partitions.retain(|_| samples.iter().any(|(it, _)| partition_of(it) > 0));
        let gpu = Gpu { exporter, index, samples, is_partitioned: !partitions.is_empty() };
        agents.extend(gpu.agent(None));
        agents.extend(partitions.into_iter().filter_map(|partition| gpu.agent(Some(partition))));
    }
    Frame::new(scrape.time, window, "".into(), agents)
}

/// They leave out a GPU that has fallen off the bus, which must not pass unnoticed.
pub fn add_missing_gpus(frame: &mut Frame, earlier: &Frame) {
    let missing = earlier.gpus().filter(|gpu| frame.agent(gpu.id()).is_none());
    let gone =
        missing.map(|gpu| AgentFrame { state: State::Gone, ..AgentFrame::new(gpu.agent.clone()) });
    let gone = Vec::from_iter(gone);
    frame.agents.extend(gone);
    frame.agents.sort_by_key(AgentFrame::id);
}

/// A partition may have a `gpu_id` of its own, and then shares only its GPU's serial number.
/// `firsts` has a series of each GPU's first partition.
fn amd_gpu_of(series: &Series, firsts: &[&Series]) -> Option<u32> {
    let own = series.parsed("gpu_id")?;
    if partition_of(series) == 0 {
        return Some(own);
    }
    let alike =
        firsts.iter().filter(|it| it.label("serial_number") == series.label("serial_number"));
    alike.filter_map(|it| it.parsed("gpu_id")).filter(|&id: &u32| id <= own).max().or(Some(own))
}

/// A MIG instance, or one of AMD's compute partitions. It is 0 on a GPU that has none.
fn partition_of(series: &Series) -> u8 {
    series.parsed("GPU_I_ID").or_else(|| series.parsed("gpu_partition_id")).unwrap_or(0)
}

/// The size of a MIG instance, as in the profile `3g.40gb`.
fn slices_of(series: &Series) -> Option<f64> {
    let (slices, _) = series.label("GPU_I_PROFILE")?.split_once('g')?;
    slices.parse::<NonZeroU8>().ok().map(|slices| slices.get().into())
}

/// Prometheus puts `exported_` before a label that the target has too.
fn allocation(series: &Series) -> Option<Allocation> {
    let first = |labels: &[&str]| labels.iter().find_map(|label| series.text(label));
    let of = |kind, name: String| JobId { kind, name: name.into() };
    let slurm = first(&["hpc_job", "job_id"]).map(|name| of(JobKind::Slurm, name));
    let pod = || {
        let name = first(&["exported_pod", "pod_name", "pod"])?;
        let namespace = first(&["exported_namespace", "pod_namespace", "namespace"]);
        Some(of(JobKind::Pod, pod_title(namespace, name)))
    };
    Some(Allocation { job: slurm.or_else(pod)?, user: first(&["job_user"]) })
}

fn pod_title(namespace: Option<String>, name: String) -> String {
    match namespace {
        Some(namespace) => PodName { namespace, name }.to_string(),
        None => name,
    }
}

/// The pods that the exporters themselves run in. Prometheus may label a GPU that no pod has with
/// its exporter's.
#[derive(Default)]
pub struct ExporterPods(HashSet<String>);

impl ExporterPods {
    pub fn query() -> String {
        let markers = [Exporter::Dcgm, Exporter::Amd].map(Exporter::marker_pattern).join("|");
        let targets = format!("group by (job, instance) ({{__name__=~\"{markers}\"}})");
        format!("group by (namespace, pod) (up{{pod!=\"\"}} and on (job, instance) {targets})")
    }

    pub fn learn(&mut self, answer: &[Series]) {
        let title = |it: &Series| Some(pod_title(it.text("namespace"), it.text("pod")?));
        self.0 = answer.iter().filter_map(title).collect();
    }

    pub fn remove_from(&self, frame: &mut Frame) {
        for agent in &mut frame.agents {
            agent.allocations.retain(|it| !self.0.contains(&*it.job.name));
        }
    }
}

struct Gpu<'a> {
    exporter: Exporter,
    index: u32,
    samples: &'a [Sample<'a>],
    is_partitioned: bool,
}

impl Gpu<'_> {
    fn agent(&self, partition: Option<u8>) -> Option<AgentFrame> {
        let own = |(series, _): &&Sample| partition.is_none_or(|it| it == partition_of(series));
        let (series, _) = self.samples.iter().filter(own).min_by_key(|(it, _)| partition_of(it))?;
        let id = AgentId::Gpu { index: self.index, partition };
        let gpu_share = partition.and_then(|_| Some(slices_of(series)? / self.slices(series)));
        let identity = Identity { gpu_share, ..identity(self.exporter, series, partition) };
        let mut agent = AgentFrame::new(Arc::new(Agent { id, identity }));
        let gap = format!("{} lists no processes", self.exporter.name());
        agent.processes.gap = Some(GapKind::Unsupported.because(gap));
        if partition.is_some() || !self.is_partitioned {
            let each = self.samples.iter().filter(own).filter_map(|(series, _)| allocation(series));
            agent.allocations = BTreeSet::from_iter(each).into_iter().collect();
        }
        for row in rows_of(self.exporter) {
            if row.field == Field::Value && agent.reading(&row.metric.name).is_none() {
                agent.readings.extend(self.reading(row, partition));
            }
        }
        let capacity = agent.reading(portable::VRAM_USED).and_then(|used| used.limit);
        let total = |bytes| Reading::new(&portable::metric(portable::VRAM_TOTAL).into(), Ok(bytes));
        agent.readings.extend(capacity.map(total));
        Some(agent)
    }

    /// All that the GPU has. The page says only how many its MIG instances take.
    fn slices(&self, series: &Series) -> f64 {
        let model = series.label("modelName").unwrap_or_default();
        let has_four = model.split([' ', '-']).any(|word| FOUR_SLICE_MODELS.contains(&word));
        let each =
            self.samples.iter().filter_map(|(it, _)| Some((partition_of(it), slices_of(it)?)));
        let taken: f64 = BTreeMap::from_iter(each).values().sum();
        taken.max(if has_four { 4.0 } else { 7.0 })
    }

    fn reading(&self, row: &Row, partition: Option<u8>) -> Option<Reading> {
        let value = self.mean(row, partition)?;
        let mut bounds = rows_of(self.exporter).filter(|it| it.metric.name == row.metric.name);
        let limit = bounds.find_map(|bound| match bound.field {
            Field::Value => None,
            Field::Limit => self.mean(bound, partition),
            Field::Free => Some(value + self.mean(bound, partition)?),
        });
        let reading = Reading::new(&row.metric, Ok(value));
        Some(Reading { limit: limit.filter(|&it| it > 0.0).or(reading.limit), ..reading })
    }

    /// There may be a series for each die, or a copy for each pod or job on the GPU.
    fn mean(&self, row: &Row, partition: Option<u8>) -> Option<f64> {
        let is_own = |series: &Series| match (row.partitions, partition) {
            (Partitions::Each, Some(partition)) => partition_of(series) == partition,
            (Partitions::Each, None) => !self.is_partitioned,
            (Partitions::Any, None) => true,
            (Partitions::First, None) => partition_of(series) == 0,
            (Partitions::Any | Partitions::First, Some(_)) => false,
        };
        let samples = self.samples.iter().filter(|(series, _)| row.has(series) && is_own(series));
        let values = samples.map(|(_, value)| value * row.scale);
        let values = Vec::from_iter(values.filter(|&value| is_plausible(value, row.metric.unit)));
        (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
    }
}

/// Both exporters give 0 for some sensors that a GPU lacks.
fn is_plausible(value: f64, unit: Unit) -> bool {
    match unit {
        Unit::Percent => (0.0..=MAX_PERCENT).contains(&value),
        Unit::Celsius | Unit::Watts => value > 0.0,
        _ => value >= 0.0,
    }
}

fn identity(exporter: Exporter, series: &Series, partition: Option<u8>) -> Identity {
    let first = |labels: &[&str]| labels.iter().find_map(|label| series.text(label));
    let model = first(&["modelName", "card_series", "card_model"]);
    Identity {
        name: model.unwrap_or_else(|| "GPU".into()),
        vendor: Some(if exporter == Exporter::Amd { Vendor::Amd } else { Vendor::Nvidia }),
        pci: series.parsed("pci_bus_id"),
        uuid: first(&["UUID", "gpu_uuid"]),
        partition,
        ..Identity::default()
    }
}

impl Row {
    fn parse(row: &'static str) -> Option<Self> {
        let mut cells = row.split('\t');
        Some(Self {
            exporter: cells.next()?.parse().ok()?,
            name: cells.next()?,
            metric: portable::find(cells.next()?)?.clone().into(),
            field: cells.next()?.parse().ok()?,
            scale: cells.next()?.parse().ok()?,
            partitions: cells.next()?.parse().ok()?,
            label: cells.next().and_then(|label| label.split_once('=')),
        })
    }

    fn has(&self, series: &Series) -> bool {
        // Older versions of AMD's exporter give `GPU_CLOCK_TYPE_SYSTEM` for `system`.
        let has_label = |(name, value)| {
            series.label(name).is_some_and(|own| own.to_ascii_lowercase().ends_with(value))
        };
        series.name().ends_with(self.name) && self.label.is_none_or(has_label)
    }
}
