//! Our formulas over a profiler's counter file: the same metrics as live, as totals per dispatch.

mod file;
mod sheet;
mod sysinfo;

use std::sync::Arc;

use self::file::Count;
pub use self::file::{Dispatch, Profile};
pub use self::sysinfo::SystemInfo;
use super::rocprofiler::{Chip, counter_set};
use crate::model::formula::{BoundDefines, Defines, Values};
use crate::model::{Catalogue, Dimension, Gap, GapKind, Metric, MetricIndex, Position, Reading};
use crate::sampler::counters::{CounterSet, checked};
use crate::sampler::worker::Definition;

pub struct Evaluator {
    set: CounterSet,
    /// The set's metrics as totals, and then the user's own.
    totals: Vec<Arc<Metric>>,
    defines: BoundDefines,
    xccs: Option<usize>,
}

impl Evaluator {
    /// Whatever the file has and `definitions` lacks is taken for a raw counter.
    pub fn new(
        chip: &Chip,
        mut definitions: Vec<Definition>,
        profile: &Profile,
        defines: &Defines,
        xccs: Option<usize>,
    ) -> Self {
        for name in &profile.counters {
            if !definitions.iter().any(|definition| definition.name == *name) {
                definitions.push(Definition {
                    name: name.clone(),
                    block: "File".into(),
                    ..Definition::default()
                });
            }
        }
        for definition in
            definitions.iter_mut().filter(|definition| definition.expression.is_empty())
        {
            // Their number is unknown, but a total over instances is never the figure of one.
            definition.dimensions = vec![(Dimension::Instance, u16::MAX.into())];
        }
        let set = counter_set(chip, &definitions).build();
        let defines = defines.bind(std::slice::from_ref(&set.catalogue));
        let metrics = set.catalogue.metrics.iter().chain(&defines.catalogue.metrics);
        Self {
            totals: metrics.map(|metric| Arc::new(metric.as_total())).collect(),
            set,
            defines,
            xccs,
        }
    }

    pub fn catalogue(&self) -> &Arc<Catalogue> {
        &self.set.catalogue
    }

    /// A reading of every metric, most of which will be gaps.
    pub fn readings(&self, dispatch: &Dispatch) -> Vec<Reading> {
        let own = self.set.catalogue.metrics.len();
        let mut readings: Vec<_> = (0..own).map(|index| self.reading(index, dispatch)).collect();
        for (at, metric) in self.totals[own..].iter().enumerate() {
            let reading = self.defines.reading(at, &readings, dispatch.seconds.unwrap_or(f64::NAN));
            readings.push(Reading { metric: metric.clone(), ..reading });
        }
        readings
    }

    fn reading(&self, index: MetricIndex, dispatch: &Dispatch) -> Reading {
        let metric = &self.totals[index];
        let values = match self
            .set
            .formulas
            .get(&index)
            .filter(|_| !dispatch.counts.contains_key(&metric.name))
        {
            None if metric.name.starts_with("GRBM_") => self.input(index, dispatch, true),
            None => {
                self.input(index, dispatch, true).or_else(|_| self.input(index, dispatch, false))
            }
            Some(formula) => {
                // In a ratio of cycle counts alone, the number of chiplets cancels out.
                let is_cycles = |&at: &MetricIndex| self.totals[at].name.starts_with("GRBM_");
                let cancels = formula.degree == 0 && formula.inputs.iter().all(is_cycles);
                let input = |&at: &MetricIndex| {
                    self.input(at, dispatch, !cancels && formula.spread_inputs.contains(&at))
                };
                formula.inputs.iter().map(input).collect::<Result<Vec<_>, _>>().and_then(|inputs| {
                    let find = |at| {
                        formula
                            .inputs
                            .binary_search(&at)
                            .map_or(Values::One(f64::NAN), |n| inputs[n].clone())
                    };
                    formula.evaluate(dispatch.seconds.unwrap_or(f64::NAN), &find)
                })
            }
        };
        values.map_or_else(
            |gap| Reading::new(metric, Err(gap)),
            |values| checked(values.reading(metric, None)),
        )
    }

    /// A counter by instance if it is to be `spread`, and otherwise as its total.
    fn input(
        &self,
        index: MetricIndex,
        dispatch: &Dispatch,
        spread: bool,
    ) -> Result<Values<'static>, Gap> {
        let Metric { name, .. } = &*self.totals[index];
        let lack = |what: String| GapKind::Unsupported.because(what);
        let Count { total, channels } =
            dispatch.counts.get(name).ok_or_else(|| lack(format!("the file has no {name}")))?;
        let channel_sum: f64 = channels.iter().map(|(_, count)| count).sum();
        let total = total.unwrap_or(channel_sum);
        if !spread {
            return Ok(Values::One(total));
        }
        // Both profilers sum cycle counts over the XCCs, which run for the same cycles.
        if name.starts_with("GRBM_") && channels.is_empty() {
            let xccs = self
                .xccs
                .ok_or_else(|| lack("the file sums cycles over chiplets: give --xccs".into()))?;
            return Ok(Values::One(total / xccs as f64));
        }
        // Columns come from separate runs, so they agree only roughly; further apart, some are missing.
        if channels.is_empty() || (channel_sum - total).abs() > 0.05 * total {
            return Err(lack(format!("the file has only the total of {name}")));
        }
        let positions = channels.iter().map(|&(at, _)| Position::along(Dimension::Instance, at));
        Ok(Values::Many(positions.collect(), channels.iter().map(|&(_, count)| count).collect()))
    }
}
