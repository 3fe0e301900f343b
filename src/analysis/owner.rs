//! Which GPUs count as the user's own, for `--mine`.

use strum::{EnumMessage, IntoStaticStr, VariantArray};

use crate::model::{Agent, AgentFrame, AgentId, Frame, ProcessInfo, Vendor};

const ROCR: &str = "ROCR_VISIBLE_DEVICES";
const HIP: &str = "HIP_VISIBLE_DEVICES";
const CUDA: &str = "CUDA_VISIBLE_DEVICES";

#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum OwnedBy {
    /// Those on which this user has a process
    User,
    /// Those on which the Slurm job in SLURM_JOB_ID has a process
    Job,
    /// Those that ROCR_, HIP_ or CUDA_VISIBLE_DEVICES leaves visible
    Visible,
}

/// The user who runs the monitor.
#[derive(Debug, Clone, Default)]
pub struct Owner {
    pub uid: u32,
    pub job: Option<String>,
    /// Those of [`Self::VARIABLES`] that are set.
    pub variables: Vec<(&'static str, String)>,
}

impl Owner {
    pub const VARIABLES: [&str; 3] = [ROCR, HIP, CUDA];

    /// Fails where nothing says which GPUs are meant.
    pub fn check(&self, by: OwnedBy) -> Result<(), &'static str> {
        match by {
            OwnedBy::Job if self.job.is_none() => Err("SLURM_JOB_ID is not set"),
            OwnedBy::Visible if self.variables.is_empty() => {
                Err("none of ROCR_, HIP_ and CUDA_VISIBLE_DEVICES is set")
            }
            _ => Ok(()),
        }
    }

    pub fn owns(&self, by: OwnedBy, process: &ProcessInfo) -> bool {
        match by {
            OwnedBy::User => process.uid == Some(self.uid),
            OwnedBy::Job => process.job.is_some() && process.job == self.job,
            OwnedBy::Visible => true,
        }
    }

    /// The user's own GPUs and partitions, the GPUs of those partitions, and the CPU.
    pub fn agents(&self, by: OwnedBy, frame: &Frame) -> Vec<AgentId> {
        let is_used =
            |agent: &&AgentFrame| agent.processes.list.iter().any(|p| self.owns(by, &p.info));
        let own: Vec<_> = match by {
            OwnedBy::Visible => self.visible(frame),
            _ => frame.agents.iter().filter(is_used).map(AgentFrame::id).collect(),
        };
        let is_kept = |&id: &AgentId| {
            id == AgentId::Cpu || own.iter().any(|one| *one == id || one.parent() == Some(id))
        };
        frame.agents.iter().map(AgentFrame::id).filter(is_kept).collect()
    }

    /// Removes the agents, processes and events of others.
    pub fn filter(&self, by: OwnedBy, frame: &mut Frame) {
        self.keep(by, &self.agents(by, frame), frame);
    }

    /// Like [`Self::filter`], where the agents that are `own` are known from other frames.
    pub fn keep(&self, by: OwnedBy, own: &[AgentId], frame: &mut Frame) {
        frame.retain_agents(|agent| own.contains(&agent.id()));
        for agent in &mut frame.agents {
            agent.processes.list.retain(|process| self.owns(by, &process.info));
        }
        frame.remove_stray_stacks();
    }

    fn visible(&self, frame: &Frame) -> Vec<AgentId> {
        let agents = || frame.agents.iter().map(|agent| &*agent.agent);
        let mut amd: Vec<_> = agents().filter(|agent| agent.identity.hip_index.is_some()).collect();
        amd.sort_by_key(|agent| agent.identity.hip_index);
        // HIP's list counts only the GPUs that ROCr's leaves.
        let amd = apply_list(amd, self.variable(ROCR));
        let amd = apply_list(amd, self.variable(HIP).or(self.variable(CUDA)));

        // CUDA does not number a GPU that NVML cannot reach, of which we know no architecture.
        let is_cuda = |agent: &&Agent| {
            agent.identity.vendor == Some(Vendor::Nvidia) && agent.identity.arch.is_some()
        };
        // Nor does it number MIG instances. They come last, so that only their UUIDs find them.
        let mut nvidia = Vec::from_iter(agents().filter(is_cuda));
        nvidia.sort_by_key(|agent| agent.id.parent().is_some());
        let chosen = Vec::from_iter(apply_list(nvidia, self.variable(CUDA)).iter().map(|it| it.id));
        let instances = chosen.iter().flat_map(|&gpu| frame.partitions_of(gpu)).map(AgentFrame::id);
        amd.iter().map(|agent| agent.id).chain(chosen.iter().copied()).chain(instances).collect()
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.variables.iter().find(|(own, _)| *own == name).map(|(_, list)| list.as_str())
    }
}

/// As in the runtimes, a list of indices and UUID prefixes ends at its first bad or repeated entry.
fn apply_list<'a>(agents: Vec<&'a Agent>, list: Option<&str>) -> Vec<&'a Agent> {
    let Some(list) = list else { return agents };
    let mut chosen: Vec<&Agent> = Vec::new();
    for entry in list.split(',').map(|entry| entry.trim().to_lowercase()) {
        let agent = match entry.parse::<usize>() {
            Ok(index) => agents.get(index).copied().filter(|agent| !is_mig_instance(agent)),
            Err(_) if entry.contains('/') => find_by_instance_id(&agents, &entry),
            Err(_) => find_by_uuid(&agents, &entry),
        };
        match agent {
            Some(agent) if chosen.iter().all(|other| other.id != agent.id) => chosen.push(agent),
            _ => break,
        }
    }
    chosen
}

fn is_mig_instance(agent: &Agent) -> bool {
    agent.identity.vendor == Some(Vendor::Nvidia) && agent.id.parent().is_some()
}

/// Reads the older name of a MIG instance, `MIG-GPU-UUID/GPU_INSTANCE/COMPUTE_INSTANCE`.
fn find_by_instance_id<'a>(agents: &[&'a Agent], entry: &str) -> Option<&'a Agent> {
    let mut parts = entry.strip_prefix("mig-")?.split('/');
    let gpu = find_by_uuid(agents, parts.next()?)?.id;
    let id = parts.next()?.parse().ok()?;
    agents
        .iter()
        .copied()
        .find(|it| it.id.parent() == Some(gpu) && it.identity.partition == Some(id))
}

/// `None` unless exactly one UUID begins with `prefix`.
fn find_by_uuid<'a>(agents: &[&'a Agent], prefix: &str) -> Option<&'a Agent> {
    let has_prefix = |uuid: &String| uuid.to_lowercase().starts_with(prefix);
    let matching: Vec<_> = agents
        .iter()
        .filter(|agent| agent.identity.uuid.as_ref().is_some_and(has_prefix))
        .collect();
    match matching[..] {
        [only] if prefix.starts_with("gpu-") || prefix.starts_with("mig-") => Some(only),
        _ => None,
    }
}
