//! Turns the rates of one finished window into readings.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::CounterSet;
use super::tally::Rates;
use crate::model::formula::{Formula, Values};
use crate::model::{Gap, GapKind, Metric, MetricIndex, Reading, Unit};

/// How far past 100 a percentage may go because its inputs were latched a moment apart.
const PERCENT_SLACK: f64 = 5.0;

pub type PassRates = BTreeMap<MetricIndex, Result<Rates, Gap>>;

pub struct Window {
    pub passes: Vec<PassRates>,
    pub seconds: f64,
    /// The gap of a counter that is in none of the passes.
    pub uncounted: Gap,
}

type Input<'a> = Result<Cow<'a, Rates>, &'a Gap>;

impl Window {
    pub fn reading(&self, set: &CounterSet, index: MetricIndex) -> Reading {
        let metric = &set.catalogue.metrics[index];
        if let Some(formula) = set.formulas.get(&index) {
            return self.derived(metric, formula);
        }
        match self.rates(&self.passes, index) {
            Ok(rates) => self.folded(metric, &rates.values(), rates.seconds, None),
            Err(gap) => Reading::new(metric, Err(gap.clone())),
        }
    }

    fn derived(&self, metric: &Arc<Metric>, formula: &Formula) -> Reading {
        let holds_all = |pass: &PassRates| formula.inputs.iter().all(|c| pass.contains_key(c));
        let passes = match self.passes.iter().position(holds_all) {
            Some(home) if formula.is_coupled => &self.passes[home..=home],
            _ => &self.passes,
        };
        let inputs: Vec<Input> = formula.inputs.iter().map(|&c| self.rates(passes, c)).collect();
        let counter = |index| match formula.inputs.binary_search(&index).map(|at| &inputs[at]) {
            Ok(Ok(rates)) => rates.values(),
            _ => Values::One(f64::NAN),
        };
        let missing = inputs.iter().find_map(|input| input.as_ref().err().copied());
        let seconds =
            inputs.iter().flatten().map(|rates| rates.seconds).fold(self.seconds, f64::min);
        match formula.evaluate(1.0, &counter) {
            Ok(values) => self.folded(metric, &values, seconds, missing),
            Err(gap) => Reading::new(metric, Err(missing.cloned().unwrap_or(gap))),
        }
    }

    /// One counter over all of `passes` that ran it.
    fn rates<'a>(&'a self, passes: &'a [PassRates], counter: MetricIndex) -> Input<'a> {
        let mut turns = passes.iter().filter_map(|pass| pass.get(&counter));
        let mut rates = Cow::Borrowed(turns.next().ok_or(&self.uncounted)?.as_ref()?);
        for turn in turns {
            rates.to_mut().merge(turn.as_ref()?);
        }
        Ok(rates)
    }

    fn folded(
        &self,
        metric: &Arc<Metric>,
        values: &Values,
        seconds: f64,
        missing: Option<&Gap>,
    ) -> Reading {
        let mut reading = checked(values.reading(metric, missing));
        if reading.value.is_ok() {
            reading.coverage = Some(((seconds / self.seconds).min(1.0) * 1e3).ceil() / 1e3);
        }
        reading
    }
}

/// Flags a percentage that counters cannot really have given.
pub fn checked(mut reading: Reading) -> Reading {
    if let (Unit::Percent, Ok(value)) = (reading.metric.unit, reading.value.clone()) {
        reading.value = if (-PERCENT_SLACK..=100.0 + PERCENT_SLACK).contains(&value) {
            Ok(value.clamp(0.0, 100.0))
        } else {
            Err(GapKind::Error.because(format!("the counters give an impossible {value:.0}%")))
        };
    }
    reading
}
