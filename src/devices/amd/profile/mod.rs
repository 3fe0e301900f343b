//! Computes our metrics from a profiler's counter file, as totals for each kernel dispatch.

mod file;
mod sheet;
mod sysinfo;

use std::collections::HashMap;
use std::sync::Arc;

use self::file::Count;
pub use self::file::{Dispatch, Profile};
pub use self::sysinfo::SystemInfo;
use super::rocprofiler::{Chip, counter_set};
use crate::model::formula::{BoundDefines, Defines, Formula, Values};
use crate::model::{Catalogue, Dimension, Gap, GapKind, Metric, MetricIndex, Position, Reading};
use crate::sampler::counters::{CounterSet, check_percentage};
use crate::sampler::worker::Definition;

/// How far the sum of a counter's channels may be from its total. They come from separate runs.
const CHANNEL_TOLERANCE: f64 = 0.05;

pub struct Evaluator {
    set: CounterSet,
    /// The set's metrics as totals, and then the user-defined ones.
    totals: Vec<Arc<Metric>>,
    defines: BoundDefines,
    xccs: Option<usize>,
}

impl Evaluator {
    /// A counter that is in the file but not in `definitions` is taken for a raw counter.
    pub fn new(
        chip: &Chip,
        mut definitions: Vec<Definition>,
        profile: &Profile,
        defines: &Defines,
        xccs: Option<usize>,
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
        let set = counter_set(chip, &definitions).build();
        let defines = defines.bind(std::slice::from_ref(&set.catalogue));
        let metrics = set.catalogue.metrics.iter().chain(&defines.catalogue.metrics);
        let totals = metrics.map(|metric| Arc::new(metric.as_total())).collect();
        Self { set, totals, defines, xccs }
    }

    pub fn catalogue(&self) -> &Arc<Catalogue> {
        &self.set.catalogue
    }

    /// A reading of every metric, most of which will be gaps.
    pub fn readings(&self, dispatch: &Dispatch) -> Vec<Reading> {
        let built_in = self.set.catalogue.metrics.len();
        let mut readings: Vec<_> = (0..built_in).map(|at| self.reading(at, dispatch)).collect();
        for (at, metric) in self.totals[built_in..].iter().enumerate() {
            let reading = self.defines.reading(at, &readings, dispatch.seconds.unwrap_or(f64::NAN));
            readings.push(Reading { metric: metric.clone(), ..reading });
        }
        readings
    }

    fn reading(&self, index: MetricIndex, dispatch: &Dispatch) -> Reading {
        let metric = &self.totals[index];
        let is_in_file = dispatch.counts.contains_key(&metric.name);
        let values = match self.set.formulas.get(&index) {
            Some(formula) if !is_in_file => self.evaluate(formula, dispatch),
            _ if self.counts_cycles(index) => self.instances(index, dispatch),
            _ => self.instances(index, dispatch).or_else(|_| self.total(index, dispatch)),
        };
        match values {
            Ok(values) => check_percentage(values.reading(metric, None)),
            Err(gap) => Reading::new(metric, Err(gap)),
        }
    }

    fn evaluate(&self, formula: &Formula, dispatch: &Dispatch) -> Result<Values<'static>, Gap> {
        // In a ratio of cycle counts alone, the number of chiplets cancels out.
        let is_ratio_of_cycles =
            formula.degree == 0 && formula.inputs.iter().all(|&at| self.counts_cycles(at));
        let mut inputs = HashMap::new();
        for &at in &formula.inputs {
            let by_instance = !is_ratio_of_cycles && formula.per_instance_inputs.contains(&at);
            let read = if by_instance { Self::instances } else { Self::total };
            inputs.insert(at, read(self, at, dispatch)?);
        }
        formula.evaluate(dispatch.seconds.unwrap_or(f64::NAN), &|at| inputs[&at].clone())
    }

    fn counts_cycles(&self, index: MetricIndex) -> bool {
        self.totals[index].name.starts_with("GRBM_")
    }

    fn count<'d>(&self, index: MetricIndex, dispatch: &'d Dispatch) -> Result<&'d Count, Gap> {
        let name = &self.totals[index].name;
        let missing = || GapKind::Unsupported.because(format!("the file has no {name}"));
        dispatch.counts.get(name).ok_or_else(missing)
    }

    fn total(&self, index: MetricIndex, dispatch: &Dispatch) -> Result<Values<'static>, Gap> {
        let Count { total, channels } = self.count(index, dispatch)?;
        Ok(Values::One(total.unwrap_or_else(|| channels.iter().map(|(_, count)| count).sum())))
    }

    fn instances(&self, index: MetricIndex, dispatch: &Dispatch) -> Result<Values<'static>, Gap> {
        let Count { total, channels } = self.count(index, dispatch)?;
        let channel_sum: f64 = channels.iter().map(|(_, count)| count).sum();
        let total = total.unwrap_or(channel_sum);
        // Both profilers sum cycle counts over the XCCs, which all run for the same cycles.
        if self.counts_cycles(index) && channels.is_empty() {
            let gap = GapKind::Unsupported.because("the file sums cycles over chiplets");
            let xccs = self.xccs.ok_or(gap.with_fix("give --xccs"))?;
            return Ok(Values::One(total / xccs as f64));
        }
        if channels.is_empty() || (channel_sum - total).abs() > CHANNEL_TOLERANCE * total {
            let cause = format!("the file has only the total of {}", self.totals[index].name);
            return Err(GapKind::Unsupported.because(cause));
        }
        let positions = channels.iter().map(|&(at, _)| Position::along(Dimension::Instance, at));
        Ok(Values::Many(positions.collect(), channels.iter().map(|&(_, count)| count).collect()))
    }
}
