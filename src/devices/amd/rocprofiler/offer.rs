//! One agent's share in the fleet.

use std::sync::Arc;
use std::time::Duration;

use super::counters::SdkCounters;
use super::shared_worker::{Fleet, Member, START_LIMIT};
use crate::devices::sleep::RuntimeStatus;
use crate::model::{Catalogue, Selection};
use crate::sampler::Request;
use crate::sampler::counters::{CounterSet, Listed, Offer};

pub struct SdkOffer {
    fleet: Fleet,
    member: Arc<Member>,
    status: RuntimeStatus,
    /// What the worker was last confined for: the selection, and whether this GPU was awake.
    confined_for: Option<(Arc<Selection>, bool)>,
}

impl SdkOffer {
    pub fn new(fleet: Fleet, member: Arc<Member>) -> Self {
        Self { fleet, status: RuntimeStatus::of(&member.device), member, confined_for: None }
    }
}

impl Offer for SdkOffer {
    type Counters = SdkCounters;
    const START_TIMEOUT: Duration = START_LIMIT;

    fn built_in(&self) -> Arc<CounterSet> {
        self.fleet.built_in(&self.member.chip)
    }

    fn full(&mut self) -> Listed {
        self.fleet.full(&self.member)
    }

    fn counters(&self, catalogue: Arc<Catalogue>) -> SdkCounters {
        SdkCounters::new(&self.fleet.worker, self.member.clone(), catalogue)
    }

    fn prepare(&mut self, Request { selection, .. }: &Request) {
        let is_awake = self.status.check_awake().is_ok();
        let before = self.confined_for.replace((selection.clone(), is_awake));
        if !before
            .is_some_and(|(own, was_awake)| Arc::ptr_eq(&own, selection) && was_awake == is_awake)
        {
            self.fleet.confine_to(selection);
        }
    }
}
