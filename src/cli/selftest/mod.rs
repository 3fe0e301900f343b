//! `selftest`: checks each agent's counters against answers that are known beforehand.

mod cpu;

use std::process::ExitCode;

use super::args::SelftestOptions;
use super::settings::Settings;
use crate::devices::Backends;
use crate::devices::amd::selftest::UserKernel;
use crate::devices::amd::xgmi::{self, Smi};
use crate::devices::amd::{self, find_gpus};
use crate::devices::cpu::TaskProvider;
use crate::feed::Plan;
use crate::feed::run::{INTERVAL, Session};
use crate::model::{AgentFrame, AgentId, Check, Error, Pattern, Selection, Status};
use crate::os::perf::Task;

pub fn run(mut settings: Settings, options: SelftestOptions) -> Result<ExitCode, Error> {
    let write = settings.output.checklist_writer("selftest")?;
    let user_kernel =
        options.code_object.zip(options.kernel).map(|(source, name)| UserKernel { source, name });
    let survey = settings.open_sampler()?.survey()?;
    if let Some(kernel) = &user_kernel {
        kernel.check(&survey).map_err(Error::usage)?;
    }
    let backends = &settings.plan.backends;
    let gpus = find_gpus(&backends.root)?;
    let smi = Smi::new(backends.smi);

    let mut checks = Vec::new();
    for agent in &survey.agents {
        let identity = &agent.agent.identity;
        let is_whole = identity.partition.is_none();
        let gpu = gpus.iter().find(|gpu| Some(gpu.pci) == identity.pci);
        let mut of_agent = match gpu {
            _ if agent.id() == AgentId::Cpu => vec![cpu::examine(backends)?],
            // Its partitions are tested, each on its own.
            Some(gpu) if is_whole && !gpu.partitions().is_empty() => Vec::new(),
            Some(_) => amd::selftest::examine(
                agent,
                user_kernel.as_ref(),
                settings.force,
                |metrics, work| count(backends, agent.id(), metrics, work),
            )?,
            None => {
                vec![Check::new("counters", Status::Skipped, "there are kernels only for AMD GPUs")]
            }
        };
        if let Some(gpu) = gpu.filter(|_| is_whole) {
            of_agent.extend(xgmi::selftest::examine(smi.links_of(&backends.root, gpu)));
        }
        checks.extend(of_agent.into_iter().map(|check| check.on(agent.id())));
    }
    write(checks)
}

/// The exact totals of `metrics` on one agent over `work`, which is done once for each pass.
fn count(
    backends: &Backends,
    agent: AgentId,
    metrics: &[&str],
    mut work: impl FnMut() -> bool,
) -> Result<AgentFrame, Error> {
    let patterns = metrics.iter().map(|metric| Pattern::new(metric)).collect();
    let plan = Plan {
        backends: backends.clone(),
        agents: vec![agent.to_string()],
        interval: INTERVAL,
        selection: Selection::new(false, Some(patterns)),
        ..Plan::default()
    };
    let task = TaskProvider::new(Task::this_thread(), true);
    let frame = Session::open(plan, task)?.measure(true, || Ok(work()))?;
    frame.agent(agent).cloned().ok_or_else(|| Error::Other(format!("{agent} has gone")))
}
