//! The names, units and labels of AMD's device-metrics-exporter, for what both can measure.

use std::sync::LazyLock;

use strum::EnumString;

use super::job_ids;
use super::page::{Labels, Page, Type};
use crate::model::portable::ECC_UNCORRECTED;
use crate::model::{
    AgentFrame, AgentId, Dimension, Frame, Identity, Position, State, Totals, Vendor,
};

/// One of AMD's metrics, and how to make it from one of ours.
struct Alias {
    name: &'static str,
    metric: &'static str,
    field: Field,
    /// How many of our units make one of AMD's.
    scale: f64,
    /// A name and a value, both empty if there is no label.
    label: (&'static str, &'static str),
}

type Values = Vec<(Position, f64)>;

/// What an alias takes from our reading.
#[derive(EnumString)]
#[strum(serialize_all = "snake_case")]
enum Field {
    Value,
    Limit,
    Free,
    Total,
    Instances,
    InstanceTotals,
}

static ALIASES: LazyLock<Vec<Alias>> = LazyLock::new(|| {
    let table = include_str!("../../../assets/amd/exporter_names.tsv");
    let rows = table.lines().filter(|line| !line.starts_with('#'));
    rows.map(|row| Alias::parse(row).expect("exporter_names.tsv is valid")).collect()
});

pub fn add(page: &mut Page, prefix: &str, frame: &Frame, totals: Option<&dyn Totals>) {
    let mut add = |name: &str, help: &str, labels: &Labels, value| {
        page.add(&format!("{prefix}{name}"), Type::Untyped, help, labels, value);
    };
    let host =
        Labels::default().with("hostname", &frame.host).with_flag("simulated", frame.simulated);
    let is_amd = |agent: &&AgentFrame| agent.agent.identity.vendor == Some(Vendor::Amd);
    let gpu_count = frame.gpus().filter(is_amd).count() as f64;
    add("gpu_nodes_total", "GPUs in the machine.", &host, gpu_count);
    for agent in frame.agents.iter().filter(is_amd) {
        // In AMD's exporter, partition 0 stands for the whole GPU, so our partition 0 is left out.
        let AgentId::Gpu { index, partition: partition @ (None | Some(1..)) } = agent.id() else {
            continue;
        };
        // AMD's dashboards choose a metric by the part number in `card_model`.
        let Identity { name, part_number, uuid, .. } = &agent.agent.identity;
        let labels = host
            .with("gpu_id", index)
            .with("gpu_partition_id", partition.unwrap_or(0))
            .with_some("gpu_uuid", uuid.as_ref())
            .with_some("card_series", part_number.as_ref().and(Some(name)))
            .with("card_model", part_number.as_ref().unwrap_or(name))
            .with("job_id", job_ids(frame, agent));
        if let Some(is_healthy) = is_healthy(frame, agent) {
            let help = "1 if the GPU answers and has had no uncorrectable error.";
            add("gpu_health", help, &labels, is_healthy.into());
        }
        for alias in ALIASES.iter() {
            let help = format!("From {}.", alias.metric);
            let (name, value) = alias.label;
            let labels = labels.with(name, value);
            for (at, value) in alias.values(agent, totals).unwrap_or_default() {
                let labels = labels
                    .with_some("link_index", at.index(Dimension::Link))
                    .with_some("xcc_index", at.index(Dimension::Xcc));
                add(alias.name, &help, &labels, value / alias.scale);
            }
        }
    }
}

/// `None` if its count of errors cannot be read, or nothing of it can.
fn is_healthy(frame: &Frame, agent: &AgentFrame) -> Option<bool> {
    // Errors are counted for the whole GPU only.
    let gpu = frame.agent(agent.id().parent().unwrap_or(agent.id()))?;
    match (agent.state, gpu.reading(ECC_UNCORRECTED)) {
        (State::Gone | State::Unresponsive, _) => Some(false),
        (_, Some(errors)) => Some(errors.measured()? <= 0.0),
        (State::Active, None) if gpu.readings.iter().all(|it| it.value.is_err()) => None,
        (_, None) => Some(true),
    }
}

impl Alias {
    fn parse(row: &'static str) -> Option<Self> {
        let mut cells = row.split('\t');
        Some(Self {
            name: cells.next()?,
            metric: cells.next()?,
            field: cells.next()?.parse().ok()?,
            scale: cells.next()?.parse().ok()?,
            label: cells.next().and_then(|label| label.split_once('=')).unwrap_or_default(),
        })
    }

    fn values(&self, agent: &AgentFrame, totals: Option<&dyn Totals>) -> Option<Values> {
        let reading = agent.reading(self.metric)?;
        let value = reading.measured()?;
        let instances = reading.coarse_instances();
        let total = |at| totals?.amount(agent.id(), self.metric, at);
        let whole = |value| Some(vec![(Position::default(), value)]);
        match self.field {
            Field::Value => whole(value),
            Field::Limit => whole(reading.limit?),
            Field::Free => whole(reading.limit? - value),
            Field::Total => whole(total(Position::default())?),
            Field::Instances => Some(instances.collect()),
            Field::InstanceTotals => instances.map(|(at, _)| Some((at, total(at)?))).collect(),
        }
    }
}
