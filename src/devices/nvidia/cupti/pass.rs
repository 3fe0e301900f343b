//! Adds one pass's samples up into totals, and keeps it going when a counter makes CUPTI fail.

use std::time::{Duration, Instant};

use super::ffi::buffer_overflowed;
use super::metrics::{factors, is_amount};
use super::session::Session;
use super::suspects::Suspects;
use crate::model::{Gap, Total};
use crate::sampler::counters::{PassTotals, Totals};

pub struct Pass {
    counters: Vec<Counter>,
    suspects: Suspects,
    /// The gap of the counters that are left out.
    exclusion: Option<Gap>,
    /// Why it has ended, until it is started again.
    failure: Option<Gap>,
}

struct Counter {
    name: String,
    total: Total,
    /// Where its factors are among a sample's values. Empty while it is left out.
    columns: Vec<usize>,
}

impl Counter {
    fn add(&mut self, length: Duration, values: &[f64]) {
        if self.columns.is_empty() {
            return;
        }
        let factors = || self.columns.iter().map(|&column| values[column]);
        // A ratio of nothing has no value. It is averaged over the other samples, while a product
        // that weights it by that nothing is 0.
        let value = if factors().any(|factor| factor == 0.0) { 0.0 } else { factors().product() };
        if value.is_finite() {
            let weight = if is_amount(&self.name) { 1.0 } else { length.as_secs_f64() };
            self.total.count += value * weight;
            self.total.nanoseconds += length.as_nanos() as u64;
        }
    }
}

impl Pass {
    pub fn new(names: &[String]) -> Self {
        let counter = |name: &String| Counter {
            name: name.clone(),
            total: Total::default(),
            columns: vec![],
        };
        Self {
            counters: names.iter().map(counter).collect(),
            suspects: Suspects::new(names),
            exclusion: None,
            failure: None,
        }
    }

    /// Starts from zero. What it has learnt about its counters is kept.
    pub fn start(&mut self, session: &mut Session) -> Result<(), Gap> {
        self.counters.iter_mut().for_each(|counter| counter.total = Total::default());
        self.failure = None;
        self.resume(session)
    }

    fn resume(&mut self, session: &mut Session) -> Result<(), Gap> {
        let mut sampled: Vec<String> = Vec::new();
        for (index, counter) in self.counters.iter_mut().enumerate() {
            counter.columns.clear();
            if self.suspects.is_left_out(index) {
                continue;
            }
            for factor in factors(&counter.name) {
                let column = sampled.iter().position(|name| *name == factor);
                counter.columns.push(column.unwrap_or(sampled.len()));
                sampled.extend(column.is_none().then_some(factor));
            }
        }
        session.start(&sampled)
    }

    /// Takes in the samples that wait.
    pub fn decode(&mut self, session: &mut Session) {
        if self.failure.is_none() {
            self.failure = self.try_decode(session).err();
        }
    }

    /// The time that a restart loses is not counted, so it shows in the readings' coverage.
    fn try_decode(&mut self, session: &mut Session) -> Result<(), Gap> {
        let drained = session.drain(|length, values| {
            self.counters.iter_mut().for_each(|counter| counter.add(length, values));
        });
        match drained {
            Ok(true) => Err(buffer_overflowed()),
            Ok(false) if self.suspects.retry_if_due(Instant::now()) => {
                session.stop();
                self.resume(session)
            }
            Ok(false) => Ok(()),
            Err(gap) if self.suspects.record_failure(Instant::now()) => {
                let failure = gap.cause.as_deref().unwrap_or(gap.kind.name());
                let cause = format!("it is left out for now, because with it {failure}");
                self.exclusion = Some(gap.kind.because(cause));
                self.resume(session)
            }
            Err(gap) => Err(gap),
        }
    }

    pub fn totals(&self) -> Result<PassTotals, Gap> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        let total = |counter: &Counter| match &self.exclusion {
            Some(gap) if counter.columns.is_empty() => Err(gap.clone()),
            _ => Ok(Totals::single(counter.total)),
        };
        Ok(self.counters.iter().map(total).collect())
    }
}
