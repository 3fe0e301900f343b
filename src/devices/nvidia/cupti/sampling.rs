//! Adds CUPTI's stream of samples up into totals. This runs in the worker.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use super::ffi::{Cupti, Host, MetricKind, Sampler};
use crate::model::{Gap, GapKind, Total};
use crate::sampler::counters::{PassTotals, Totals};
use crate::sampler::worker::{CounterLibrary, Definition, Target};

/// Short enough that a frame of 10 ms has samples of its own.
const SAMPLE_PERIOD: Duration = Duration::from_millis(4);

struct PmSampling {
    /// Enabled at the first start, so that listing holds nothing.
    sampler: Option<Sampler>,
    /// The set that the sampler was enabled for.
    enabled_for: Vec<String>,
    running: Option<RunningSet>,
    /// Each set that has run, with its configuration image.
    sets: HashMap<Vec<String>, (Rc<Host>, Vec<u8>)>,
    cupti: Rc<Cupti>,
}

struct RunningSet {
    host: Rc<Host>,
    /// Each with whether its metric is an amount.
    totals: Vec<(Total, bool)>,
    /// The first sample reaches back to before the start, so it is dropped.
    awaits_first_sample: bool,
}

pub fn load() -> Result<impl CounterLibrary, Gap> {
    let cupti = Cupti::start()?;
    Ok(PmSampling {
        sampler: None,
        enabled_for: vec![],
        running: None,
        sets: HashMap::new(),
        cupti,
    })
}

/// Whether a metric adds up over time, as opposed to being a share or a ratio.
pub fn is_amount(name: &str) -> bool {
    name.ends_with(".sum") || name.ends_with(".avg")
}

impl CounterLibrary for PmSampling {
    fn describe(&self) -> String {
        self.cupti.library.file().display().to_string()
    }

    fn list(&mut self, _: Target) -> Result<Vec<Definition>, Gap> {
        let host = Host::new(&self.cupti, &[])?;
        let mut definitions = Vec::new();
        for kind in [MetricKind::Counter, MetricKind::Ratio, MetricKind::Throughput] {
            for base in host.base_metrics(kind)? {
                let suffixes: &[_] = match kind {
                    MetricKind::Counter => &["sum", "avg"],
                    MetricKind::Ratio if base.name.ends_with("hit_rate") => &["pct"],
                    MetricKind::Ratio => &["ratio"],
                    MetricKind::Throughput => &["avg.pct_of_peak_sustained_elapsed"],
                };
                for suffix in suffixes {
                    let name = format!("{}.{suffix}", base.name);
                    definitions.push(Definition { name, ..base.clone() });
                }
            }
        }
        Ok(definitions)
    }

    fn fits(&mut self, _: Target, metrics: &[String]) -> Result<bool, Gap> {
        Ok(Host::new(&self.cupti, metrics)?.configure().is_ok_and(|(_, passes)| passes <= 1))
    }

    fn start(&mut self, _: Target, metrics: &[String]) -> Result<(), Gap> {
        if !self.sets.contains_key(metrics) {
            let host = Host::new(&self.cupti, metrics)?;
            let (config, _) = host.configure()?;
            self.sets.insert(metrics.to_vec(), (Rc::new(host), config));
        }
        let (host, config) = &self.sets[metrics];
        // A sampler that is given a second set accepts it, and then completes no sample.
        if self.enabled_for != metrics {
            self.sampler = None;
            self.enabled_for = metrics.to_vec();
        }
        let sampler = match &mut self.sampler {
            Some(sampler) => sampler,
            None => self.sampler.insert(Sampler::enable(&self.cupti)?),
        };
        sampler.start(host, config, SAMPLE_PERIOD)?;
        let totals = metrics.iter().map(|name| (Total::default(), is_amount(name))).collect();
        self.running = Some(RunningSet { host: host.clone(), totals, awaits_first_sample: true });
        // Work that the caller starts next must not fall into the dropped first sample.
        std::thread::sleep(SAMPLE_PERIOD);
        Ok(())
    }

    fn read(&mut self, _: Target) -> Result<PassTotals, Gap> {
        let (Some(sampler), Some(running)) = (&mut self.sampler, &mut self.running) else {
            return Err(GapKind::NotScheduled.into());
        };
        let has_overflowed = sampler.drain(&running.host, |length, values| {
            if std::mem::take(&mut running.awaits_first_sample) {
                return;
            }
            for ((total, is_amount), &value) in running.totals.iter_mut().zip(values) {
                // A ratio of nothing has no value in that sample, and is averaged over the others.
                if value.is_finite() {
                    total.count += if *is_amount { value } else { value * length.as_secs_f64() };
                    total.nanoseconds += length.as_nanos() as u64;
                }
            }
        })?;
        if has_overflowed {
            let gap = GapKind::Saturated.because("the hardware's buffer of samples overflowed");
            return Err(gap.with_fix("select fewer counters"));
        }
        Ok(running.totals.iter().map(|&(total, _)| Ok(Totals::single(total))).collect())
    }

    fn stop(&mut self, _: Target) {
        if let (Some(sampler), Some(running)) = (&mut self.sampler, self.running.take()) {
            sampler.stop();
            // Samples left behind would be taken for the next set's.
            let _ = sampler.drain(&running.host, |_, _| ());
        }
    }
}
