//! A frame in Prometheus's text format. A metric that has a gap is left out.

mod amd;
pub mod names;
pub mod other_exporters;
mod page;
pub mod rebuild;
pub mod scrapes;
mod series;
pub mod target;

use std::collections::BTreeSet;
use std::iter;

use strum::{EnumMessage, EnumString, IntoStaticStr, VariantArray};

use self::names::{MetricKind, Part, family};
use self::page::{Labels, Page, Type};
pub use self::series::Series;
use crate::model::{
    AgentFrame, AgentId, EventClass, Frame, Identity, Metric, Position, Process, Reading, Totals,
    portable, since_epoch,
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
    /// The same with the prefix amd_, as in the config that AMD ships
    AmdPrefixed,
}

/// Without `totals`, as for a single frame, the only counters are those that the driver keeps.
pub fn exposition(frame: &Frame, totals: Option<&dyn Totals>, names: MetricNames) -> String {
    let host = Labels::default().with("host", &frame.host).with_flag("simulated", frame.simulated);
    let mut exposition =
        Exposition { page: Page::default(), frame, totals, host, described: BTreeSet::new() };
    exposition.add_host();
    for agent in &frame.agents {
        exposition.add_agent(agent);
    }
    match names {
        MetricNames::Rocount => {}
        MetricNames::Amd => amd::add(&mut exposition.page, "", frame, totals),
        MetricNames::AmdPrefixed => amd::add(&mut exposition.page, "amd_", frame, totals),
    }
    exposition.page.finish()
}

/// The metric that is the integral of `rate` over time, if that has a meaning.
fn total_of(rate: &Metric) -> Option<Metric> {
    if rate.name == portable::POWER_DRAW {
        let description = "Energy used since monitoring began.".into();
        let energy = portable::metric(portable::ENERGY);
        return Some(Metric { description, is_cumulative: true, ..energy });
    }
    rate.has_total().then(|| Metric { is_cumulative: true, ..rate.as_total() })
}

/// The Slurm jobs on an agent or on its partitions, separated by commas.
fn job_ids(frame: &Frame, agent: &AgentFrame) -> String {
    let partitions = frame.agents.iter().filter(|other| other.id().parent() == Some(agent.id()));
    let processes = iter::once(agent).chain(partitions).flat_map(|agent| &agent.processes.list);
    let jobs: BTreeSet<_> = processes.filter_map(|process| process.info.job.as_deref()).collect();
    Vec::from_iter(jobs).join(",")
}

struct Exposition<'a> {
    page: Page,
    frame: &'a Frame,
    totals: Option<&'a dyn Totals>,
    host: Labels,
    /// The metrics that have their `rocount_metric_info` already.
    described: BTreeSet<(&'a str, MetricKind)>,
}

impl<'a> Exposition<'a> {
    fn add_host(&mut self) {
        let Self { page, frame, host, .. } = self;
        let time = since_epoch(frame.time).as_millis() as f64 / 1e3;
        page.add(names::FRAME_TIME, Type::Gauge, "When these values were sampled.", host, time);
        let version = host.with("version", env!("CARGO_PKG_VERSION"));
        page.add_info("rocount_build_info", "The version of rocount-top.", &version);
        if let Some(percent) = frame.monitor_cpu {
            let help = "The share of one core that the monitor uses.";
            page.add("rocount_monitor_cpu_ratio", Type::Gauge, help, host, percent / 100.0);
        }
        let Some(totals) = self.totals else { return };
        // This includes counts of 0: `increase` misses an event that creates its series.
        for (EventClass { agent, kind, severity }, count) in totals.event_counts(frame) {
            let labels = host
                .with_some("agent", agent)
                .with("kind", kind.name())
                .with("severity", severity.name());
            let help = "Events of each kind.";
            page.add("rocount_events_total", Type::Counter, help, &labels, count as f64);
        }
    }

    fn add_agent(&mut self, agent: &'a AgentFrame) {
        let Identity { pci, partition, .. } = agent.agent.identity;
        let labels = self.host.with("agent", agent.id());
        let labels = labels.with_some("pci", pci).with_some("partition", partition);
        let with_job = labels.with("job_id", job_ids(self.frame, agent));
        self.add_status(agent, &with_job);
        for peer in agent.peers() {
            let ports = Vec::from_iter(peer.ports.iter().map(u16::to_string)).join(",");
            let labels = labels.with("peer", peer.pci).with("ports", ports);
            self.page.add_info(names::PEER_INFO, "A GPU that is one link away.", &labels);
        }
        for reading in &agent.readings {
            self.add_reading(agent.id(), reading, &labels, &with_job);
        }
        if let Some(gap) = &agent.processes.gap {
            let help = "Why the list of processes may be incomplete.";
            self.page.add_info(names::PROCESS_LIST_GAP, help, &labels.with("gap", gap.kind.name()));
        }
        for process in &agent.processes.list {
            self.add_process(process, &labels);
        }
    }

