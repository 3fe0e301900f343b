//! The names, units and labels of AMD's device-metrics-exporter, for what both can measure.

use std::sync::LazyLock;

use super::jobs;
use super::page::{Labels, Page, Type};
use crate::model::{AgentFrame, AgentId, Dimension, Frame, Position, State, Totals, Vendor};

struct Alias {
    name: &'static str,
    metric: &'static str,
    takes: &'static str,
    /// Our units in one of AMD's.
    scale: f64,
    label: Option<(&'static str, &'static str)>,
}

static ALIASES: LazyLock<Vec<Alias>> = LazyLock::new(|| {
    let rows = include_str!("../../../assets/amd/exporter_names.tsv")
        .lines()
        .filter(|line| !line.starts_with('#'));
    let alias = |row: &'static str| {
        let mut cells = row.split('\t');
        let (name, metric, takes, scale) =
            (cells.next()?, cells.next()?, cells.next()?, cells.next()?.parse().ok()?);
        Some(Alias {
            name,
            metric,
            takes,
            scale,
            label: cells.next().and_then(|label| label.split_once('=')),
        })
    };
    rows.map(|row| alias(row).expect("the built-in names are valid")).collect()
});

pub fn add(page: &mut Page, frame: &Frame, totals: Option<&dyn Totals>) {
    let host = Labels::default()
        .with("hostname", &frame.host)
        .with_some("simulated", frame.simulated.then_some(true));
    let is_amd = |agent: &&AgentFrame| agent.agent.identity.vendor == Some(Vendor::Amd);
    page.add(
        "gpu_nodes_total",
        Type::Untyped,
        "GPUs in the machine.",
        &host,
        frame.gpus().filter(is_amd).count() as f64,
    );
    for agent in frame.agents.iter().filter(is_amd) {
        // As in AMD's exporter, partition 0 stands for the whole of a GPU.
        let AgentId::Gpu { index, partition: partition @ (None | Some(1..)) } = agent.id() else {
            continue;
        };
        let identity = &agent.agent.identity;
        let labels = (host.with("gpu_id", index))
            .with("gpu_partition_id", partition.unwrap_or(0))
            .with_some("gpu_uuid", identity.uuid.as_ref())
            .with("card_model", &identity.name)
            .with("job_id", jobs(frame, agent));
        let is_healthy = matches!(agent.state, State::Active | State::Asleep)
            && agent.value("ecc.uncorrected") <= Some(0.0);
        page.add(
            "gpu_health",
            Type::Untyped,
            "1 if it answers and has had no uncorrectable error.",
            &labels,
            is_healthy.into(),
        );
        for alias in ALIASES.iter() {
            let labels =
                alias.label.map_or(labels.clone(), |(name, value)| labels.with(name, value));
            for (at, value) in alias.values(agent, totals).unwrap_or_default() {
                let labels = labels
                    .with_some("link_index", at.index(Dimension::Link))
                    .with_some("xcc_index", at.index(Dimension::Xcc));
                page.add(
                    alias.name,
                    Type::Untyped,
                    &format!("From {}.", alias.metric),
                    &labels,
                    value / alias.scale,
                );
            }
        }
    }
}

impl Alias {
    fn values(
        &self,
        agent: &AgentFrame,
        totals: Option<&dyn Totals>,
    ) -> Option<Vec<(Position, f64)>> {
        let reading = agent.reading(self.metric)?;
        let (value, instances) = (reading.measured()?, reading.coarse_instances());
        let total = |at| Some((at, totals?.amount(agent.id(), self.metric, at)?));
        let whole = match self.takes {
            "instances" => return Some(instances.collect()),
            "instance_totals" => return instances.map(|(at, _)| total(at)).collect(),
            "total" => total(Position::default())?.1,
            "limit" => reading.limit?,
            "free" => reading.limit? - value,
            _ => value,
        };
        Some(vec![(Position::default(), whole)])
    }
}
