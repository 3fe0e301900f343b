//! Tracks one source, which moves to another thread for each step that it does.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::attempt::attempt;
use super::{Report, Request, Source};
use crate::model::{
    AgentFrame, AgentId, Catalogue, Event, Gap, GapKind, Reading, Selection, State,
};

/// An answer older than this is not shown, and its source counts as unresponsive.
pub const READ_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    /// Act on a new selection or interval, or give the next pass its turn.
    Adjust,
    /// Read the values for a frame.
    Sample,
}

/// The source after a step, with the reports of a sample; or why the source was lost.
pub type StepResult = Result<(Box<dyn Source>, Option<Vec<Report>>), Gap>;

pub struct Slot {
    pub id: u64,
    agents: Vec<AgentId>,
    catalogues: Vec<Option<Arc<Catalogue>>>,
    state: SourceState,
    /// The step to do once the source is idle.
    pending: Option<Step>,
    /// The newest reports, and when they were asked for.
    reports: Option<(Instant, Vec<Report>)>,
    /// Kept apart from the reports, which expire, since an event is true however late it comes.
    pub events: Vec<Event>,
    /// Whether the frame under way waits for this source.
    pub is_awaited: bool,
    start_timeout: Duration,
}

enum SourceState {
    Idle(Box<dyn Source>),
    Busy { since: Instant, step: Step },
    Retired(Gap),
}

impl Slot {
    pub fn new(id: u64, agents: Vec<AgentId>, source: Box<dyn Source>) -> Self {
        Self {
            id,
            catalogues: agents.iter().map(|&agent| source.catalogue(agent)).collect(),
            agents,
            start_timeout: source.start_timeout(),
            state: SourceState::Idle(source),
            pending: None,
            reports: None,
            events: Vec::new(),
            is_awaited: false,
        }
    }

    /// Asks for `step`. No second sample queues up behind one that has not returned.
    pub fn ask(&mut self, step: Step) {
        let is_blocked = match self.state {
            SourceState::Idle(_) => false,
            SourceState::Busy { since, step } => {
                step == Step::Sample || since.elapsed() > READ_TIMEOUT
            }
            SourceState::Retired(_) => return,
        };
        if step == Step::Adjust || !is_blocked {
            self.pending = self.pending.max(Some(step));
            self.is_awaited |= step == Step::Sample;
        }
    }

    /// Long enough to tell a slow source from a stuck one.
    pub fn full_timeout(&self) -> Duration {
        self.start_timeout.max(READ_TIMEOUT + READ_TIMEOUT / 10)
    }

    pub fn next_turn(&self) -> Option<Duration> {
        match &self.state {
            SourceState::Idle(source) => source.next_turn(),
            _ => None,
        }
    }

    /// The step that can be dispatched now.
    pub fn ready_step(&self) -> Option<Step> {
        self.pending.filter(|_| matches!(self.state, SourceState::Idle(_)))
    }

    /// Hands the source over, as a job that does `step` with it.
    pub fn dispatch(
        &mut self,
        step: Step,
        request: Request,
    ) -> impl FnOnce() -> StepResult + use<> {
        self.pending = None;
        let source = self.replace(SourceState::Busy { since: Instant::now(), step });
        move || {
            let mut source = source.ok_or(GapKind::Error)?;
            attempt(move || {
                let reports = match step {
                    Step::Sample => Some(source.sample(&request)),
                    Step::Adjust => {
                        source.adjust(&request);
                        None
                    }
                };
                (source, reports)
            })
        }
    }

    /// Takes the source back. If it was retired meanwhile, it is returned, to be closed.
    pub fn complete(&mut self, result: StepResult) -> Option<Box<dyn Source>> {
        let SourceState::Busy { since, .. } = self.state else {
            return result.ok().map(|(source, _)| source);
        };
        match result {
            Ok((source, reports)) => {
                for (catalogue, &agent) in self.catalogues.iter_mut().zip(&self.agents) {
                    *catalogue = source.catalogue(agent);
                }
                if let Some(mut reports) = reports {
                    for report in &mut reports {
                        self.events.append(&mut report.events);
                    }
                    self.reports = Some((since, reports));
                    self.is_awaited = false;
                }
                self.replace(SourceState::Idle(source))
            }
            Err(gap) => self.retire(gap),
        }
    }

    /// Gives up the source. Its metrics show `gap` from now on.
    pub fn retire(&mut self, gap: Gap) -> Option<Box<dyn Source>> {
        self.pending = None;
        self.reports = None;
        self.is_awaited = false;
        self.replace(SourceState::Retired(gap))
    }

    pub fn is_retired(&self) -> bool {
        matches!(self.state, SourceState::Retired(_))
    }

    /// Whether a step is under way that can still be expected to end.
    pub fn is_busy(&self) -> bool {
        matches!(self.state, SourceState::Busy { since, .. } if since.elapsed() < READ_TIMEOUT)
    }

    fn replace(&mut self, state: SourceState) -> Option<Box<dyn Source>> {
        match std::mem::replace(&mut self.state, state) {
            SourceState::Idle(source) => Some(source),
            _ => None,
        }
    }

    /// Adds this source's share to the frames of its device's agents.
    pub fn contribute(&mut self, frames: &mut [AgentFrame], selection: &Selection, tick: Instant) {
        self.is_awaited = false;
        for (frame, catalogue) in frames.iter_mut().zip(&self.catalogues) {
            frame.catalogues.extend(catalogue.clone());
        }
        let is_fresh = |asked: Instant| asked >= tick || asked.elapsed() < READ_TIMEOUT;
        let Some((_, reports)) = self.reports.take().filter(|&(asked, _)| is_fresh(asked)) else {
            self.contribute_gaps(frames, selection);
            return;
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
        let (gap, is_stuck) = match &self.state {
            SourceState::Retired(gap) => (gap.clone(), false),
            SourceState::Idle(_) => (GapKind::Stale.because("the read came back too late"), false),
            SourceState::Busy { .. } => {
                (GapKind::Stale.because("the read has not returned"), !self.is_busy())
            }
        };
        for (frame, catalogue) in frames.iter_mut().zip(&self.catalogues) {
            let Some(catalogue) = catalogue else { continue };
            for index in catalogue.choice(frame.id(), selection).metrics {
                frame.readings.push(Reading::new(&catalogue.metrics[index], Err(gap.clone())));
            }
            // Counters can be stuck in a vendor's library while the device is fine.
            if is_stuck && catalogue.metrics.first().is_some_and(|metric| metric.is_sensor()) {
                frame.state = State::Unresponsive;
            }
        }
    }
}
