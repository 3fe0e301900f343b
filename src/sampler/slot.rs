//! The sampler's hold on one source, which is away on another thread while it works.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::{Report, Request, Source};
use crate::model::{
    AgentFrame, AgentId, Catalogue, Event, Gap, GapKind, Reading, Selection, State,
};

/// An answer older than this is not shown, and its source counts as unresponsive.
pub const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Adjust,
    Sample,
}

/// A source back from a step, or the reason that it never will be.
pub type Outcome = Result<(Box<dyn Source>, Option<Vec<Report>>), Gap>;

pub struct Slot {
    pub id: u64,
    agents: Vec<AgentId>,
    catalogues: Vec<Option<Arc<Catalogue>>>,
    whereabouts: Whereabouts,
    /// What to do once the source is back.
    owed: Option<Step>,
    /// The newest reports, and when they were asked for.
    answer: Option<(Instant, Vec<Report>)>,
    /// Kept apart from the answer, since an event is true however late it comes.
    pub events: Vec<Event>,
    /// Whether the frame under way waits for this source.
    pub awaited: bool,
    start_allowance: Duration,
}

enum Whereabouts {
    Here(Box<dyn Source>),
    Away { since: Instant, step: Step },
    Lost(Gap),
}

impl Slot {
    pub fn new(id: u64, agents: Vec<AgentId>, source: Box<dyn Source>) -> Self {
        Self {
            id,
            catalogues: agents.iter().map(|&agent| source.catalogue(agent)).collect(),
            agents,
            start_allowance: source.start_allowance(),
            whereabouts: Whereabouts::Here(source),
            owed: None,
            answer: None,
            events: Vec::new(),
            awaited: false,
        }
    }

    /// Asks for `step`. No second sample queues up behind one that has not returned.
    pub fn ask(&mut self, step: Step) {
        let is_held_up = match self.whereabouts {
            Whereabouts::Here(_) => false,
            Whereabouts::Away { since, step } => step == Step::Sample || since.elapsed() > PATIENCE,
            Whereabouts::Lost(_) => return,
        };
        if step == Step::Adjust || !is_held_up {
            self.owed = self.owed.max(Some(step));
            self.awaited |= step == Step::Sample;
        }
    }

    /// How long to wait for a frame that has no second chance: long enough to tell slow from stuck.
    pub fn allowance(&self) -> Duration {
        self.start_allowance.max(PATIENCE + PATIENCE / 10)
    }

    pub fn next_turn(&self) -> Option<Duration> {
        match &self.whereabouts {
            Whereabouts::Here(source) => source.next_turn(),
            _ => None,
        }
    }

    pub fn owed(&self) -> Option<Step> {
        self.owed.filter(|_| matches!(self.whereabouts, Whereabouts::Here(_)))
    }

    /// Hands the source over, as a job that does `step` with it.
    pub fn depart(&mut self, step: Step, request: Request) -> impl FnOnce() -> Outcome + use<> {
        self.owed = None;
        let source = self.replace(Whereabouts::Away { since: Instant::now(), step });
        move || {
            let mut source = source.ok_or(GapKind::Error)?;
            let work = AssertUnwindSafe(move || {
                let reports = match step {
                    Step::Sample => Some(source.sample(&request)),
                    Step::Adjust => {
                        source.adjust(&request);
                        None
                    }
                };
                (source, reports)
            });
            catch_unwind(work).map_err(gap_for_panic)
        }
    }

    /// Takes the source back, unless it was retired meanwhile.
    pub fn arrive(&mut self, outcome: Outcome) -> Option<Box<dyn Source>> {
        let Whereabouts::Away { since, .. } = self.whereabouts else {
            return outcome.ok().map(|(source, _)| source);
        };
        match outcome {
            Ok((source, reports)) => {
                for (catalogue, &agent) in self.catalogues.iter_mut().zip(&self.agents) {
                    *catalogue = source.catalogue(agent);
                }
                if let Some(mut reports) = reports {
                    reports.iter_mut().for_each(|report| self.events.append(&mut report.events));
                    self.answer = Some((since, reports));
                    self.awaited = false;
                }
                self.replace(Whereabouts::Here(source))
            }
            Err(gap) => self.retire(gap),
        }
    }

    /// Gives up the source for good. Its metrics show `gap` from now on.
    pub fn retire(&mut self, gap: Gap) -> Option<Box<dyn Source>> {
        (self.owed, self.answer, self.awaited) = (None, None, false);
        self.replace(Whereabouts::Lost(gap))
    }

    /// Whether a step is under way that can still be expected to end.
    pub fn is_working(&self) -> bool {
        matches!(self.whereabouts, Whereabouts::Away { since, .. } if since.elapsed() < PATIENCE)
    }

    fn replace(&mut self, whereabouts: Whereabouts) -> Option<Box<dyn Source>> {
        match std::mem::replace(&mut self.whereabouts, whereabouts) {
            Whereabouts::Here(source) => Some(source),
            _ => None,
        }
    }

    /// Adds this source's share to the frames of its device's agents.
    pub fn contribute(&mut self, frames: &mut [AgentFrame], selection: &Selection, tick: Instant) {
        self.awaited = false;
        for (frame, catalogue) in frames.iter_mut().zip(&self.catalogues) {
            frame.catalogues.extend(catalogue.clone());
        }
        let is_fresh = |asked: Instant| asked >= tick || asked.elapsed() < PATIENCE;
        let Some((_, reports)) = self.answer.take().filter(|&(asked, _)| is_fresh(asked)) else {
            return self.contribute_gaps(frames, selection);
        };
        for mut report in reports {
            let Some(frame) = frames.iter_mut().find(|f| f.id() == report.agent) else { continue };
            if frame.readings.is_empty() {
                frame.readings = report.readings;
            } else {
                frame.readings.append(&mut report.readings);
            }
            frame.notes.append(&mut report.notes);
            frame.processes.list.append(&mut report.processes);
            frame.passes = frame.passes.max(report.passes);
            if report.state != State::Active {
                frame.state = report.state;
            }
        }
    }

    fn contribute_gaps(&self, frames: &mut [AgentFrame], selection: &Selection) {
        let (gap, is_stuck) = match &self.whereabouts {
            Whereabouts::Lost(gap) => (gap.clone(), false),
            Whereabouts::Here(_) => (GapKind::Stale.because("the read came back too late"), false),
            Whereabouts::Away { .. } => {
                (GapKind::Stale.because("the read has not returned"), !self.is_working())
            }
        };
        for (frame, catalogue) in frames.iter_mut().zip(&self.catalogues) {
            let Some(catalogue) = catalogue else { continue };
            for index in catalogue.choice(frame.id(), selection).metrics {
                frame.readings.push(Reading::new(&catalogue.metrics[index], Err(gap.clone())));
            }
            // Stuck counters say something about a library; only stuck sensors speak for the device.
            if is_stuck && catalogue.metrics.first().is_some_and(|metric| metric.is_sensor()) {
                frame.state = State::Unresponsive;
            }
        }
    }
}

pub fn gap_for_panic(panic: Box<dyn Any + Send>) -> Gap {
    let cause = panic.downcast_ref::<String>().map(String::as_str);
    let cause = cause.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
    GapKind::Error.because(format!("a bug in rocount-top stopped this source: {cause}"))
}
