//! One agent's hardware counters. It offers our own short list until more is asked for.

use std::sync::Arc;
use std::time::Duration;

use super::counters::SdkCounters;
use super::fleet::{Fleet, Member, START_LIMIT};
use crate::counting::{CounterSet, Meter};
use crate::model::{AgentId, Catalogue, Gap, Selection};
use crate::sources::amd::RuntimeStatus;
use crate::sources::{Report, Request, Source};

pub struct PmcSource {
    fleet: Fleet,
    member: Arc<Member>,
    meter: Option<Meter<SdkCounters>>,
    /// Set once AMD's list has been asked for, to the reason if it could not be had.
    listing: Option<Option<Gap>>,
    /// What the worker was last confined for: the selection, and whether this GPU was awake.
    confined_for: Option<(Arc<Selection>, bool)>,
    status: RuntimeStatus,
}

impl PmcSource {
    pub fn new(fleet: Fleet, member: Arc<Member>) -> Self {
        let status = RuntimeStatus::of(&member.device);
        Self { fleet, member, meter: None, listing: None, confined_for: None, status }
    }

    fn meter_for(&mut self, request: &Request) -> &mut Meter<SdkCounters> {
        let selection = &request.selection;
        if self.listing.is_none() && selection.looks_further() {
            let (set, gap) = self.fleet.full(&self.member);
            self.meter = Some(self.new_meter(set));
            self.listing = Some(gap);
        }
        if self.listing.is_some() && request.next_tick.is_some() {
            let is_awake = self.status.check_awake().is_ok();
            let before = self.confined_for.replace((selection.clone(), is_awake));
            if !before.is_some_and(|(own, was_awake)| {
                Arc::ptr_eq(&own, selection) && was_awake == is_awake
            }) {
                self.fleet.confine_to(selection);
            }
        }
        let meter = self
            .meter
            .take()
            .unwrap_or_else(|| self.new_meter(self.fleet.built_in(&self.member.chip)));
        self.meter.insert(meter)
    }

    fn new_meter(&self, set: Arc<CounterSet>) -> Meter<SdkCounters> {
        let counters =
            SdkCounters::new(&self.fleet.worker, self.member.clone(), set.catalogue.clone());
        Meter::new(self.member.agent, set, counters)
    }
}

impl Source for PmcSource {
    fn catalogue(&self, agent: AgentId) -> Option<Arc<Catalogue>> {
        match &self.meter {
            Some(meter) => meter.catalogue(agent),
            None => (agent == self.member.agent)
                .then(|| self.fleet.built_in(&self.member.chip).catalogue.clone()),
        }
    }

    fn sample(&mut self, request: &Request) -> Vec<Report> {
        let mut reports = self.meter_for(request).sample(request);
        let is_of_interest = request.selection.is_browsing || !reports[0].readings.is_empty();
        if let (Some(Some(gap)), true) = (&self.listing, is_of_interest) {
            let cause = gap.detail.as_deref().unwrap_or(gap.kind.name());
            reports[0].notes.push(format!("no hardware counters: {cause}").into());
        }
        reports
    }

    fn adjust(&mut self, request: &Request) {
        self.meter_for(request).adjust(request);
    }

    fn next_turn(&self) -> Option<Duration> {
        self.meter.as_ref()?.next_turn()
    }

    fn start_allowance(&self) -> Duration {
        START_LIMIT
    }
}
