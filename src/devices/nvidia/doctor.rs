use std::path::Path;

use super::cupti::{BUILT_IN, worker_for};
use super::{NvidiaProvider, nvml};
use crate::model::{AgentFrame, Check, Frame, GapKind, State, Status};
use crate::sampler::worker::Target;

pub fn examine(root: &Path, survey: &Frame) -> Vec<Check> {
    let mut checks = Vec::new();
    for gpu in NvidiaProvider::new(root.into()).gpus() {
        let is_it = |agent: &&AgentFrame| agent.agent.identity.pci == gpu.identity.pci;
        let Some(agent) = survey.gpus().find(is_it).filter(|agent| agent.state != State::Asleep)
        else {
            continue;
        };
        let mut own = vec![match nvml() {
            Ok(nvml) => Check::new(
                "NVML",
                Status::Pass,
                format!("driver {}", nvml.sys_driver_version().unwrap_or_default()),
            ),
            Err(gap) => Check::of_gap("NVML", Status::Fail, &gap),
        }];
        if let Some(worker) = worker_for(&gpu) {
            own.push(match gpu.check_gpm() {
                Ok(()) => Check::new("GPM", Status::Pass, "it gives the shares that verdicts need"),
                Err(gap) => Check::of_gap("GPM", Status::Warning, &gap),
            });
            let listed = worker
                .about(Target::default())
                .and_then(|about| Ok((about, worker.list(Target::default())?)));
            own.push(match listed {
                Ok((about, all)) if all.iter().all(|listed| !BUILT_IN.contains(&&*listed.name)) => {
                    let gap = GapKind::Unsupported.because(format!(
                        "{} lists no DRAM byte counters; use CUDA 12.9 or later, and keep any older \
                         libnvperf_host.so off LD_LIBRARY_PATH",
                        about.library
                    ));
                    Check::of_gap("CUPTI", Status::Warning, &gap)
                }
                Ok((about, all)) => Check::new(
                    "CUPTI",
                    Status::Pass,
                    format!(
                        "{} lists {} metrics; sampling was not tried",
                        about.library,
                        all.len()
                    ),
                ),
                Err(gap) => Check::of_gap("CUPTI", Status::Warning, &gap),
            });
        }
        checks.extend(own.into_iter().map(|check| check.on(agent.id())));
    }
    checks
}
