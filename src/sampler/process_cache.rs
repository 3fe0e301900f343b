//! The sampler's hold on each census, and the processes that each last found.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use super::slot::gap_for_panic;
use super::{Census, Seat};
use crate::model::{AgentFrame, Gap, GapKind, Processes, State};

/// Processes are counted at most this often.
const PACE: Duration = Duration::from_secs(1);
/// How long before a tick a census begins, so that the frame finds it done.
const LEAD: Duration = Duration::from_millis(20);
const OLDEST: Duration = Duration::from_secs(3);

type Count = Result<(Box<dyn Census>, Vec<(Seat, Processes)>), Gap>;

/// A census back from its work.
pub struct Counted {
    roll: usize,
    at: Duration,
    count: Count,
}

#[derive(Default)]
pub struct Rolls {
    /// `None` while one is at work, or once it has failed.
    censuses: Vec<Option<Box<dyn Census>>>,
    at_work: usize,
    last_begun: Option<Duration>,
    /// With when each was counted, and by which census.
    seats: HashMap<Seat, (usize, Duration, Processes)>,
    failure: Option<Gap>,
}

impl Rolls {
    pub fn new(censuses: impl Iterator<Item = Box<dyn Census>>) -> Self {
        Self { censuses: censuses.map(Some).collect(), ..Self::default() }
    }

    pub fn is_at_work(&self) -> bool {
        self.at_work > 0
    }

    /// When to count for the tick at `next_tick`, if at all.
    pub fn due(&self, next_tick: Duration, interval: Duration) -> Option<Duration> {
        let due = next_tick.saturating_sub(LEAD.min(interval / 2));
        let is_due = self.last_begun.is_none_or(|last| due + LEAD >= last + PACE && due > last);
        (is_due && !self.censuses.is_empty()).then_some(due)
    }

    /// A job for each census that is free.
    pub fn begin(&mut self, at: Duration) -> Vec<impl FnOnce() -> Counted + use<>> {
        self.last_begun = Some(at);
        let free =
            self.censuses.iter_mut().enumerate().filter_map(|(nth, one)| Some((nth, one.take()?)));
        let jobs: Vec<_> = free
            .map(|(roll, mut census)| {
                move || {
                    let work = AssertUnwindSafe(move || {
                        let seats = census.take(at);
                        (census, seats)
                    });
                    Counted { roll, at, count: catch_unwind(work).map_err(gap_for_panic) }
                }
            })
            .collect();
        self.at_work += jobs.len();
        jobs
    }

    pub fn arrive(&mut self, Counted { roll, at, count }: Counted) {
        self.at_work -= 1;
        self.seats.retain(|_, (own, ..)| *own != roll);
        match count {
            Ok((census, seats)) => {
                self.censuses[roll] = Some(census);
                self.seats.extend(seats.into_iter().map(|(seat, found)| (seat, (roll, at, found))));
            }
            Err(gap) => self.failure = Some(gap),
        }
    }

    pub fn contribute(&self, agent: &mut AgentFrame, now: Duration) {
        let identity = &agent.agent.identity;
        let Some(pci) = identity.pci.filter(|_| !self.censuses.is_empty()) else { return };
        let without = |gap| Processes { list: Vec::new(), gap: Some(gap) };
        agent.processes =
            match self.seats.get(&(pci, identity.partition)) {
                _ if agent.state == State::Gone => {
                    without(GapKind::Error.because("the device is gone"))
                }
                Some((_, at, found)) if now <= *at + OLDEST => found.clone(),
                Some((.., found)) => stale(found.clone()),
                None => without(self.failure.clone().unwrap_or(
                    GapKind::NotScheduled.because("processes have not been counted yet"),
                )),
            };
    }
}

/// Keeps the names, since whatever holds up the census is probably among them.
fn stale(mut processes: Processes) -> Processes {
    let gap = GapKind::Stale.because("the search for processes has not returned");
    for reading in processes.list.iter_mut().flat_map(|process| &mut process.readings) {
        reading.value = Err(gap.clone());
    }
    Processes { gap: Some(gap), ..processes }
}
