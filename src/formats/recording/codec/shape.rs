//! All of an agent but its numbers, which seldom changes.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Damage, Metrics};
use crate::model::{
    Agent, AgentFrame, Catalogue, Gap, GapKind, Instance, Metric, Origin, Pool, Position, Process,
    Processes, Reading, State, Task, Wiring,
};

#[derive(Serialize, Deserialize)]
pub struct Shape {
    agent: Arc<Agent>,
    state: State,
    notes: Vec<Arc<str>>,
    passes: usize,
    wiring: Option<Arc<Wiring>>,
    readings: Vec<Outline>,
    processes: Vec<(Arc<Task>, Vec<Outline>)>,
    processes_gap: Option<Gap>,
}

/// A reading: its metric's number, its gap, which extras it has, and its instances.
#[derive(Serialize, Deserialize)]
struct Outline(u32, Option<Gap>, u8, Vec<(Position, Option<GapKind>)>);

/// A catalogue, with its metrics by number.
#[derive(Serialize, Deserialize)]
pub struct Offer {
    metrics: Vec<u32>,
    pools: Vec<Pool>,
    arch: Option<String>,
    caution: Option<Cow<'static, str>>,
}

/// Bits 0 to 2 say whether it has a coverage, a limit and a spread.
fn extras(reading: &Reading) -> u8 {
    let has =
        [reading.coverage, reading.limit, reading.spread].map(|extra| u8::from(extra.is_some()));
    has[0] | has[1] << 1 | has[2] << 2
}

pub fn is_same(a: &AgentFrame, b: &AgentFrame) -> bool {
    let alike = |a: &Process, b: &Process| {
        same(&a.task, &b.task) && pairwise(&a.readings, &b.readings, is_same_reading)
    };
    same(&a.agent, &b.agent)
        && (a.state, &a.notes, a.passes, &a.wiring) == (b.state, &b.notes, b.passes, &b.wiring)
        && pairwise(&a.readings, &b.readings, is_same_reading)
        && pairwise(&a.processes.list, &b.processes.list, alike)
        && a.processes.gap == b.processes.gap
}

pub fn offers_the_same(a: &AgentFrame, b: &AgentFrame) -> bool {
    pairwise(&a.catalogues, &b.catalogues, same)
}

fn is_same_reading(a: &Reading, b: &Reading) -> bool {
    same(&a.metric, &b.metric)
        && (a.value.as_ref().err(), extras(a)) == (b.value.as_ref().err(), extras(b))
        && pairwise(&a.instances, &b.instances, |a, b| {
            (a.at, a.value.err()) == (b.at, b.value.err())
        })
}

fn same<T: PartialEq>(a: &Arc<T>, b: &Arc<T>) -> bool {
    Arc::ptr_eq(a, b) || a == b
}

fn pairwise<T>(a: &[T], b: &[T], alike: impl Fn(&T, &T) -> bool) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| alike(a, b))
}

impl Shape {
    pub(super) fn of(agent: &AgentFrame, metrics: &mut Metrics) -> Self {
        let mut outlines = |readings: &[Reading]| {
            let outline = |reading: &Reading| {
                let instances =
                    reading.instances.iter().map(|one| (one.at, one.value.err())).collect();
                Outline(
                    metrics.number(&reading.metric),
                    reading.value.clone().err(),
                    extras(reading),
                    instances,
                )
            };
            readings.iter().map(outline).collect()
        };
        Self {
            agent: agent.agent.clone(),
            state: agent.state,
            notes: agent.notes.clone(),
            passes: agent.passes,
            wiring: agent.wiring.clone(),
            readings: outlines(&agent.readings),
            processes: agent
                .processes
                .list
                .iter()
                .map(|p| (p.task.clone(), outlines(&p.readings)))
                .collect(),
            processes_gap: agent.processes.gap.clone(),
        }
    }

    /// An agent of this shape, with zero for every number.
    pub fn into_blank(self, metrics: &[Arc<Metric>]) -> Result<AgentFrame, Damage> {
        let readings = |outlines: Vec<Outline>| -> Result<Vec<_>, Damage> {
            outlines.into_iter().map(|outline| outline.into_blank(metrics)).collect()
        };
        let processes = self
            .processes
            .into_iter()
            .map(|(task, own)| Ok(Process { task, readings: readings(own)? }));
        Ok(AgentFrame {
            state: self.state,
            notes: self.notes,
            passes: self.passes,
            wiring: self.wiring,
            readings: readings(self.readings)?,
            processes: Processes {
                list: processes.collect::<Result<_, Damage>>()?,
                gap: self.processes_gap,
            },
            ..AgentFrame::new(self.agent)
        })
    }
}

impl Outline {
    fn into_blank(self, metrics: &[Arc<Metric>]) -> Result<Reading, Damage> {
        let Self(number, gap, extras, instances) = self;
        let [coverage, limit, spread] = [1, 2, 4].map(|bit| (extras & bit != 0).then_some(0.0));
        let instance = |(at, gap): (_, Option<_>)| Instance { at, value: gap.map_or(Ok(0.0), Err) };
        Ok(Reading {
            metric: numbered(metrics, number)?,
            value: gap.map_or(Ok(0.0), Err),
            coverage,
            limit,
            spread,
            instances: instances.into_iter().map(instance).collect(),
        })
    }
}

impl Offer {
    pub(super) fn of(catalogue: &Catalogue, metrics: &mut Metrics) -> Self {
        Self {
            metrics: catalogue.metrics.iter().map(|metric| metrics.number(metric)).collect(),
            pools: catalogue.pools.clone(),
            arch: catalogue.arch.clone(),
            caution: catalogue.caution.clone(),
        }
    }

    pub fn into_catalogue(self, known: &[Arc<Metric>]) -> Result<Arc<Catalogue>, Damage> {
        let Self { metrics, pools, arch, caution } = self;
        let metrics: Vec<_> =
            metrics.into_iter().map(|number| numbered(known, number)).collect::<Result<_, _>>()?;
        // The planner trusts these places and sizes.
        let is_sound = |metric: &Arc<Metric>| match &metric.origin {
            Origin::Sensor => true,
            Origin::Counter(claims) => claims
                .iter()
                .all(|claim| claim.pool < pools.len() && claim.slots <= u16::MAX.into()),
            Origin::Derived { inputs, .. } => inputs.iter().all(|&input| input < metrics.len()),
        };
        if !metrics.iter().all(is_sound) {
            return Err(Damage::new("a catalogue refers past its own end"));
        }
        Ok(Arc::new(Catalogue { metrics, pools, arch, caution, constants: Vec::new() }))
    }
}

fn numbered(metrics: &[Arc<Metric>], number: u32) -> Result<Arc<Metric>, Damage> {
    metrics.get(number as usize).cloned().ok_or_else(|| Damage::new("it names an unknown metric"))
}
