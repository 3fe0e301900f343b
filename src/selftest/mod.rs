//! Checks each agent's counters against answers that are known beforehand.

mod cpu;
mod hardware;
mod links;

pub use self::hardware::OwnKernel;

use crate::error::Failure;
use crate::export::{Check, Status};
use crate::measure::{INTERVAL, Session};
use crate::model::{AgentFrame, AgentId, Frame, Gap, GapKind, Pattern, Selection};
use crate::sampler::Settings;
use crate::sources::World;
use crate::sources::amd::find_gpus;
use crate::sources::cpu::TaskProvider;
use crate::sources::perf::Task;
use crate::sources::smi::Smi;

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
            Some(_) => hardware::examine(world, agent, own, force)?,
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
fn count(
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

/// Passes if the total of `metric` lies within `bounds`.
fn compare(name: &str, totals: &AgentFrame, metric: &str, bounds: [f64; 2]) -> Check {
    let undefined =
        || Err(GapKind::Unsupported.because(format!("{metric} is not defined for this chip")));
    match totals.reading(metric).map_or_else(undefined, |reading| reading.value.clone()) {
        Err(gap) => of_gap(name, &gap),
        Ok(total) => {
            let [least, most] = bounds.map(f64::round);
            let expected =
                if least == most { least.to_string() } else { format!("{least} to {most}") };
            let status = if (least..=most).contains(&total) { Status::Pass } else { Status::Fail };
            Check::new(name, status, format!("{metric}: expected {expected}, measured {total}"))
        }
    }
}

/// What the machine does not have or allow is skipped. Any other gap is a failure.
fn of_gap(name: &str, gap: &Gap) -> Check {
    let is_absent = matches!(gap.kind, GapKind::Unsupported | GapKind::Denied | GapKind::Asleep);
    Check::of_gap(name, if is_absent { Status::Skipped } else { Status::Fail }, gap)
}
