//! Applies the formulas of one kind of GPU to the counts of a dispatch.

use std::collections::BTreeSet;
use std::sync::Arc;

use smallvec::SmallVec;

use super::counters::{CounterIndex, Counters};
use super::dispatch::{Count, Dispatch};
use super::gpu::ProfiledGpu;
use super::saturation::{Saturation, has_32_bits, saturation};
use crate::devices::amd::rocprofiler::{Chip, counter_set, has_built_in_formula};
use crate::model::formula::{BoundDefines, Defines, Formula, Values};
use crate::model::{
    AgentId, Catalogue, Dimension, Gap, GapKind, Metric, MetricIndex, Position, Reading, Selection,
};
use crate::sampler::counters::{CounterSet, refuse_impossible};
use crate::sampler::worker::Definition;

/// How far the sum of a counter's channels may be from its total. They come from separate runs.
const CHANNEL_TOLERANCE: f64 = 0.05;
const NONE_IS_FULL: &str =
    "no instance of a 32-bit counter filled up, which their sum does not show";

pub struct Evaluator {
    gpu: ProfiledGpu,
    xccs: Option<u64>,
    catalogue: Arc<Catalogue>,
    /// The catalogue's metrics, and then the user-defined ones.
    entries: Vec<Entry>,
    /// The entries that can be shown, or that a user-defined metric reads.
    needed: Vec<MetricIndex>,
    defines: BoundDefines,
    /// The file's counters that have 32 bits.
    narrow: Vec<(CounterIndex, String)>,
}

/// What is the same about a metric in every dispatch.
struct Entry {
    /// As a total.
    metric: Arc<Metric>,
    formula: Option<Formula>,
    /// The file's counter of the same name.
    counter: Option<CounterIndex>,
    counts_cycles: bool,
    /// The gap where a dispatch lacks that counter.
    absence: Gap,
    shown: Shown,
}

#[derive(Clone, Copy, PartialEq)]
enum Shown {
    Always,
    /// If it has a value, or the file names it for the dispatch.
    IfPresent,
    Never,
}

impl Shown {
    /// By default: what has a value, and the gaps of the file's counters and of our own metrics.
    fn of(metric: &Metric, arch: &str, selection: &Selection) -> Self {
        let agent = AgentId::Gpu { index: 0, partition: None };
        if selection.includes(agent, Some(arch), metric) {
            Self::Always
        } else if selection.drops_default_counters {
            Self::Never
        } else if has_built_in_formula(arch, &metric.name) {
            Self::Always
        } else {
            Self::IfPresent
        }
    }
}

impl Evaluator {
    /// A counter that is in the file but not in `definitions` is taken for a raw counter.
    pub fn new(
        gpu: ProfiledGpu,
        mut definitions: Vec<Definition>,
        counters: &Counters,
        defines: &Defines,
        selection: &Selection,
    ) -> Self {
        for name in counters.names() {
            if !definitions.iter().any(|definition| definition.name == *name) {
                let name = name.clone();
                definitions.push(Definition {
                    name,
                    block: "File".into(),
                    ..Definition::default()
                });
            }
        }
        // The number of instances is unknown. Assuming many keeps a total from passing for one.
        for raw in definitions.iter_mut().filter(|definition| definition.expression.is_empty()) {
            raw.dimensions = vec![(Dimension::Instance, u16::MAX.into())];
        }
        let chip = Chip::new(&gpu.arch, |key| gpu.property(key));
        let CounterSet { catalogue, mut formulas } = counter_set(&chip, &definitions).build();
        let defines = defines.bind(std::slice::from_ref(&catalogue));
        let entry = |(index, metric): (MetricIndex, &Arc<Metric>)| Entry {
            metric: Arc::new(metric.as_total()),
            formula: formulas.remove(&index),
            counter: counters.index_of(&metric.name),
            counts_cycles: metric.name.starts_with("GRBM_"),
            absence: GapKind::Unsupported.because(format!("the file has no {}", metric.name)),
            shown: Shown::of(metric, &gpu.arch, selection),
        };
        let metrics = catalogue.metrics.iter().chain(&defines.catalogue.metrics);
        let entries: Vec<_> = metrics.enumerate().map(entry).collect();
        let needed = needed(&entries, catalogue.metrics.len(), &defines);
        let names = counters.list.iter().map(|counter| counter.name.clone()).enumerate();
        let narrow = names.filter(|(_, name)| has_32_bits(&gpu.arch, name)).collect();
        Self { xccs: gpu.property("num_xcc"), gpu, catalogue, entries, needed, defines, narrow }
    }

