//! An agent's shape and catalogues to and from their stored forms, in which metrics are numbers.

use std::sync::Arc;

use super::encoder::MetricTable;
use super::names::{Name, Named};
use super::{Damage, wire};
use crate::model::{
    AgentFrame, Allocation, Catalogue, Dimension, Instance, JobId, Metric, NoteKind, Origin,
    Position, Process, Processes, Reading, SlotPool,
};

const HAS_COVERAGE: u8 = 1;
const HAS_LIMIT: u8 = 2;
const HAS_STDDEV: u8 = 4;
const IS_WINDOW_MEAN: u8 = 8;

pub fn have_same_shape(a: &AgentFrame, b: &AgentFrame) -> bool {
    let is_same_process = |a: &Process, b: &Process| {
        equal(&a.info, &b.info) && pairwise(&a.readings, &b.readings, is_same_reading)
    };
    equal(&a.agent, &b.agent)
        && a.state == b.state
        && a.notes == b.notes
        && a.passes == b.passes
        && a.topology == b.topology
        && a.allocations == b.allocations
        && pairwise(&a.readings, &b.readings, is_same_reading)
        && pairwise(&a.processes.list, &b.processes.list, is_same_process)
        && a.processes.gap == b.processes.gap
}

pub fn have_same_catalogues(a: &AgentFrame, b: &AgentFrame) -> bool {
    pairwise(&a.catalogues, &b.catalogues, equal)
}

fn is_same_reading(a: &Reading, b: &Reading) -> bool {
    equal(&a.metric, &b.metric)
        && a.value.as_ref().err() == b.value.as_ref().err()
        && flags(a) == flags(b)
        && pairwise(&a.instances, &b.instances, |a, b| {
            a.at == b.at && a.value.err() == b.value.err()
        })
}

fn equal<T: PartialEq>(a: &Arc<T>, b: &Arc<T>) -> bool {
    Arc::ptr_eq(a, b) || a == b
}

fn pairwise<T>(a: &[T], b: &[T], is_same: impl Fn(&T, &T) -> bool) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b))
}

fn flags(reading: &Reading) -> u8 {
    let flag = |number: Option<f64>, bit| if number.is_some() { bit } else { 0 };
    flag(reading.coverage, HAS_COVERAGE)
        | flag(reading.limit, HAS_LIMIT)
        | flag(reading.stddev, HAS_STDDEV)
        | if reading.is_window_mean { IS_WINDOW_MEAN } else { 0 }
}

impl wire::Shape {
    pub(super) fn new(agent: &AgentFrame, metrics: &mut MetricTable) -> Self {
        let mut store = |readings: &[Reading]| {
            readings.iter().map(|reading| wire::Reading::new(reading, metrics)).collect()
        };
        let processes = agent.processes.list.iter();
        Self {
            agent: (&*agent.agent).into(),
            state: Name(agent.state),
            notes: agent.notes.iter().map(|note| note.text.clone()).collect(),
            note_kinds: agent.notes.iter().map(|note| Name(note.kind)).collect(),
            passes: agent.passes,
            wiring: agent.topology.as_deref().map(Into::into),
            readings: store(&agent.readings),
            processes: processes.map(|p| ((&*p.info).into(), store(&p.readings))).collect(),
            processes_gap: agent.processes.gap.as_ref().map(Into::into),
            more_indices: extra_indices(agent),
            allocations: agent.allocations.iter().cloned().map(store_allocation).collect(),
        }
    }

    /// An agent of this shape, with zero for every number.
    pub fn into_agent(self, metrics: &[Arc<Metric>]) -> Result<AgentFrame, Damage> {
        let restore = |readings: Vec<wire::Reading>| -> Result<Vec<_>, Damage> {
            readings.into_iter().map(|reading| reading.into_reading(metrics)).collect()
        };
        let mut list = Vec::new();
        for (process, readings) in self.processes {
            list.push(Process { info: Arc::new(process.into()), readings: restore(readings)? });
        }
        let mut kinds = self.note_kinds.into_iter();
        let note = |text: Arc<str>| match kinds.next() {
            Some(Name(kind)) => kind.note(text),
            None if text.contains("driver events") => NoteKind::DriverEvents.note(text),
            None => NoteKind::Other.note(text),
        };
        let mut agent = AgentFrame {
            state: self.state.0,
            notes: self.notes.into_iter().map(note).collect(),
            passes: self.passes,
            topology: self.wiring.map(|topology| Arc::new(topology.into())),
            readings: restore(self.readings)?,
            processes: Processes { list, gap: self.processes_gap.map(Into::into) },
            allocations: self.allocations.into_iter().filter_map(restore_allocation).collect(),
            ..AgentFrame::new(Arc::new(self.agent.into()))
        };
        add_extra_indices(&mut agent, self.more_indices);
        Ok(agent)
    }
}

type StoredAllocation = (String, Arc<str>, Option<String>);

fn store_allocation(Allocation { job, user }: Allocation) -> StoredAllocation {
    (job.kind.name().into(), job.name, user)
}

fn restore_allocation((kind, name, user): StoredAllocation) -> Option<Allocation> {
    Some(Allocation { job: JobId { kind: kind.parse().ok()?, name }, user })
}

