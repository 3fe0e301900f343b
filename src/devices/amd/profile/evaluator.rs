//! Applies the formulas of one kind of GPU to the counts of a dispatch.

use std::collections::HashMap;
use std::sync::Arc;

use super::file::{Count, Dispatch, Profile};
use super::gpu::ProfiledGpu;
use super::saturation::{Saturation, saturation};
use crate::devices::amd::rocprofiler::{Chip, counter_set};
use crate::model::formula::{BoundDefines, Defines, Formula, Values};
use crate::model::{Catalogue, Dimension, Gap, GapKind, Metric, MetricIndex, Position, Reading};
use crate::sampler::counters::{CounterSet, refuse_impossible};
use crate::sampler::worker::Definition;

/// How far the sum of a counter's channels may be from its total. They come from separate runs.
const CHANNEL_TOLERANCE: f64 = 0.05;
const NONE_IS_FULL: &str =
    "no instance of a 32-bit counter filled up, which their sum does not show";

pub struct Evaluator {
    pub gpu: ProfiledGpu,
    set: CounterSet,
    /// The set's metrics as totals, and then the user-defined ones.
    totals: Vec<Arc<Metric>>,
    defines: BoundDefines,
}

impl Evaluator {
    /// A counter that is in the file but not in `definitions` is taken for a raw counter.
    pub fn new(
        gpu: ProfiledGpu,
        mut definitions: Vec<Definition>,
        profile: &Profile,
        defines: &Defines,
    ) -> Self {
        for name in &profile.counters {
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
        let set = counter_set(&chip, &definitions).build();
        let defines = defines.bind(std::slice::from_ref(&set.catalogue));
        let metrics = set.catalogue.metrics.iter().chain(&defines.catalogue.metrics);
        let totals = metrics.map(|metric| Arc::new(metric.as_total())).collect();
        Self { gpu, set, totals, defines }
    }

    pub fn catalogue(&self) -> &Arc<Catalogue> {
        &self.set.catalogue
    }

    /// A reading of every metric, most of which will be gaps.
    pub fn readings(&self, dispatch: &Dispatch) -> Vec<Reading> {
        let full = self.counters_with(Saturation::Yes, dispatch);
        let seconds = dispatch
            .seconds
            .clone()
            .unwrap_or_else(|| Err(GapKind::Unsupported.because("the file has no timestamps")));
        let counts = Counts { evaluator: self, dispatch, full: &full };
        let mut readings = counts.readings(&seconds);

        // A value that would be lost if the doubtful counters were full depends on them.
        let doubtful = self.counters_with(Saturation::Possible, dispatch);
        if !doubtful.is_empty() {
            let at_worst = Counts { full: &[&full[..], &doubtful].concat(), ..counts };
            for (reading, worst) in readings.iter_mut().zip(at_worst.readings(&seconds)) {
                if reading.value.is_ok() && worst.value.is_err() {
                    let assumes =
                        Arc::make_mut(&mut reading.metric).assumes.get_or_insert_default();
                    *assumes += if assumes.is_empty() { "" } else { "; " };
                    *assumes += NONE_IS_FULL;
                }
            }
        }
        readings
    }

    fn counters_with<'d>(&self, wanted: Saturation, dispatch: &'d Dispatch) -> Vec<&'d str> {
        let counts = dispatch.counts.iter();
        let matching = counts.filter(|(name, count)| saturation(&self.gpu, name, count) == wanted);
        matching.map(|(name, _)| name.as_str()).collect()
    }
}

/// The counts of one dispatch, by the index of their metric.
#[derive(Clone, Copy)]
struct Counts<'a> {
    evaluator: &'a Evaluator,
    dispatch: &'a Dispatch,
    /// The counters that are taken to have filled up.
    full: &'a [&'a str],
}

impl Counts<'_> {
    fn readings(&self, seconds: &Result<f64, Gap>) -> Vec<Reading> {
        let Evaluator { set, totals, defines, .. } = self.evaluator;
        let built_in = set.catalogue.metrics.len();
        let reading = |at| with_duration(seconds, |seconds| self.reading(at, seconds));
        let mut readings: Vec<_> = (0..built_in).map(reading).collect();
        for (at, metric) in totals[built_in..].iter().enumerate() {
            let reading = with_duration(seconds, |seconds| defines.reading(at, &readings, seconds));
            readings.push(Reading { metric: metric.clone(), ..reading });
        }
        readings
    }

    fn reading(&self, index: MetricIndex, seconds: f64) -> Reading {
        let metric = &self.evaluator.totals[index];
        match self.values(index, seconds) {
            Ok(values) => refuse_impossible(values.reading(metric, None)),
            Err(gap) => Reading::new(metric, Err(gap)),
        }
    }

    fn values(&self, index: MetricIndex, seconds: f64) -> Result<Values<'static>, Gap> {
        if let Some(formula) = self.evaluator.set.formulas.get(&index) {
            if self.dispatch.counts.get(self.name(index)).is_none_or(|count| !count.has_value()) {
                return self.evaluate(formula, seconds);
            }
            // The profiler worked out its own value from the same counters.
            formula.inputs.iter().try_for_each(|&input| self.check_not_full(input))?;
        }
        match self.instances(index) {
            Err(_) if !self.counts_cycles(index) => self.total(index),
            values => values,
        }
    }

    fn evaluate(&self, formula: &Formula, seconds: f64) -> Result<Values<'static>, Gap> {
        // In a ratio of cycle counts alone, the number of chiplets cancels out.
        let is_ratio_of_cycles =
            formula.degree == 0 && formula.inputs.iter().all(|&at| self.counts_cycles(at));
        let mut inputs = HashMap::new();
        for &at in &formula.inputs {
            let by_instance = !is_ratio_of_cycles && formula.per_instance_inputs.contains(&at);
            inputs.insert(at, if by_instance { self.instances(at)? } else { self.total(at)? });
        }
        formula.evaluate(seconds, &|at| inputs[&at].clone())
    }

    fn name(&self, index: MetricIndex) -> &str {
        &self.evaluator.totals[index].name
    }

    fn counts_cycles(&self, index: MetricIndex) -> bool {
        self.name(index).starts_with("GRBM_")
    }

    fn check_not_full(&self, index: MetricIndex) -> Result<(), Gap> {
        let name = self.name(index);
        if !self.full.contains(&name) {
            return Ok(());
        }
        let gap = GapKind::Saturated.because(format!("{name} has filled up its 32 bits"));
        Err(gap.with_fix("profile a shorter kernel"))
    }

    fn count(&self, index: MetricIndex) -> Result<&Count, Gap> {
        let name = self.name(index);
        self.check_not_full(index)?;
        match self.dispatch.counts.get(name) {
            Some(count) if count.has_value() => Ok(count),
            Some(_) => Err(GapKind::Unsupported.because(format!("the file's {name} is empty"))),
            None => Err(GapKind::Unsupported.because(format!("the file has no {name}"))),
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
            let xccs = self.evaluator.gpu.property("num_xcc").ok_or(gap.with_fix("give --xccs"))?;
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
