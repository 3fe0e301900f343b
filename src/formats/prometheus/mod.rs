//! A frame for Prometheus. A gap is a series that is left out.

mod amd;
pub mod names;
mod page;
pub mod rebuild;
pub mod scrapes;
mod series;

use std::collections::BTreeSet;

use strum::{EnumMessage, EnumString, IntoStaticStr, VariantArray};

use self::names::{Part, family};
use self::page::{Labels, Page, Type};
pub use self::series::Series;
use crate::model::{
    AgentFrame, Frame, Metric, Position, Process, Reading, Totals, portable, since_epoch,
};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[derive(EnumMessage, EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum MetricNames {
    /// Ours, in base units
    #[default]
    Rocount,
    /// Also those of AMD's device-metrics-exporter, in its units
    Amd,
}

/// Without `totals`, as for a single frame, there are only the counts that the driver keeps.
pub fn exposition(frame: &Frame, totals: Option<&dyn Totals>, names: MetricNames) -> String {
    let host = Labels::default()
        .with("host", &frame.host)
        .with_some("simulated", frame.simulated.then_some(true));
    let mut exposition =
        Exposition { page: Page::default(), frame, totals, described: BTreeSet::new(), host };
    exposition.machine();
    frame.agents.iter().for_each(|agent| exposition.agent(agent));
    if names == MetricNames::Amd {
        amd::add(&mut exposition.page, frame, totals);
    }
    exposition.page.finish()
}

/// The metric that `rate` adds up to, if it adds up.
fn total_of(rate: &Metric) -> Option<Metric> {
    let total = if rate.name == portable::POWER_DRAW {
        Metric {
            description: "Energy used while it has been watched.".into(),
            ..portable::metric(portable::ENERGY)
        }
    } else {
        rate.has_total().then(|| rate.as_total())?
    };
    Some(Metric { is_cumulative: true, ..total })
}

/// The Slurm jobs on an agent or on its partitions.
fn jobs(frame: &Frame, agent: &AgentFrame) -> String {
    let own = frame
        .agents
        .iter()
        .filter(|other| other.id() == agent.id() || other.id().parent() == Some(agent.id()));
    let jobs: BTreeSet<_> = own
        .flat_map(|own| &own.processes.list)
        .filter_map(|process| process.info.job.as_deref())
        .collect();
    Vec::from_iter(jobs).join(",")
}

struct Exposition<'a> {
    page: Page,
    frame: &'a Frame,
    totals: Option<&'a dyn Totals>,
    host: Labels,
    described: BTreeSet<(&'a str, bool)>,
}

impl<'a> Exposition<'a> {
    fn machine(&mut self) {
        let Self { page, frame, host, .. } = self;
        page.add(
            names::FRAME_TIME,
            Type::Gauge,
            "When these values were sampled.",
            host,
            since_epoch(frame.time).as_millis() as f64 / 1e3,
        );
        page.state(
            "rocount_build_info",
            "The version of rocount-top.",
            &host.with("version", env!("CARGO_PKG_VERSION")),
        );
        if let Some(percent) = frame.monitor_cpu {
            page.add(
                "rocount_monitor_cpu_ratio",
                Type::Gauge,
                "The share of one core that the monitor uses.",
                host,
                percent / 100.0,
            );
        }
        let Some(totals) = self.totals else { return };
        // A series must exist before its first event, or `increase` would miss that one.
        for (agent, kind, count) in totals.event_counts(frame) {
            let labels = host
                .with_some("agent", agent)
                .with("kind", kind.name())
                .with("severity", kind.severity().name());
            page.add(
                "rocount_events_total",
                Type::Counter,
                "Events of each kind.",
                &labels,
                count as f64,
            );
        }
    }

    fn agent(&mut self, agent: &'a AgentFrame) {
        let (identity, topology) = (&agent.agent.identity, agent.topology.as_deref());
        let placed = self
            .host
            .with("agent", agent.id())
            .with_some("pci", identity.pci)
            .with_some("partition", identity.partition);
        let labels = placed.with("job_id", jobs(self.frame, agent));
        let facts = (labels.with("name", &identity.name))
            .with_some("arch", identity.arch.as_ref())
            .with_some("uuid", identity.uuid.as_ref())
            .with_some("hip_index", identity.hip_index)
            .with_some("compute_units", identity.compute_units)
            .with_some("integrated", identity.integrated.then_some(true))
            .with_some("numa_node", topology.and_then(|topology| topology.numa_node))
            .with_some(
                "hive",
                topology.and_then(|topology| topology.hive).map(|id| format!("{id:016x}")),
            );
        self.page.state(names::AGENT_INFO, "What each agent is.", &facts);
        self.page.state(
            names::AGENT_STATE,
            "Whether it is active, asleep, unresponsive or gone.",
            &labels.with("state", agent.state.name()),
        );
        if let Some(verdict) = &agent.verdict {
            self.page.state(
                names::VERDICT,
                "What limits the GPU.",
                &labels.with("kind", verdict.kind.name()),
            );
        }
        if let Some(odd) = &agent.outlier {
            self.page.state(
                names::ODD_ONE_OUT,
                "The metric in which a GPU differs from its peers.",
                &labels.with("metric", &odd.metric),
            );
        }
        for peer in agent.peers() {
            let ports = Vec::from_iter(peer.ports.iter().map(u16::to_string)).join(",");
            self.page.state(
                names::PEER_INFO,
                "A GPU that is one link away.",
                &placed.with("peer", peer.pci).with("ports", ports),
            );
        }
        agent.readings.iter().for_each(|reading| self.reading(agent, reading, &placed, &labels));
        if let Some(gap) = &agent.processes.gap {
            self.page.state(
                names::PROCESS_LIST_GAP,
                "Why the list of processes may lack some.",
                &placed.with("gap", gap.kind.name()),
            );
        }
        for Process { info: task, readings } in &agent.processes.list {
            let labels = (placed.with("pid", task.pid))
                .with_some("name", task.name.as_ref())
                .with_some("uid", task.uid)
                .with_some("user", task.user.as_ref())
                .with_some("job_id", task.job.as_ref())
                .with_some("container_id", task.container.as_ref())
                .with_some("pod_uid", task.pod.as_ref());
            self.page.state(names::PROCESS_INFO, "A process that uses the agent.", &labels);
            for (reading, value) in
                readings.iter().filter_map(|reading| Some((reading, reading.measured()?)))
            {
                self.describe(&reading.metric, true);
                self.add(&reading.metric, Part::OfProcess, &labels, value);
            }
        }
    }

    /// A total outlives a job. Labelled with one, it would come back later and be counted twice.
    fn reading(
        &mut self,
        agent: &AgentFrame,
        reading: &'a Reading,
        placed: &Labels,
        with_job: &Labels,
    ) {
        let (metric, Some(whole)) = (&*reading.metric, reading.measured()) else { return };
        self.describe(metric, false);
        let (total, labels) =
            (total_of(metric), if metric.is_cumulative { placed } else { with_job });
        for (at, value) in
            [(Position::default(), whole)].into_iter().chain(reading.coarse_instances())
        {
            let part = if at == Position::default() { Part::Value } else { Part::Instances };
            let indexed = |labels: &Labels| {
                at.indices().fold(labels.clone(), |labels, (dimension, index)| {
                    labels.with(names::label(dimension), index)
                })
            };
            self.add(metric, part, &indexed(labels), value);
            let amount = self.totals.and_then(|totals| totals.amount(agent.id(), &metric.name, at));
            total
                .iter()
                .zip(amount)
                .for_each(|(total, amount)| self.add(total, part, &indexed(placed), amount));
        }
        reading.limit.into_iter().for_each(|limit| self.add(metric, Part::Limit, labels, limit));
        reading
            .coverage
            .into_iter()
            .for_each(|share| self.add(metric, Part::Coverage, labels, share));
    }

    fn add(&mut self, metric: &Metric, part: Part, labels: &Labels, value: f64) {
        let (scaled, kind) = (
            value / names::scale(metric.unit),
            if metric.is_cumulative { Type::Counter } else { Type::Gauge },
        );
        let (kind, help, value) = match part {
            Part::Limit => (Type::Gauge, &format!("The most that {} can be.", metric.name), scaled),
            Part::Coverage => (
                Type::Gauge,
                &format!("The share of the time for which {} was counted.", metric.name),
                value,
            ),
            _ => (kind, &metric.description, scaled),
        };
        self.page.add(family(metric, part), kind, help, labels, value);
    }

    fn describe(&mut self, metric: &'a Metric, is_of_process: bool) {
        if self.described.insert((&metric.name, is_of_process)) {
            let kind = match is_of_process {
                true => "process",
                false if metric.is_sensor() => "sensor",
                false => "counter",
            };
            let labels = self
                .host
                .with("metric", &metric.name)
                .with("unit", metric.unit.name())
                .with("kind", kind);
            let labels = labels.with_some("accumulates", metric.is_cumulative.then_some(true));
            self.page.state(
                names::METRIC_INFO,
                "Each metric's name and unit in rocount-top.",
                &labels,
            );
        }
    }
}