    pub fn catalogue(&self) -> &Arc<Catalogue> {
        &self.catalogue
    }

    /// The readings to show.
    pub fn readings(&self, dispatch: &Dispatch) -> Vec<Reading> {
        let full = self.counters_with(Saturation::Yes, dispatch);
        let untimed = Err(GapKind::Unsupported.because("the file has no timestamps"));
        let seconds = dispatch.head.seconds.as_ref().unwrap_or(&untimed);
        let counts = Counts { evaluator: self, dispatch, full: &full };
        let mut readings = counts.readings(seconds);

        // A value that would be lost if the doubtful counters were full depends on them.
        let doubtful = self.counters_with(Saturation::Possible, dispatch);
        if !doubtful.is_empty() {
            let at_worst = Counts { full: &[&full[..], &doubtful].concat(), ..counts };
            for (reading, worst) in readings.iter_mut().zip(at_worst.readings(seconds)) {
                if reading.value.is_ok() && worst.value.is_err() {
                    let assumes =
                        Arc::make_mut(&mut reading.metric).assumes.get_or_insert_default();
                    *assumes += if assumes.is_empty() { "" } else { "; " };
                    *assumes += NONE_IS_FULL;
                }
            }
        }
        let mut indices = self.needed.iter();
        readings.retain(|reading| indices.next().is_some_and(|&at| counts.shows(at, reading)));
        readings
    }

    fn counters_with(&self, wanted: Saturation, dispatch: &Dispatch) -> Vec<CounterIndex> {
        let matching = self.narrow.iter().filter(|(counter, name)| {
            let count = dispatch.count(*counter);
            count.is_some_and(|count| saturation(&self.gpu, name, count) == wanted)
        });
        matching.map(|&(counter, _)| counter).collect()
    }
}

/// AMD defines hundreds of metrics, and a file has the inputs of few. The rest are not computed.
fn needed(entries: &[Entry], built_in: usize, defines: &BoundDefines) -> Vec<MetricIndex> {
    let is_in_file = |&at: &MetricIndex| entries[at].counter.is_some();
    let has_inputs = |formula: &Formula| formula.inputs.iter().all(is_in_file);
    let can_be_shown = |at: &MetricIndex| match entries[*at].shown {
        Shown::Always => true,
        Shown::IfPresent => {
            *at >= built_in
                || is_in_file(at)
                || entries[*at].formula.as_ref().is_some_and(has_inputs)
        }
        Shown::Never => false,
    };
    let needed = (0..entries.len()).filter(can_be_shown).chain(defines.inputs());
    Vec::from_iter(BTreeSet::from_iter(needed))
}

/// The counts of one dispatch, by the index of their metric.
#[derive(Clone, Copy)]
struct Counts<'a> {
    evaluator: &'a Evaluator,
    dispatch: &'a Dispatch,
    /// The counters that are taken to have filled up.
    full: &'a [CounterIndex],
}

