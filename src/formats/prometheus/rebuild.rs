//! Makes a frame again from the series that `serve` made of one.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use strum::VariantArray;

use super::names::{Part, family};
use super::scrapes::Sample;
use super::{Series, names};
use crate::model::display::printable;
use crate::model::{
    Agent, AgentFrame, AgentId, Dimension, Frame, GapKind, Identity, Instance, Metric, Origin,
    Outlier, Peer, Position, Process, ProcessInfo, Reading, Topology, USAGES, Unit, Verdict,
    VerdictKind, portable,
};

/// What each family of series is a part of.
#[derive(Default)]
pub struct Families(HashMap<String, (Arc<Metric>, Part)>);

impl Families {
    pub const QUERY: &str = "group by (metric, unit, kind, accumulates) (rocount_metric_info)";

    /// From the answer to [`Self::QUERY`].
    pub fn learn(&mut self, described: &[Series]) {
        for series in described {
            let unit = series.label("unit").and_then(|name| name.parse::<Unit>().ok());
            let Some((name, unit)) = series.label("metric").zip(unit) else { continue };
            let (origin, parts): (_, &[_]) = match series.label("kind") {
                Some("process") => (Origin::Sensor, &[Part::OfProcess]),
                Some("sensor") => (Origin::Sensor, &[Part::Value, Part::Limit, Part::Instances]),
                _ => (
                    Origin::Counter(Vec::new()),
                    &[Part::Value, Part::Limit, Part::Instances, Part::Coverage],
                ),
            };
            let known = portable::find(name)
                .cloned()
                .filter(|known| known.unit == unit && origin == Origin::Sensor);
            let metric =
                known.unwrap_or_else(|| Metric::new(&printable(name), unit, "", "", origin));
            let metric =
                Arc::new(Metric { is_cumulative: series.label("accumulates").is_some(), ..metric });
            for &part in parts {
                // A sensor may have the name of another's limit, and then has its value too.
                let entry = self.0.entry(family(&metric, part)).or_insert((metric.clone(), part));
                if part == Part::Limit && entry.1 != part {
                    *entry = (metric.clone(), part);
                }
            }
        }
    }

    /// The families of these metrics' values and limits.
    pub fn of(&self, metrics: &[&str]) -> impl Iterator<Item = &str> {
        let is_wanted = |(metric, part): &(Arc<Metric>, Part)| {
            matches!(part, Part::Value | Part::Limit) && metrics.contains(&&*metric.name)
        };
        self.0.iter().filter(move |(_, entry)| is_wanted(entry)).map(|(name, _)| name.as_str())
    }

    /// `None` unless the samples of one host have its frame's time among them.
    pub fn frame(&self, samples: &[Sample], window: Duration) -> Option<Frame> {
        let &(stamp, seconds) =
            samples.iter().find(|(series, _)| series.name() == names::FRAME_TIME)?;
        let mut by_agent = BTreeMap::<AgentId, Vec<Sample>>::new();
        for &sample in samples {
            if let Some(id) = sample.0.label("agent").and_then(|id| id.parse().ok()) {
                by_agent.entry(id).or_default().push(sample);
            }
        }
        let mut agents: Vec<_> =
            by_agent.iter().filter_map(|(&id, samples)| self.agent(id, samples)).collect();
        for &(series, _) in samples.iter().filter(|(series, _)| series.name() == names::ODD_ONE_OUT)
        {
            mark_odd(&mut agents, series);
        }
        let time = SystemTime::UNIX_EPOCH
            + Duration::from_millis(((seconds * 1e3).round() as u64).min(u64::MAX >> 21));
        let frame =
            Frame::new(time, window, text(stamp, "host").unwrap_or_default().into(), agents);
        Some(Frame { simulated: stamp.label("simulated").is_some(), ..frame })
    }

    fn agent(&self, id: AgentId, samples: &[Sample]) -> Option<AgentFrame> {
        let named = |name| {
            samples.iter().map(|&(series, _)| series).filter(move |series| series.name() == name)
        };
        let word = |name, label| named(name).next().and_then(|series| series.label(label));
        let info = named(names::AGENT_INFO).next()?;
        let mut agent = AgentFrame::new(Arc::new(Agent { id, identity: identity(info) }));
        agent.state = word(names::AGENT_STATE, "state")?.parse().ok()?;
        if matches!(id, AgentId::Gpu { partition: None, .. }) {
            let hive = info.label("hive").and_then(|id| u64::from_str_radix(id, 16).ok());
            let peers = named(names::PEER_INFO).filter_map(peer).collect();
            agent.topology =
                Some(Arc::new(Topology { hive, numa_node: number(info, "numa_node"), peers }));
        }
        for info in named(names::PROCESS_INFO) {
            number(info, "pid").map(|pid| process(&mut agent, info, pid));
        }
        let gap = word(names::PROCESS_LIST_GAP, "gap");
        agent.processes.gap = gap.and_then(|name| name.parse::<GapKind>().ok()).map(Into::into);
        for &(series, value) in samples {
            if let Some((metric, part)) = self.0.get(series.name()) {
                add(&mut agent, series, metric, *part, value);
            }
        }
        agent.readings.iter_mut().for_each(|reading| reading.instances.sort_by_key(|one| one.at));
        let place =
            |reading: &Reading| USAGES.iter().position(|usage| usage.name == reading.metric.name);
        agent.processes.list.iter_mut().for_each(|process| process.readings.sort_by_key(place));
        let kind = word(names::VERDICT, "kind").and_then(|name| name.parse::<VerdictKind>().ok());
        // The analyzer adds the evidence.
        agent.verdict = kind.map(|kind| Verdict { kind, evidence: String::new() });
        Some(agent)
    }
}

