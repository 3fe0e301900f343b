//! `stat --steady` and `--phase`. Which frames count is known only later, so it adds up their rates.

use std::sync::{Arc, mpsc};

use parking_lot::Mutex;

use super::{Measured, repeat};
use crate::analysis::complete_totals;
use crate::analysis::report::RunDigest;
use crate::cli::args::StatOptions;
use crate::cli::command_events::{CommandEvents, is_end};
use crate::cli::mine::MineOverRun;
use crate::devices::cpu::TaskProvider;
use crate::feed::{LocalSampler, Plan};
use crate::model::Error;
use crate::os::workload::Workload;
use crate::sampler::{FIRMWARE_PERIOD, Run};

pub fn measure(
    mut plan: Plan,
    task: TaskProvider,
    workload: &mut Workload,
    options: &StatOptions,
    mine: MineOverRun,
) -> Result<Measured, Error> {
    let events = CommandEvents::listen(workload);
    let digest = Arc::<Mutex<Option<RunDigest>>>::default();
    // Told of the first frame, and of each in which the command has ended.
    let (sender, milestones) = mpsc::channel();
    let deliver = {
        let (events, digest) = (events.clone(), digest.clone());
        let mut is_first = true;
        move |frame| {
            let frame = events.added_to(frame);
            let is_awaited = std::mem::take(&mut is_first) || is_end(&frame);
            mine.observe(&frame);
            if let Some(digest) = &mut *digest.lock() {
                digest.push(frame);
            }
            if is_awaited {
                let _ = sender.send(());
            }
        }
    };
    let sampler = LocalSampler::open(&mut plan, Some(task))?
        .start(Run::Measured { windows: None }, deliver)?;
    let wait = || milestones.recv().map_err(|_| Error::ThreadStopped("sampler"));
    wait()?;
    repeat(options, |exit| {
        *digest.lock() = Some(RunDigest::new(options.part.chosen(), plan.thresholds.clone()));
        *exit = events.run(workload, &options.command)?;
        sampler.set_interval(plan.interval.min(FIRMWARE_PERIOD));
        wait()?;
        sampler.set_interval(plan.interval);
        let mut digest = digest.lock().take().ok_or(Error::ThreadStopped("sampler"))?;
        let mut frame = digest.totals()?;
        complete_totals(&mut frame, &plan.defines, &plan.selection);
        Ok(frame)
    })
}
