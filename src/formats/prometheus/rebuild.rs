//! Rebuilds a frame from the series that `serve` exported for it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use strum::VariantArray;

use super::names::{MetricKind, Part, family};
use super::scrapes::{Sample, milliseconds};
use super::{Series, names};
use crate::model::display::printable;
use crate::model::{
    Agent, AgentFrame, AgentId, AgentKind, Diagnosis, Dimension, Finding, Frame, GapKind, Identity,
    Instance, Metric, Origin, Outlier, Peer, PodName, Position, Process, ProcessInfo, Reading,
    Topology, USAGES, Unit, Verdict, portable,
};

/// For each Prometheus family, the metric and the part of its reading that the family holds.
#[derive(Default)]
pub struct Families(HashMap<String, (Arc<Metric>, Part)>);

impl Families {
    pub const QUERY: &str = "group by (metric, unit, kind, accumulates) (rocount_metric_info)";

    /// Adds the metrics in an answer to [`Self::QUERY`].
    pub fn learn(&mut self, answer: &[Series]) {
        for info in answer {
            let kind = info.parsed("kind").unwrap_or(MetricKind::Counter);
            let Some(metric) = metric(info, kind).map(Arc::new) else { continue };
            let parts: &[Part] = match kind {
                MetricKind::Process => &[Part::OfProcess],
                MetricKind::Sensor => &[Part::Value, Part::Limit, Part::Instances],
                MetricKind::Counter => &[Part::Value, Part::Limit, Part::Instances, Part::Coverage],
            };
            for &part in parts {
                // A sensor `x.limit` has the same family as the limit of `x`. The limit wins.
                let entry = self.0.entry(family(&metric, part)).or_insert((metric.clone(), part));
                if part == Part::Limit && entry.1 != Part::Limit {
                    *entry = (metric.clone(), part);
                }
            }
        }
    }

    /// The families of these metrics' values and limits.
    pub fn of(&self, metrics: &[&str]) -> impl Iterator<Item = &str> {
        let wanted = self.0.iter().filter(|(_, (metric, part))| {
            matches!(part, Part::Value | Part::Limit) && metrics.contains(&metric.name.as_str())
        });
        wanted.map(|(family, _)| family.as_str())
    }

    /// The frame in one scrape of one host. `None` if the frame's time is not among `samples`.
    pub fn frame(&self, samples: &[Sample], window: Duration) -> Option<Frame> {
        let &(stamp, seconds) =
            samples.iter().find(|(series, _)| series.name() == names::FRAME_TIME)?;
        let mut by_agent = BTreeMap::<AgentId, Vec<Sample>>::new();
        for &(series, value) in samples {
            if let Some(id) = series.parsed("agent") {
                by_agent.entry(id).or_default().push((series, value));
            }
        }
        let mut agents: Vec<_> =
            by_agent.iter().filter_map(|(&id, samples)| self.agent(id, samples)).collect();
        for index in 0..agents.len() {
            let info = named(&by_agent[&agents[index].id()], names::ODD_ONE_OUT);
            let outliers = info.filter_map(|info| outlier(&agents[index], &agents, info));
            agents[index].outlier = outliers.last();
        }
        let time = SystemTime::UNIX_EPOCH + Duration::from_millis(milliseconds(seconds));
        let frame = Frame::new(time, window, stamp.text("host").unwrap_or_default().into(), agents);
        Some(Frame { simulated: stamp.label("simulated").is_some(), ..frame })
    }

    fn agent(&self, id: AgentId, samples: &[Sample]) -> Option<AgentFrame> {
        let first = |name| named(samples, name).next();
        let info = first(names::AGENT_INFO)?;
        let mut agent = AgentFrame::new(Arc::new(Agent { id, identity: identity(info) }));
        agent.state = first(names::AGENT_STATE)?.parsed("state")?;
        // The analyzer adds the evidence.
        let verdict = first(names::VERDICT).and_then(|series| series.parsed("kind"));
        agent.verdict = verdict.map(|kind| Verdict { kind, evidence: String::new() });
        let findings: Vec<_> =
            named(samples, names::FINDING).filter_map(|it| finding(it, samples)).collect();
        agent.diagnosis = (!findings.is_empty())
            .then(|| Arc::new(Diagnosis { findings, ..Diagnosis::default() }));
        if id.kind() == AgentKind::Gpu {
            agent.topology = Some(Arc::new(Topology {
                hive: info.label("hive").and_then(|id| u64::from_str_radix(id, 16).ok()),
                numa_node: info.parsed("numa_node"),
                peers: named(samples, names::PEER_INFO).filter_map(peer).collect(),
            }));
        }
        let gap = first(names::PROCESS_LIST_GAP).and_then(|series| series.parsed::<GapKind>("gap"));
        agent.processes.gap = gap.map(Into::into);
        // The first has the labels of the second, and the pod's name too.
        for info in named(samples, names::POD_INFO).chain(named(samples, names::PROCESS_INFO)) {
            find_or_add_process(&mut agent.processes.list, info);
        }
        for &(series, value) in samples {
            if let Some((metric, part)) = self.0.get(series.name()) {
                add_sample(&mut agent, series, metric, *part, value);
            }
        }
        for reading in &mut agent.readings {
            reading.instances.sort_by_key(|instance| instance.at);
        }
        for process in &mut agent.processes.list {
            process.readings.sort_by_key(|r| USAGES.iter().position(|u| u.name == r.metric.name));
        }
        Some(agent)
    }
}

