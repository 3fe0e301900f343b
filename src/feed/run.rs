//! Totals over a piece of work, from start to stop: what `stat`, `selftest` and the API share.

use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::analysis::summary::{self as gauges, Gauges};
use crate::model::formula::{BoundDefines, Defines, check_survey};
use crate::model::planner::plan;
use crate::model::{Failure, Frame, Pattern, Selection};
use crate::sampler::{FIRMWARE_PACE, Provider, Run, Running, Sampler, Settings, Totalling};

/// Sensors are read this often during a run, and all passes get a turn in this time.
pub const INTERVAL: Duration = FIRMWARE_PACE;

pub struct Session {
    sampler: Running,
    /// The first and the last frame of each run. Those between only go into `gauges`.
    frames: Receiver<Frame>,
    gauges: Arc<Mutex<Gauges>>,
    /// The runs that give each pass one of its own.
    passes: usize,
    selection: Selection,
    defines: Defines,
}

impl Session {
    /// Fails on a name in `asked_for` that no agent has. Nothing is started yet.
    pub fn open(
        providers: Vec<Box<dyn Provider>>,
        mut settings: Settings,
        asked_for: &[Pattern],
    ) -> Result<Self, Failure> {
        // They are worked out at the end, from totals.
        let (defines, selection) =
            (std::mem::take(&mut settings.defines), settings.selection.clone());
        let mut sampler = Sampler::open(providers, settings)?;
        let mut survey =
            if selection.looks_further() { sampler.browse() } else { sampler.survey() };
        let catalogues =
            survey.agents.iter().flat_map(|agent| agent.catalogues.iter().map(|c| (agent.id(), c)));
        let passes = catalogues.map(|(agent, catalogue)| {
            let capacity: Vec<_> = catalogue.pools.iter().map(|pool| pool.slots).collect();
            plan(catalogue, &catalogue.choice(agent, &selection), &capacity).len()
        });
        let passes = passes.max().unwrap_or(0).max(1);
        survey.agents.iter_mut().for_each(gauges::offer);
        check_survey(&survey, asked_for, &defines)?;

        let (gauges, (sender, frames)) = (Arc::<Mutex<Gauges>>::default(), mpsc::channel());
        let (shared, mut is_first) = (gauges.clone(), true);
        let sampler = sampler.start(Run::OnCommand, move |frame| {
            shared.lock().unwrap_or_else(PoisonError::into_inner).add(&frame);
            if std::mem::replace(&mut is_first, frame.is_last) || frame.is_last {
                drop(sender.send(frame));
            }
        })?;
        Ok(Self { sampler, frames, gauges, passes, selection, defines })
    }

    /// Totals over `work`. With `rerun` it is done once for each pass, and otherwise they rotate.
    /// It returns whether to go on.
    pub fn measure(
        &mut self,
        rerun: bool,
        mut work: impl FnMut() -> Result<bool, Failure>,
    ) -> Result<Frame, Failure> {
        let stopped = |_| Failure::Other("the sampler stopped unexpectedly".into());
        let (runs, mut elapsed) = (if rerun { self.passes } else { 1 }, Duration::ZERO);
        let mut pass = 0;
        let mut frame = loop {
            self.sampler.begin(Totalling { only_pass: rerun.then_some(pass), reports: false });
            self.frames.recv().map_err(stopped)?;
            let began = Instant::now();
            let goes_on = work()?;
            elapsed += began.elapsed();
            pass += 1;
            let reports = pass == runs || !goes_on;
            self.sampler.end(reports);
            let frame = self.frames.recv().map_err(stopped)?;
            if reports {
                break frame;
            }
        };
        frame.window = elapsed / pass as u32;
        let gauges =
            std::mem::take(&mut *self.gauges.lock().unwrap_or_else(PoisonError::into_inner));
        for agent in &mut frame.agents {
            let seconds = frame.window.as_secs_f64();
            gauges.summarise(agent, seconds);
            gauges::offer(agent);
            BoundDefines::default().extend(agent, &self.defines, &self.selection, seconds);
            for reading in agent.readings.iter_mut().filter(|reading| reading.metric.is_totalled())
            {
                reading.metric = Arc::new(reading.metric.as_total());
                reading.limit = reading.limit.map(|per_second| per_second * seconds);
            }
        }
        Ok(frame)
    }
}