fn text(series: &Series, label: &str) -> Option<String> {
    series.label(label).map(|text| printable(text).into())
}

fn number<T: std::str::FromStr>(series: &Series, label: &str) -> Option<T> {
    series.label(label)?.parse().ok()
}

fn identity(info: &Series) -> Identity {
    Identity {
        vendor: None,
        name: text(info, "name").unwrap_or_default(),
        arch: text(info, "arch"),
        pci: number(info, "pci"),
        uuid: text(info, "uuid"),
        hip_index: number(info, "hip_index"),
        partition: number(info, "partition"),
        compute_units: number(info, "compute_units"),
        integrated: info.label("integrated").is_some(),
    }
}

fn peer(info: &Series) -> Option<Peer> {
    let ports = info.label("ports").unwrap_or_default().split(',').flat_map(str::parse).collect();
    Some(Peer { pci: number(info, "peer")?, capacity: None, ports })
}

fn add(agent: &mut AgentFrame, series: &Series, metric: &Arc<Metric>, part: Part, value: f64) {
    let scaled = value * names::scale(metric.unit);
    // Undoes what dividing by 100 did to the last digit.
    let scaled = if metric.unit == Unit::Percent { (scaled * 1e10).round() / 1e10 } else { scaled };
    if part == Part::OfProcess {
        return number(series, "pid").into_iter().for_each(|pid| {
            process(agent, series, pid).readings.push(Reading::new(metric, Ok(scaled)))
        });
    }
    let at = agent
        .readings
        .iter()
        .position(|reading| reading.metric.name == metric.name)
        .unwrap_or_else(|| {
            agent.readings.push(Reading::new(
                metric,
                Err(GapKind::NotScheduled.because("Prometheus has no value of it")),
            ));
            agent.readings.len() - 1
        });
    let reading = &mut agent.readings[at];
    match part {
        Part::Limit => reading.limit = Some(scaled),
        Part::Coverage => reading.coverage = Some(value),
        Part::Instances => {
            let indices = Dimension::VARIANTS
                .iter()
                .copied()
                .filter_map(|d| Some((d, number(series, names::label(d))?)));
            let at = indices
                .fold(Position::default(), |at, (dimension, index)| at.with(dimension, index));
            reading.instances.push(Instance { at, value: Ok(scaled) });
        }
        _ => reading.value = Ok(scaled),
    }
}

fn process<'a>(agent: &'a mut AgentFrame, series: &Series, pid: u32) -> &'a mut Process {
    let list = &mut agent.processes.list;
    let at = list.iter().position(|process| process.info.pid == pid).unwrap_or_else(|| {
        let [name, user, job, container, pod] =
            ["name", "user", "job_id", "container_id", "pod_uid"].map(|label| text(series, label));
        let task = ProcessInfo {
            name,
            uid: number(series, "uid"),
            user,
            job,
            container,
            pod,
            ..ProcessInfo::unknown(pid)
        };
        list.push(Process { info: Arc::new(task), readings: Vec::new() });
        list.len() - 1
    });
    &mut list[at]
}

fn mark_odd(agents: &mut [AgentFrame], series: &Series) -> Option<()> {
    let (id, metric): (AgentId, _) = (number(series, "agent")?, series.label("metric")?);
    let own = agents.iter().position(|agent| agent.id() == id)?;
    let is_peer = |other: &&AgentFrame| {
        other.id() != id
            && other.id().kind() == id.kind()
            && other.agent.identity.name == agents[own].agent.identity.name
    };
    let mut others: Vec<_> =
        agents.iter().filter(is_peer).filter_map(|peer| peer.value(metric)).collect();
    others.sort_by(f64::total_cmp);
    let reading = agents[own].reading(metric)?;
    let (unit, value, typical) =
        (reading.metric.unit, reading.measured()?, *others.get(others.len() / 2)?);
    agents[own].outlier =
        Some(Outlier { metric: reading.metric.name.clone().into(), unit, value, typical });
    Some(())
}