fn named<'s>(samples: &[Sample<'s>], name: &str) -> impl Iterator<Item = &'s Series> {
    samples.iter().map(|&(series, _)| series).filter(move |series| series.name() == name)
}

/// A portable sensor gets its full declaration back. Of others, only the labels are known.
fn metric(info: &Series, kind: MetricKind) -> Option<Metric> {
    let name = info.label("metric")?;
    let unit = info.parsed("unit")?;
    let bare = |origin| Metric::new(&printable(name), unit, "", "", origin);
    let metric = match portable::find(name) {
        _ if kind == MetricKind::Counter => bare(Origin::Counter(Vec::new())),
        Some(declared) if declared.unit == unit => declared.clone(),
        _ => bare(Origin::Sensor),
    };
    Some(Metric { is_cumulative: info.label("accumulates").is_some(), ..metric })
}

fn identity(info: &Series) -> Identity {
    Identity {
        vendor: None,
        part_number: None,
        name: info.text("name").unwrap_or_default(),
        arch: info.text("arch"),
        pci: info.parsed("pci"),
        uuid: info.text("uuid"),
        hip_index: info.parsed("hip_index"),
        partition: info.parsed("partition"),
        compute_units: info.parsed("compute_units"),
        gpu_share: info.parsed("gpu_share").filter(|share: &f64| share.is_finite()),
        integrated: info.label("integrated").is_some(),
    }
}

/// Sentences would make a new series with each change, so Prometheus has none.
fn finding(info: &Series, samples: &[Sample]) -> Option<Finding> {
    let is_its_loss =
        |it: &Series| it.name() == names::FINDING_LOST && it.label("kind") == info.label("kind");
    Some(Finding {
        kind: info.parsed("kind")?,
        lost: samples.iter().find(|(series, _)| is_its_loss(series)).map(|&(_, share)| share),
        pid: info.parsed("pid"),
        evidence: "its host reports this".into(),
        advice: "Run `rocount-top why` there for the evidence and the fix.".into(),
        blame: Default::default(),
    })
}

fn peer(info: &Series) -> Option<Peer> {
    let ports = info.label("ports").unwrap_or_default().split(',').flat_map(str::parse).collect();
    Some(Peer { pci: info.parsed("peer")?, capacity: None, ports })
}

fn position(series: &Series) -> Position {
    Dimension::VARIANTS.iter().fold(Position::default(), |at, &dimension| {
        series.parsed(names::label(dimension)).map_or(at, |index| at.with(dimension, index))
    })
}

fn add_sample(agent: &mut AgentFrame, series: &Series, metric: &Arc<Metric>, part: Part, raw: f64) {
    let mut value = raw * names::scale(metric.unit);
    if metric.unit == Unit::Percent {
        // Removes the rounding error of dividing by 100 and multiplying again.
        value = (value * 1e10).round() / 1e10;
    }
    let readings = &mut agent.readings;
    match part {
        Part::Value => find_or_add_reading(readings, metric).value = Ok(value),
        Part::Limit => find_or_add_reading(readings, metric).limit = Some(value),
        Part::Coverage => find_or_add_reading(readings, metric).coverage = Some(raw),
        Part::Instances => {
            let instance = Instance { at: position(series), value: Ok(value) };
            find_or_add_reading(readings, metric).instances.push(instance);
        }
        Part::OfProcess => {
            if let Some(process) = find_or_add_process(&mut agent.processes.list, series) {
                process.readings.push(Reading::new(metric, Ok(value)));
            }
        }
    }
}

fn find_or_add_reading<'a>(list: &'a mut Vec<Reading>, metric: &Arc<Metric>) -> &'a mut Reading {
    if let Some(index) = list.iter().position(|reading| reading.metric.name == metric.name) {
        return &mut list[index];
    }
    let gap = GapKind::NotScheduled.because("Prometheus has no value for it");
    list.push_mut(Reading::new(metric, Err(gap)))
}

/// `None` if the series has no valid pid.
fn find_or_add_process<'a>(list: &'a mut Vec<Process>, series: &Series) -> Option<&'a mut Process> {
    let pid = series.parsed("pid")?;
    if let Some(index) = list.iter().position(|process| process.info.pid == pid) {
        return Some(&mut list[index]);
    }
    let pod_name = series.text("pod_namespace").zip(series.text("pod_name"));
    let info = ProcessInfo {
        name: series.text("name"),
        uid: series.parsed("uid"),
        user: series.text("user"),
        job: series.text("job_id"),
        container: series.text("container_id"),
        pod: series.text("pod_uid"),
        pod_name: pod_name.map(|(namespace, name)| PodName { namespace, name }),
        ..ProcessInfo::unknown(pid)
    };
    Some(list.push_mut(Process { info: Arc::new(info), readings: Vec::new() }))
}

/// The series names only the metric, so the median of the same model's agents is found again.
fn outlier(agent: &AgentFrame, agents: &[AgentFrame], info: &Series) -> Option<Outlier> {
    let reading = agent.reading(info.label("metric")?)?;
    let Metric { name, unit, .. } = &*reading.metric;
    let peers = agents.iter().filter(|other| {
        other.id() != agent.id()
            && other.id().kind() == agent.id().kind()
            && other.agent.identity.name == agent.agent.identity.name
    });
    let mut values: Vec<_> = peers.filter_map(|peer| peer.value(name)).collect();
    values.sort_by(f64::total_cmp);
    let typical = *values.get(values.len() / 2)?;
    Some(Outlier { metric: name.clone().into(), unit: *unit, value: reading.measured()?, typical })
}
