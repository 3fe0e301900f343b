//! Totals over a piece of work, from start to stop, for `stat`, `selftest` and the libraries.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{LocalSampler, Plan};
use crate::analysis::{RunFindings, RunSummary, complete_totals};
use crate::devices::cpu::TaskProvider;
use crate::model::{Error, Frame, Selection, planner};
use crate::sampler::{FIRMWARE_PERIOD, Run, SamplerHandle, TotalsRequest};

/// Sensors are read this often during a run, and all passes get a turn in this time.
pub const INTERVAL: Duration = FIRMWARE_PERIOD;

pub struct Session {
    sampler: SamplerHandle,
    /// The first and the last frame of each run. Those between only go into `summary`.
    frames: Receiver<Frame>,
    summary: Arc<Mutex<RunSummary>>,
    passes: usize,
    plan: Plan,
}

impl Session {
    /// Nothing is started yet.
    pub fn open(plan: Plan, task: TaskProvider) -> Result<Self, Error> {
        Self::open_observed(plan, task, |frame| frame)
    }

    /// `observe` sees every frame of every run, may add events to it, and must not block.
    pub fn open_observed(
        mut plan: Plan,
        task: TaskProvider,
        mut observe: impl FnMut(Frame) -> Frame + Send + 'static,
    ) -> Result<Self, Error> {
        let mut local = LocalSampler::open(&mut plan, Some(task))?;
        let survey = if plan.selection.needs_full_catalogue() {
            local.full_survey()?
        } else {
            local.survey()?
        };
        let passes = passes_needed(&survey, &plan.selection);

        let summary = Arc::<Mutex<RunSummary>>::default();
        let shared = summary.clone();
        let (sender, frames) = mpsc::channel();
        let mut is_first = true;
        let sampler = local.start(Run::OnCommand, move |frame| {
            let frame = observe(frame);
            shared.lock().add(&frame);
            let is_awaited = is_first || frame.is_last;
            is_first = frame.is_last;
            if is_awaited {
                let _ = sender.send(frame);
            }
        })?;
        Ok(Self { sampler, frames, summary, passes, plan })
    }

    /// One frame that stands for all of `work`, with totals in place of rates.
    ///
    /// With `rerun`, the work is done once for each pass; otherwise the passes rotate. It returns
    /// whether it may be done again.
    pub fn measure(
        &mut self,
        rerun: bool,
        mut work: impl FnMut() -> Result<bool, Error>,
    ) -> Result<Frame, Error> {
        let planned_runs = if rerun { self.passes } else { 1 };
        let mut elapsed = Duration::ZERO;
        let mut runs = 0;
        loop {
            self.begin(rerun.then_some(runs))?;
            let began = Instant::now();
            let may_repeat = work()?;
            elapsed += began.elapsed();
            runs += 1;
            let is_last = runs == planned_runs || !may_repeat;
            self.sampler.end(is_last);
            let frame = self.next_frame()?;
            if is_last {
                return Ok(self.summarise(frame, elapsed / runs as u32));
            }
        }
    }

    /// Returns once the counters run.
    fn begin(&self, only_pass: Option<usize>) -> Result<(), Error> {
        self.sampler.begin(TotalsRequest { only_pass, reports: false });
        self.next_frame().map(drop)
    }

    fn next_frame(&self) -> Result<Frame, Error> {
        self.frames.recv().map_err(|_| Error::ThreadStopped("sampler"))
    }

    fn summarise(&self, mut frame: Frame, length: Duration) -> Frame {
        frame.window = length;
        std::mem::take(&mut *self.summary.lock()).apply_to(&mut frame);
        complete_totals(&mut frame, &self.plan.defines, &self.plan.selection);
        frame
    }
}

/// One run whose end its caller chooses, with its findings. Dropping it stops the counters.
pub struct Measurement {
    session: Session,
    findings: Arc<Mutex<RunFindings>>,
    began: Instant,
}

impl Measurement {
    /// Returns once the counters run. `observe` sees every frame, and must not block.
    pub fn start(
        plan: Plan,
        task: TaskProvider,
        observe: impl Fn(&Frame) + Send + 'static,
    ) -> Result<Self, Error> {
        let findings = Arc::new(Mutex::new(RunFindings::new(plan.thresholds.findings.clone())));
        let shared = findings.clone();
        let session = Session::open_observed(plan, task, move |frame| {
            observe(&frame);
            shared.lock().push(&frame, None);
            frame
        })?;
        session.begin(None)?;
        Ok(Self { session, findings, began: Instant::now() })
    }

    /// One frame that stands for the run, with totals in place of rates.
    pub fn stop(self) -> Result<Frame, Error> {
        let Self { session, findings, began } = self;
        let length = began.elapsed();
        session.sampler.end(true);
        let mut frame = session.summarise(session.next_frame()?, length);
        session.plan.analyzer().classify_run(&mut frame, &findings.lock());
        Ok(frame)
    }
}

/// The most passes that any one source needs.
fn passes_needed(survey: &Frame, selection: &Selection) -> usize {
    let mut passes = 1;
    for agent in &survey.agents {
        for catalogue in &agent.catalogues {
            let capacity: Vec<_> = catalogue.pools.iter().map(|pool| pool.slots).collect();
            let choice = catalogue.choice(agent.id(), selection);
            passes = passes.max(planner::plan(catalogue, &choice, &capacity).len());
        }
    }
    passes
}