impl Counts<'_> {
    /// One for each of the evaluator's `needed`.
    fn readings(&self, seconds: &Result<f64, Gap>) -> Vec<Reading> {
        let Evaluator { catalogue, entries, needed, defines, .. } = self.evaluator;
        let mut readings = Vec::with_capacity(needed.len());
        for &index in needed {
            let reading = match index.checked_sub(catalogue.metrics.len()) {
                None => with_duration(seconds, |seconds| self.reading(index, seconds)),
                Some(at) => Reading {
                    metric: entries[index].metric.clone(),
                    ..with_duration(seconds, |seconds| defines.reading(at, &readings, seconds))
                },
            };
            readings.push(reading);
        }
        readings
    }

    fn shows(&self, index: MetricIndex, reading: &Reading) -> bool {
        match self.entry(index).shown {
            Shown::Always => true,
            Shown::IfPresent => reading.value.is_ok() || self.named(index).is_some(),
            Shown::Never => false,
        }
    }

    fn reading(&self, index: MetricIndex, seconds: f64) -> Reading {
        let metric = &self.entry(index).metric;
        match self.values(index, seconds) {
            Ok(values) => refuse_impossible(values.reading(metric, None)),
            Err(gap) => Reading::new(metric, Err(gap)),
        }
    }

    fn values(&self, index: MetricIndex, seconds: f64) -> Result<Values<'static>, Gap> {
        let count = self.named(index);
        if let Some(formula) = &self.entry(index).formula {
            if count.is_none_or(|count| !count.has_value()) {
                return self.evaluate(formula, seconds);
            }
            // The profiler worked out its own value from the same counters.
            formula.inputs.iter().try_for_each(|&input| self.check_not_full(input))?;
        }
        if self.counts_cycles(index) {
            self.instances(index)
        } else if count.is_some_and(|count| !count.channels.is_empty()) {
            self.instances(index).or_else(|_| self.total(index))
        } else {
            self.total(index)
        }
    }

    fn evaluate(&self, formula: &Formula, seconds: f64) -> Result<Values<'static>, Gap> {
        // In a ratio of cycle counts alone, the number of chiplets cancels out.
        let is_ratio_of_cycles =
            formula.degree == 0 && formula.inputs.iter().all(|&at| self.counts_cycles(at));
        let mut inputs = SmallVec::<[Values; 4]>::new();
        for &at in &formula.inputs {
            let by_instance = !is_ratio_of_cycles && formula.per_instance_inputs.contains(&at);
            inputs.push(if by_instance { self.instances(at)? } else { self.total(at)? });
        }
        let place = |at| formula.inputs.binary_search(&at).expect("a formula lists its inputs");
        formula.evaluate(seconds, &|at| inputs[place(at)].clone())
    }

    fn entry(&self, index: MetricIndex) -> &Entry {
        &self.evaluator.entries[index]
    }

    fn name(&self, index: MetricIndex) -> &str {
        &self.entry(index).metric.name
    }

    fn counts_cycles(&self, index: MetricIndex) -> bool {
        self.entry(index).counts_cycles
    }

    fn named(&self, index: MetricIndex) -> Option<&Count> {
        self.dispatch.count(self.entry(index).counter?)
    }

    fn check_not_full(&self, index: MetricIndex) -> Result<(), Gap> {
        if self.entry(index).counter.is_none_or(|counter| !self.full.contains(&counter)) {
            return Ok(());
        }
        let cause = format!("{} has filled up its 32 bits", self.name(index));
        Err(GapKind::Saturated.because(cause).with_fix("profile a shorter kernel"))
    }

    fn count(&self, index: MetricIndex) -> Result<&Count, Gap> {
        let name = self.name(index);
        self.check_not_full(index)?;
        match self.named(index) {
            Some(count) if count.has_value() => Ok(count),
            Some(_) => Err(GapKind::Unsupported.because(format!("the file's {name} is empty"))),
            None => Err(self.entry(index).absence.clone()),
        }
    }

    fn check_channels(&self, index: MetricIndex, count: &Count) -> Result<(), Gap> {
        let Some(channel) = count.first_missing_channel() else { return Ok(()) };
        let cause = format!("the file has no value of {}[{channel}]", self.name(index));
        Err(GapKind::Unsupported.because(cause))
    }

    fn sum(&self, index: MetricIndex) -> Result<f64, Gap> {
        let count = self.count(index)?;
        match count.total {
            Some(total) => Ok(total),
            None => self.check_channels(index, count).map(|()| count.channel_sum()),
        }
    }

    fn total(&self, index: MetricIndex) -> Result<Values<'static>, Gap> {
        self.sum(index).map(Values::One)
    }

    fn instances(&self, index: MetricIndex) -> Result<Values<'static>, Gap> {
        let count @ Count { channels, .. } = self.count(index)?;
        let total = self.sum(index)?;
        // The profilers sum cycle counts over the XCCs, which all run for the same cycles.
        if self.counts_cycles(index) && channels.is_empty() {
            let gap = GapKind::Unsupported.because("the file sums cycles over chiplets");
            let xccs = self.evaluator.xccs.ok_or_else(|| gap.with_fix("give --xccs"))?;
            return Ok(Values::One(total / xccs as f64));
        }
        self.check_channels(index, count)?;
        if channels.is_empty() || (count.channel_sum() - total).abs() > CHANNEL_TOLERANCE * total {
            let cause = format!("the file has only the total of {}", self.name(index));
            return Err(GapKind::Unsupported.because(cause));
        }
        let positions = channels.iter().map(|&(at, _)| Position::along(Dimension::Instance, at));
        Ok(Values::Many(positions.collect(), channels.iter().map(|&(_, count)| count).collect()))
    }
}

/// Gives a metric that lacks only the duration the reason why there is none.
fn with_duration(seconds: &Result<f64, Gap>, read: impl Fn(f64) -> Reading) -> Reading {
    let mut reading = read(*seconds.as_ref().unwrap_or(&f64::NAN));
    let is_undefined = reading.value.as_ref().is_err_and(|gap| gap.kind == GapKind::NotScheduled);
    if seconds.is_err() && is_undefined && read(1.0).value.is_ok() {
        reading.value = seconds.clone();
    }
    reading
}
