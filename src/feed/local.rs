//! This machine's frames: a sampler, and an analyzer behind it.

use super::Plan;
use super::log::FrameLog;
use crate::analysis::{Analyzer, add_run_catalogue};
use crate::devices::cpu::TaskProvider;
use crate::model::formula::{Defines, check_in_frame};
use crate::model::{Error, Frame};
use crate::sampler::{Run, Sampler, SamplerHandle, Settings};

/// Every command, and the library, opens its sampler through this.
pub struct LocalSampler {
    sampler: Sampler,
    analyzer: Analyzer,
    log: FrameLog,
}

impl LocalSampler {
    /// Fails on an unknown agent or metric, before anything is started. The plan gains the
    /// counters that its alerts need.
    ///
    /// With a `task` it measures a run: the CPU agent counts that task alone, and user-defined
    /// metrics are left to the caller, who computes them from the totals.
    pub fn open(plan: &mut Plan, task: Option<TaskProvider>) -> Result<Self, Error> {
        let settings = Settings {
            interval: plan.interval,
            selection: plan.selection.clone(),
            defines: if task.is_some() { Defines::default() } else { plan.defines.clone() },
            agents: plan.agents.clone(),
        };
        let mut sampler = Sampler::open(plan.backends.providers(task), settings)?;
        if plan.has_names() {
            let mut survey = sampler.full_survey()?;
            if task.is_some() {
                survey.agents.iter_mut().for_each(add_run_catalogue);
            }
            check_in_frame(&survey, |agents| plan.check_names(agents))?;
        }
        if plan.alerts.has_flags() {
            // A vendor's library is loaded only for a name that is not known without it.
            let counters = match plan.alerts.counters_needed(&sampler.survey()?) {
                Ok(counters) => counters,
                Err(_) => plan.alerts.counters_needed(&sampler.full_survey()?)?,
            };
            plan.selection = plan.selection.extended_by(counters);
            sampler.select(plan.selection.clone());
        }
        Ok(Self { sampler, analyzer: plan.analyzer(), log: FrameLog::default() })
    }

    /// One frame of gauges and catalogues, for which no counter is started.
    pub fn survey(&mut self) -> Result<Frame, Error> {
        let frame = self.sampler.survey()?;
        Ok(self.classified(frame))
    }

    /// A survey with complete catalogues, for which a vendor's library may be loaded.
    pub fn full_survey(&mut self) -> Result<Frame, Error> {
        let frame = self.sampler.full_survey()?;
        Ok(self.classified(frame))
    }

    /// `deliver` runs on the sampler's thread, and must not block.
    pub fn start(
        self,
        run: Run,
        mut deliver: impl FnMut(Frame) + Send + 'static,
    ) -> Result<SamplerHandle, Error> {
        let Self { sampler, mut analyzer, mut log } = self;
        sampler.start(run, move |mut frame| {
            analyzer.analyze(&mut frame);
            log.add(&frame);
            deliver(frame);
        })
    }

    fn classified(&mut self, mut frame: Frame) -> Frame {
        self.analyzer.classify_alone(&mut frame);
        self.log.add(&frame);
        frame
    }
}
