//! Counters whose full list takes a vendor's library to fetch, and so waits until it is wanted.

use std::sync::Arc;
use std::time::Duration;

use super::{CounterSet, Guarded, Meter};
use crate::model::{AgentId, Catalogue, Gap, NoteKind};
use crate::sampler::{Report, Request, Source};

const RETRY_PERIOD: Duration = Duration::from_secs(30);

pub trait CounterBackend: Send {
    /// The counters that the portable metrics need, which are known without the library.
    fn built_in_set(&self) -> Arc<CounterSet>;

    fn full_set(&mut self) -> Result<Arc<CounterSet>, Gap>;

    fn counters(&self, catalogue: Arc<Catalogue>) -> Guarded;

    /// Called before the meter sees a request that may start something.
    fn prepare(&mut self, _request: &Request) {}
}

pub struct OnDemand<B> {
    agent: AgentId,
    meter: Meter<Guarded>,
    backend: B,
    /// The outcome of fetching the full list, once that has been tried.
    listing: Option<Result<(), Gap>>,
    listed_at: Duration,
}

impl<B: CounterBackend> OnDemand<B> {
    pub fn new(agent: AgentId, backend: B) -> Self {
        let set = backend.built_in_set();
        let meter = Meter::new(agent, set.clone(), backend.counters(set.catalogue.clone()));
        Self { agent, meter, backend, listing: None, listed_at: Duration::ZERO }
    }

    fn prepare(&mut self, request: &Request) {
        let is_due = match self.listing {
            None => true,
            // A new meter would have lost part of a run's totals.
            Some(Err(_)) => request.totals.is_none() && request.at >= self.listed_at + RETRY_PERIOD,
            Some(Ok(())) => false,
        };
        if is_due && request.selection.needs_full_catalogue() {
            self.listed_at = request.at;
            let full_set = self.backend.full_set();
            let counters = full_set.as_ref().map(|set| set.catalogue.metrics.len());
            tracing::info!(agent = %self.agent, ?counters, "listed the counters");
            if full_set.is_ok() || self.listing.is_none() {
                let set = full_set.clone().unwrap_or_else(|_| self.backend.built_in_set());
                let counters = self.backend.counters(set.catalogue.clone());
                self.meter = Meter::new(self.agent, set, counters);
            }
            self.listing = Some(full_set.map(drop));
        }
        if self.listing.is_some() && request.next_tick.is_some() {
            self.backend.prepare(request);
        }
    }
}

impl<B: CounterBackend> Source for OnDemand<B> {
    fn catalogue(&self, agent: AgentId) -> Option<Arc<Catalogue>> {
        self.meter.catalogue(agent)
    }

    fn sample(&mut self, request: &Request) -> Vec<Report> {
        self.prepare(request);
        let mut reports = self.meter.sample(request);
        let are_counters_wanted = request.selection.is_listing || !reports[0].readings.is_empty();
        if are_counters_wanted && let Some(Err(gap)) = &self.listing {
            let text = format!("no hardware counters: {}", gap.reason());
            reports[0].notes.push(NoteKind::Counters.note(text));
        }
        reports
    }

    fn adjust(&mut self, request: &Request) {
        self.prepare(request);
        self.meter.adjust(request);
    }

    fn next_turn(&self) -> Option<Duration> {
        self.meter.next_turn()
    }

    fn start_timeout(&self) -> Duration {
        self.meter.start_timeout()
    }
}
