//! `doctor`'s checks of NVML, GPM and CUPTI.

use std::path::Path;

use super::cupti::{DRAM_COUNTERS, check_whole, worker_for};
use super::{NvidiaProvider, nvml};
use crate::model::{Check, Frame, Gap, GapKind, State, Status};
use crate::sampler::worker::{CounterWorker, Target};

pub fn examine(root: &Path, survey: &Frame) -> Vec<Check> {
    let mut checks = Vec::new();
    for gpu in NvidiaProvider::new(root.into()).gpus().unwrap_or_default() {
        let agent = survey.gpus().find(|agent| agent.agent.identity.pci == gpu.identity.pci);
        let Some(agent) = agent.filter(|agent| agent.state != State::Asleep) else { continue };
        let mut add = |name, on_failure, outcome: Result<String, Gap>| {
            let check = match outcome {
                Ok(detail) => Check::new(name, Status::Pass, detail),
                Err(gap) => Check::of_gap(name, on_failure, &gap),
            };
            checks.push(check.on(agent.id()));
        };
        let version =
            nvml().map_err(Gap::from).map(|nvml| nvml.sys_driver_version().unwrap_or_default());
        add("NVML", Status::Fail, version.map(|version| format!("driver {version}")));
        if let Some(worker) = worker_for(&gpu) {
            let gpm = gpu.check_gpm().map(|()| "it gives the shares that verdicts need".into());
            add("GPM", Status::Warning, gpm);
            add("CUPTI", Status::Warning, check_whole(&gpu).and_then(|()| check_cupti(&worker)));
        }
    }
    checks
}

fn check_cupti(worker: &CounterWorker) -> Result<String, Gap> {
    let library = worker.library(Target::default())?;
    let counters = worker.list(Target::default())?;
    if !counters.iter().any(|counter| DRAM_COUNTERS.contains(&counter.name.as_str())) {
        let gap = GapKind::Unsupported.because(format!("{library} lists no DRAM byte counters"));
        return Err(gap.with_fix("use CUDA 12.9 or later"));
    }
    Ok(format!("{library} lists {} metrics; sampling was not tried", counters.len()))
}
