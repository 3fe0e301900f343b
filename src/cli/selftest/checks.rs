//! Checks each agent's counters against answers that are known beforehand.

use super::cpu;
use crate::devices::World;
use crate::devices::amd::find_gpus;
pub use crate::devices::amd::selftest::{self as hardware, OwnKernel};
use crate::devices::amd::xgmi::{Smi, selftest as links};
use crate::devices::cpu::TaskProvider;
use crate::feed::run::{INTERVAL, Session};
use crate::model::{AgentFrame, AgentId, Check, Failure, Frame, Pattern, Selection, Status};
use crate::os::perf::Task;
use crate::sampler::Settings;

/// With `force`, it also runs kernels on a GPU that is busy.
pub fn examine(
    world: &World,
    survey: &Frame,
    own: Option<&OwnKernel>,
    force: bool,
) -> Result<Vec<Check>, Failure> {
    own.map(|own| own.check(survey)).transpose().map_err(Failure::Usage)?;
    let (gpus, smi) = (find_gpus(&world.root), Smi::new(world.smi));
    let mut checks = Vec::new();
    for agent in &survey.agents {
        let identity = &agent.agent.identity;
        let gpu = gpus.iter().find(|gpu| Some(gpu.pci) == identity.pci);
        let mut of_agent = match gpu {
            _ if agent.id() == AgentId::Cpu => vec![cpu::examine(world)?],
            // Its partitions are tested, each on its own.
            Some(gpu) if identity.partition.is_none() && !gpu.partitions().is_empty() => Vec::new(),
            Some(_) => hardware::examine(agent, own, force, |metrics, work| {
                count(world, agent.id(), metrics, work)
            })?,
            None => {
                vec![Check::new("counters", Status::Skipped, "there are kernels only for AMD GPUs")]
            }
        };
        if let Some(gpu) = gpu.filter(|_| identity.partition.is_none()) {
            of_agent.extend(links::examine(smi.links_of(&world.root, gpu)));
        }
        checks.extend(of_agent.into_iter().map(|check| check.on(agent.id())));
    }
    Ok(checks)
}

/// The exact totals of `metrics` on one agent over `work`, which is done once for each pass.
pub fn count(
    world: &World,
    agent: AgentId,
    metrics: &[&str],
    mut work: impl FnMut() -> bool,
) -> Result<AgentFrame, Failure> {
    let settings = Settings {
        interval: INTERVAL,
        selection: Selection::new(
            false,
            Some(metrics.iter().map(|metric| Pattern::new(metric)).collect()),
        ),
        agents: vec![agent.to_string()],
        ..Settings::default()
    };
    let providers = world.providers(Some(TaskProvider::new(Task::this_thread(), true)));
    let frame = Session::open(providers, settings, &[])?.measure(true, || Ok(work()))?;
    frame.agent(agent).cloned().ok_or_else(|| Failure::Other(format!("{agent} has gone")))
}
