//! Adds CUPTI's stream of samples up into totals. This runs in the worker.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;
use std::time::Duration;

use super::ffi::{Cupti, Host, Sampler};
use crate::model::{Gap, GapKind, Total};
use crate::sampler::counters::{PassTotals, Totals};
use crate::sampler::worker::{About, Definition, Target, Vendor};

/// Short enough that a frame of 10 ms has samples of its own.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(4);

struct Sampling {
    /// Enabled at the first start, so that listing holds nothing.
    sampler: Option<Sampler>,
    /// The set that the sampler was enabled for.
    enabled_for: Vec<String>,
    running: Option<SamplerHandle>,
    /// Each set that has run, with its set-up.
    sets: HashMap<Vec<String>, (Rc<Host>, Vec<u8>)>,
    cupti: Rc<Cupti>,
}

struct SamplerHandle {
    host: Rc<Host>,
    /// Each with whether its metric is an amount.
    totals: Vec<(Total, bool)>,
    /// The first sample's window reaches back to before the start.
    is_past_first: bool,
}

pub fn load() -> Result<Box<dyn Vendor>, Gap> {
    Ok(Box::new(Sampling {
        sampler: None,
        enabled_for: Vec::new(),
        running: None,
        sets: HashMap::new(),
        cupti: Cupti::start()?,
    }))
}

/// Whether a metric adds up over time, as opposed to being a share or a ratio.
pub fn is_amount(name: &str) -> bool {
    name.ends_with(".sum") || name.ends_with(".avg")
}

impl Vendor for Sampling {
    fn about(&mut self, _: Target) -> About {
        let library = &self.cupti.library;
        About {
            library: library.file().unwrap_or(library.path.clone()).display().to_string(),
            log_id: None,
        }
    }

    fn list(&mut self, _: Target) -> Result<Vec<Definition>, Gap> {
        let (host, mut definitions) = (Host::new(&self.cupti, &[])?, Vec::new());
        for kind in 0..3 {
            for (base, description) in host.base_metrics(kind)? {
                let suffixes: &[_] = match kind {
                    0 => &["sum", "avg"],
                    1 if base.ends_with("hit_rate") => &["pct"],
                    1 => &["ratio"],
                    _ => &["avg.pct_of_peak_sustained_elapsed"],
                };
                definitions.extend(suffixes.iter().map(|suffix| Definition {
                    name: format!("{base}.{suffix}"),
                    description: description.clone(),
                    ..Definition::default()
                }));
            }
        }
        Ok(definitions)
    }

    fn fits(&mut self, _: Target, metrics: &[String]) -> Result<bool, Gap> {
        Ok(Host::new(&self.cupti, metrics)?.configure().is_ok_and(|(_, passes)| passes <= 1))
    }

    fn start(&mut self, _: Target, metrics: &[String]) -> Result<(), Gap> {
        let (host, config) = match self.sets.entry(metrics.to_vec()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let host = Host::new(&self.cupti, metrics)?;
                let (config, _) = host.configure()?;
                new.insert((Rc::new(host), config))
            }
        };
        // A sampler that is given a second set accepts it, and then completes no sample.
        if self.enabled_for != metrics {
            (self.sampler, self.enabled_for) = (None, metrics.to_vec());
        }
        let sampler = match &mut self.sampler {
            Some(sampler) => sampler,
            none => none.insert(Sampler::enable(&self.cupti)?),
        };
        sampler.start(host, config, SAMPLE_INTERVAL)?;
        let totals = metrics.iter().map(|name| (Total::default(), is_amount(name))).collect();
        self.running = Some(SamplerHandle { host: host.clone(), totals, is_past_first: false });
        // Whatever runs before the first sample ends is discarded with it.
        std::thread::sleep(SAMPLE_INTERVAL);
        Ok(())
    }

    fn read(&mut self, _: Target) -> Result<PassTotals, Gap> {
        let (sampler, running) =
            self.sampler.as_mut().zip(self.running.as_mut()).ok_or(GapKind::NotScheduled)?;
        let has_lost = sampler.drain(&running.host, |length, values| {
            if !std::mem::replace(&mut running.is_past_first, true) {
                return;
            }
            // A ratio of nothing has no value in that sample, and is averaged over the others.
            for ((total, is_amount), value) in
                running.totals.iter_mut().zip(values).filter(|(_, value)| value.is_finite())
            {
                total.count += if *is_amount { *value } else { value * length.as_secs_f64() };
                total.nanoseconds += length.as_nanos() as u64;
            }
        })?;
        if has_lost {
            return Err(GapKind::Saturated
                .because("the hardware's buffer of samples overflowed; select fewer counters"));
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
