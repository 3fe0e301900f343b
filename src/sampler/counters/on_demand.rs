//! Counters whose whole list takes a vendor's library to fetch, and so waits until it is wanted.

use std::sync::Arc;
use std::time::Duration;

use super::{CounterSet, Counters, Meter};
use crate::model::{AgentId, Catalogue, Gap, NoteKind};
use crate::sampler::{Report, Request, Source};

/// A chip's counters, and why the vendor's list is missing from them if it is.
pub type Listed = (Arc<CounterSet>, Option<Gap>);

pub trait Offer: Send {
    type Counters: Counters;
    const START_TIMEOUT: Duration;

    /// The counters that our own metrics need.
    fn built_in(&self) -> Arc<CounterSet>;

    fn full(&mut self) -> Listed;

    fn counters(&self, catalogue: Arc<Catalogue>) -> Self::Counters;

    /// Called before the meter sees a request that may start something.
    fn prepare(&mut self, _request: &Request) {}
}

pub struct OnDemand<O: Offer> {
    agent: AgentId,
    meter: Meter<O::Counters>,
    offer: O,
    /// Set once the whole list has been asked for, to the reason if it could not be had.
    listing: Option<Option<Gap>>,
}

impl<O: Offer> OnDemand<O> {
    pub fn new(agent: AgentId, offer: O) -> Self {
        Self { agent, meter: meter(agent, &offer, offer.built_in()), offer, listing: None }
    }

    fn meter_for(&mut self, request: &Request) -> &mut Meter<O::Counters> {
        if self.listing.is_none() && request.selection.needs_full_catalogue() {
            let (set, gap) = self.offer.full();
            (self.meter, self.listing) = (meter(self.agent, &self.offer, set), Some(gap));
        }
        if self.listing.is_some() && request.next_tick.is_some() {
            self.offer.prepare(request);
        }
        &mut self.meter
    }
}

fn meter<O: Offer>(agent: AgentId, offer: &O, set: Arc<CounterSet>) -> Meter<O::Counters> {
    let counters = offer.counters(set.catalogue.clone());
    Meter::new(agent, set, counters)
}

impl<O: Offer> Source for OnDemand<O> {
    fn catalogue(&self, agent: AgentId) -> Option<Arc<Catalogue>> {
        self.meter.catalogue(agent)
    }

    fn sample(&mut self, request: &Request) -> Vec<Report> {
        let mut reports = self.meter_for(request).sample(request);
        let is_of_interest = request.selection.is_listing || !reports[0].readings.is_empty();
        if let (Some(Some(gap)), true) = (&self.listing, is_of_interest) {
            reports[0]
                .notes
                .push(NoteKind::Counters.note(format!("no hardware counters: {}", gap.reason())));
        }
        reports
    }

    fn adjust(&mut self, request: &Request) {
        self.meter_for(request).adjust(request);
    }

    fn next_turn(&self) -> Option<Duration> {
        self.meter.next_turn()
    }

    fn start_timeout(&self) -> Duration {
        O::START_TIMEOUT
    }
}
