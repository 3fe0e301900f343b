//! Runs one set of CUPTI's metrics at a time on the GPU's sampler.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::ffi::{Cupti, Host, Sampler};
use crate::model::{Gap, GapKind};

/// Short enough that a frame of 10 ms has samples of its own.
const SAMPLE_PERIOD: Duration = Duration::from_millis(4);

pub struct Session {
    /// Enabled at the first start, so that listing holds nothing.
    sampler: Option<Sampler>,
    /// The set that the sampler was enabled for.
    metrics: Vec<String>,
    /// Each set that has run, with its configuration image.
    sets: HashMap<Vec<String>, (Host, Vec<u8>)>,
    cupti: Arc<Cupti>,
}

impl Session {
    pub fn new(cupti: Arc<Cupti>) -> Self {
        Self { sampler: None, metrics: Vec::new(), sets: HashMap::new(), cupti }
    }

    pub fn start(&mut self, metrics: &[String]) -> Result<(), Gap> {
        if !self.sets.contains_key(metrics) {
            let host = Host::new(&self.cupti, metrics)?;
            let (config, _) = host.configure()?;
            self.sets.insert(metrics.to_vec(), (host, config));
        }
        let (host, config) = &self.sets[metrics];
        // A sampler that is given a second set accepts it, and then completes no sample.
        let reusable = self.sampler.take().filter(|_| self.metrics == metrics);
        let mut sampler = reusable.map_or_else(|| Sampler::enable(&self.cupti), Ok)?;
        sampler.start(host, config, SAMPLE_PERIOD)?;
        self.sampler = Some(sampler);
        self.metrics = metrics.to_vec();
        // Work that the caller starts next must not fall into the dropped first sample.
        std::thread::sleep(SAMPLE_PERIOD);
        Ok(())
    }

    /// Hands each waiting sample's length and values to `take`. Returns whether any were lost.
    pub fn drain(&mut self, take: impl FnMut(Duration, &[f64])) -> Result<bool, Gap> {
        let sampler = self.sampler.as_mut().ok_or(GapKind::NotScheduled)?;
        let (host, _) = &self.sets[&self.metrics];
        // A sampler that has failed once refuses every later start.
        sampler.drain(host, take).inspect_err(|_| self.disable())
    }

    pub fn stop(&mut self) {
        if let Some(sampler) = &mut self.sampler {
            sampler.stop();
            // Samples left behind would be taken for the next start's.
            let _ = self.drain(|_, _| ());
        }
    }

    pub fn disable(&mut self) {
        self.sampler = None;
    }
}
