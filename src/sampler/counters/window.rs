//! Turns what all passes counted in one finished window, or in a whole run, into readings.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::CounterSet;
use crate::model::formula::{Formula, Values};
use crate::model::{Gap, GapKind, Metric, MetricIndex, Position, Reading, Unit};

/// How far past 100 a percentage may go because its inputs were latched a moment apart.
const PERCENT_SLACK: f64 = 5.0;

/// One counter's value for each instance: a rate for a window, and a total for a run.
#[derive(Clone)]
pub struct Estimate {
    pub positions: Arc<[Position]>,
    pub values: Vec<f64>,
    /// The share of the time for which it really counted.
    pub coverage: f64,
}

impl Estimate {
    fn values(&self) -> Values<'_> {
        match (&*self.positions, &*self.values) {
            ([], &[only]) => Values::One(only),
            (positions, values) => Values::Many(positions.into(), values.into()),
        }
    }

    /// Averages in the same counter from another pass, weighted by coverage.
    fn merge(&mut self, other: &Self) {
        let coverage = self.coverage + other.coverage;
        for (value, other_value) in self.values.iter_mut().zip(&other.values) {
            *value = (*value * self.coverage + other_value * other.coverage) / coverage;
        }
        self.coverage = coverage;
    }
}

pub type PassEstimates = BTreeMap<MetricIndex, Result<Estimate, Gap>>;

pub struct Window {
    pub passes: Vec<PassEstimates>,
    /// The gap of a counter that is in none of the passes.
    pub uncounted: Gap,
}

type Input<'a> = Result<Cow<'a, Estimate>, &'a Gap>;

impl Window {
    pub fn reading(&self, set: &CounterSet, index: MetricIndex) -> Reading {
        let metric = &set.catalogue.metrics[index];
        if let Some(formula) = set.formulas.get(&index) {
            return self.derived(metric, formula);
        }
        match self.merged(&self.passes, index) {
            Ok(estimate) => finish(estimate.values().reading(metric, None), estimate.coverage),
            Err(gap) => Reading::new(metric, Err(gap.clone())),
        }
    }

    fn derived(&self, metric: &Arc<Metric>, formula: &Formula) -> Reading {
        // The inputs of a ratio must be from the same time, so they come from one pass if possible.
        let has_all = |pass: &&PassEstimates| formula.inputs.iter().all(|c| pass.contains_key(c));
        let passes = match self.passes.iter().find(has_all) {
            Some(pass) if formula.is_coupled => std::slice::from_ref(pass),
            _ => &self.passes,
        };
        let inputs: Vec<Input> = formula.inputs.iter().map(|&c| self.merged(passes, c)).collect();
        let counter = |index| match formula.inputs.binary_search(&index).map(|at| &inputs[at]) {
            Ok(Ok(estimate)) => estimate.values(),
            _ => Values::One(f64::NAN),
        };
        let missing = inputs.iter().find_map(|input| input.as_ref().err().copied());
        let coverage = inputs.iter().flatten().map(|input| input.coverage).fold(1.0, f64::min);
        match formula.evaluate(1.0, &counter) {
            Ok(values) => finish(values.reading(metric, missing), coverage),
            Err(gap) => Reading::new(metric, Err(missing.cloned().unwrap_or(gap))),
        }
    }

    /// One counter over all of `passes` that ran it.
    fn merged<'a>(&'a self, passes: &'a [PassEstimates], counter: MetricIndex) -> Input<'a> {
        let mut estimates = passes.iter().filter_map(|pass| pass.get(&counter));
        let mut merged = Cow::Borrowed(estimates.next().ok_or(&self.uncounted)?.as_ref()?);
        for estimate in estimates {
            merged.to_mut().merge(estimate.as_ref()?);
        }
        Ok(merged)
    }
}

fn finish(reading: Reading, coverage: f64) -> Reading {
    let mut reading = refuse_impossible(reading);
    if reading.value.is_ok() {
        reading.coverage = Some((coverage.min(1.0) * 1e3).ceil() / 1e3);
    }
    reading
}

/// Makes a gap of a percentage, or a number of bytes, that counters cannot really have given.
pub fn refuse_impossible(mut reading: Reading) -> Reading {
    let Ok(value) = reading.value else { return reading };
    reading.value = match reading.metric.unit {
        Unit::Percent if (-PERCENT_SLACK..=100.0 + PERCENT_SLACK).contains(&value) => {
            Ok(value.clamp(0.0, 100.0))
        }
        Unit::Percent => {
            Err(GapKind::Error.because(format!("the counters give an impossible {value:.0}%")))
        }
        Unit::Bytes | Unit::BytesPerSecond if value < 0.0 => {
            Err(GapKind::Error.because("the counters give a negative number of bytes"))
        }
        _ => Ok(value),
    };
    reading
}