fn extra_indices(agent: &AgentFrame) -> Vec<wire::ExtraIndex> {
    let mut extras = Vec::new();
    for (instance, one) in agent.all_readings().flat_map(|r| &r.instances).enumerate() {
        for (dimension, index) in one.at.indices().filter(|(d, _)| d.stored_name().is_none()) {
            extras.push(wire::ExtraIndex { instance, dimension: dimension.name().into(), index });
        }
    }
    extras
}

/// A dimension that this version does not know is left out.
fn add_extra_indices(agent: &mut AgentFrame, extras: Vec<wire::ExtraIndex>) {
    if extras.is_empty() {
        return;
    }
    let mut instances: Vec<_> = agent.all_readings_mut().flat_map(|r| &mut r.instances).collect();
    for extra in extras {
        if let (Some(one), Ok(dimension)) =
            (instances.get_mut(extra.instance), extra.dimension.parse())
        {
            one.at = one.at.with(dimension, extra.index.into());
        }
    }
}

impl wire::Reading {
    fn new(reading: &Reading, metrics: &mut MetricTable) -> Self {
        let instance = |one: &Instance| (store_position(one.at), one.value.err().map(Name));
        Self(
            metrics.number(&reading.metric),
            reading.value.as_ref().err().map(Into::into),
            flags(reading),
            reading.instances.iter().map(instance).collect(),
        )
    }

    fn into_reading(self, metrics: &[Arc<Metric>]) -> Result<Reading, Damage> {
        let Self(number, gap, flags, instances) = self;
        let zero_if = |bit| (flags & bit != 0).then_some(0.0);
        let instance = |(at, gap): (_, Option<_>)| Instance {
            at: restore_position(at),
            value: gap.map_or(Ok(0.0), |Name(kind)| Err(kind)),
        };
        Ok(Reading {
            metric: numbered(metrics, number)?,
            value: gap.map_or(Ok(0.0), |gap| Err(gap.into())),
            coverage: zero_if(HAS_COVERAGE),
            is_window_mean: flags & IS_WINDOW_MEAN != 0,
            limit: zero_if(HAS_LIMIT),
            stddev: zero_if(HAS_STDDEV),
            instances: instances.into_iter().map(instance).collect(),
        })
    }
}

fn store_position(at: Position) -> wire::Position {
    std::array::from_fn(|place| at.index(Dimension::NAMES[place].0).map_or(0, |index| index + 1))
}

fn restore_position(ordinals: wire::Position) -> Position {
    let mut at = Position::default();
    for (&(dimension, _), ordinal) in Dimension::NAMES.iter().zip(ordinals) {
        if let Some(index) = ordinal.checked_sub(1) {
            at = at.with(dimension, index.into());
        }
    }
    at
}

impl wire::Catalogue {
    pub(super) fn new(catalogue: &Catalogue, metrics: &mut MetricTable) -> Self {
        let pool = |SlotPool { name, slots }| wire::SlotPool { name, slots };
        Self {
            metrics: catalogue.metrics.iter().map(|metric| metrics.number(metric)).collect(),
            pools: catalogue.pools.iter().cloned().map(pool).collect(),
            arch: catalogue.arch.clone(),
            caution: catalogue.cost_note.clone(),
            hidden_limits: Some(catalogue.has_hidden_limits),
            user_defined: Some(catalogue.is_user_defined),
        }
    }

    pub fn into_catalogue(self, known: &[Arc<Metric>]) -> Result<Arc<Catalogue>, Damage> {
        let metrics: Vec<_> = self
            .metrics
            .into_iter()
            .map(|number| numbered(known, number))
            .collect::<Result<_, _>>()?;
        let pool = |wire::SlotPool { name, slots }| SlotPool { name, slots };
        let pools: Vec<_> = self.pools.into_iter().map(pool).collect();
        // The planner trusts these indices and sizes.
        let is_valid = |metric: &Arc<Metric>| match &metric.origin {
            Origin::Sensor => true,
            Origin::Counter(claims) => claims
                .iter()
                .all(|claim| claim.pool < pools.len() && claim.slots <= u16::MAX.into()),
            Origin::Derived { inputs, .. } => inputs.iter().all(|&input| input < metrics.len()),
        };
        if !metrics.iter().all(is_valid) {
            return Err(Damage::new("a catalogue refers past its own end"));
        }
        let is_cupti = || pools.iter().any(|pool| pool.name == "CUPTI");
        let is_defined = || metrics.iter().all(|metric| metric.block == "Your own");
        Ok(Arc::new(Catalogue {
            has_hidden_limits: self.hidden_limits.unwrap_or_else(is_cupti),
            is_user_defined: self.user_defined.unwrap_or_else(is_defined),
            metrics,
            pools,
            arch: self.arch,
            cost_note: self.caution,
            constants: Vec::new(),
        }))
    }
}

fn numbered(metrics: &[Arc<Metric>], number: u32) -> Result<Arc<Metric>, Damage> {
    metrics.get(number as usize).cloned().ok_or_else(|| Damage::new("it names an unknown metric"))
}