    /// Adds the agent's identity, state, verdict and findings.
    fn add_status(&mut self, agent: &AgentFrame, labels: &Labels) {
        let identity = &agent.agent.identity;
        let topology = agent.topology.as_deref();
        let hive = topology.and_then(|topology| topology.hive);
        let info = labels
            .with("name", &identity.name)
            .with_some("arch", identity.arch.as_ref())
            .with_some("uuid", identity.uuid.as_ref())
            .with_some("hip_index", identity.hip_index)
            .with_some("compute_units", identity.compute_units)
            .with_some("gpu_share", identity.gpu_share)
            .with_flag("integrated", identity.integrated)
            .with_some("numa_node", topology.and_then(|topology| topology.numa_node))
            .with_some("hive", hive.map(|id| format!("{id:016x}")));
        self.page.add_info(names::AGENT_INFO, "The model and identifiers of an agent.", &info);
        let help = "Whether the agent is active, asleep, unresponsive or gone.";
        self.page.add_info(names::AGENT_STATE, help, &labels.with("state", agent.state.name()));
        if let Some(verdict) = &agent.verdict {
            let labels = labels.with("kind", verdict.kind.name());
            self.page.add_info(names::VERDICT, "What limits the GPU.", &labels);
        }
        for finding in agent.findings() {
            let labels = labels.with("kind", finding.kind.name()).with_some("pid", finding.pid);
            self.page.add_info(names::FINDING, "What is wrong with the job.", &labels);
            if let Some(lost) = finding.lost {
                let help = "The share of wall time that a finding costs.";
                self.page.add(names::FINDING_LOST, Type::Gauge, help, &labels, lost);
            }
        }
        if let Some(outlier) = &agent.outlier {
            let help = "The metric in which a GPU differs from its peers.";
            self.page.add_info(names::ODD_ONE_OUT, help, &labels.with("metric", &outlier.metric));
        }
    }

    fn add_process(&mut self, Process { info, readings }: &'a Process, agent: &Labels) {
        let labels = agent
            .with("pid", info.pid)
            .with_some("name", info.name.as_ref())
            .with_some("uid", info.uid)
            .with_some("user", info.user.as_ref())
            .with_some("job_id", info.job.as_ref())
            .with_some("container_id", info.container.as_ref())
            .with_some("pod_uid", info.pod.as_ref());
        self.page.add_info(names::PROCESS_INFO, "A process that uses the agent.", &labels);
        if let Some(pod) = &info.pod_name {
            let labels = labels.with("pod_namespace", &pod.namespace).with("pod_name", &pod.name);
            self.page.add_info(names::POD_INFO, "The pod of a process, by name.", &labels);
        }
        for reading in readings {
            if let Some(value) = reading.measured() {
                self.describe(&reading.metric, MetricKind::Process);
                self.add_value(&reading.metric, Part::OfProcess, &labels, value);
            }
        }
    }

    /// `job` has the agent's labels with its job id, and `plain` has them without.
    fn add_reading(&mut self, agent: AgentId, reading: &'a Reading, plain: &Labels, job: &Labels) {
        let Some(whole) = reading.measured() else { return };
        let metric = &*reading.metric;
        let kind = if metric.is_sensor() { MetricKind::Sensor } else { MetricKind::Counter };
        self.describe(metric, kind);
        // Totals get no job label. They outlive jobs, and a series that ends and then comes back
        // is counted twice.
        let labels = if metric.is_cumulative { plain } else { job };
        let total = total_of(metric);
        for (at, value) in
            iter::once((Position::default(), whole)).chain(reading.coarse_instances())
        {
            let part = if at == Position::default() { Part::Value } else { Part::Instances };
            self.add_value(metric, part, &labels.with_position(at), value);
            let amount = self.totals.and_then(|totals| totals.amount(agent, &metric.name, at));
            if let (Some(total), Some(amount)) = (&total, amount) {
                self.add_value(total, part, &plain.with_position(at), amount);
            }
        }
        let energy = total.filter(|total| total.name == portable::ENERGY);
        let coverage = self.totals.and_then(|totals| totals.coverage(agent, &metric.name));
        if let Some((energy, share)) = energy.zip(coverage).filter(|&(_, share)| share < 1.0) {
            let help = "The share of the time that the total of energy covers.";
            self.page.add(&family(&energy, Part::Coverage), Type::Gauge, help, plain, share);
        }
        if let Some(limit) = reading.limit {
            let help = format!("The most that {} can be.", metric.name);
            let limit = limit / names::scale(metric.unit);
            self.page.add(&family(metric, Part::Limit), Type::Gauge, &help, labels, limit);
        }
        if let Some(share) = reading.coverage {
            let help = format!("The share of the time for which {} was counted.", metric.name);
            self.page.add(&family(metric, Part::Coverage), Type::Gauge, &help, labels, share);
        }
    }

    fn add_value(&mut self, metric: &Metric, part: Part, labels: &Labels, value: f64) {
        let kind = if metric.is_cumulative { Type::Counter } else { Type::Gauge };
        let value = value / names::scale(metric.unit);
        self.page.add(&family(metric, part), kind, &metric.description, labels, value);
    }

    fn describe(&mut self, metric: &'a Metric, kind: MetricKind) {
        if self.described.insert((&metric.name, kind)) {
            let labels = self
                .host
                .with("metric", &metric.name)
                .with("unit", metric.unit.name())
                .with("kind", kind)
                .with_flag("accumulates", metric.is_cumulative);
            let help = "Each metric's name and unit in rocount-top.";
            self.page.add_info(names::METRIC_INFO, help, &labels);
        }
    }
}
