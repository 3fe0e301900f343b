//! Which GPUs count as the user's own.

use std::env;

use crate::model::{Agent, AgentFrame, AgentId, Frame, Task};

/// Each narrows the list that those before it leave.
const AMD_VARIABLES: [&[&str]; 2] =
    [&["ROCR_VISIBLE_DEVICES"], &["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"]];
const NVIDIA_VARIABLES: [&[&str]; 1] = [&["CUDA_VISIBLE_DEVICES"]];

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Mine {
    /// Those on which this user has a process
    User,
    /// Those on which the Slurm job in SLURM_JOB_ID has a process
    Job,
    /// Those that ROCR_, HIP_ or CUDA_VISIBLE_DEVICES leaves visible
    Visible,
}

#[derive(Debug, Clone, Default)]
pub struct Owner {
    pub uid: u32,
    pub job: Option<String>,
    /// The visible-devices variables that are set.
    pub variables: Vec<(&'static str, String)>,
}

impl Owner {
    pub fn of_this_process() -> Self {
        let names = AMD_VARIABLES.into_iter().flatten();
        // Whoever ran sudo means their own jobs, not root's.
        let uid = rustix::process::getuid().as_raw();
        let behind_sudo =
            env::var("SUDO_UID").ok().filter(|_| uid == 0).and_then(|uid| uid.parse().ok());
        Self {
            uid: behind_sudo.unwrap_or(uid),
            job: env::var("SLURM_JOB_ID").ok().map(|id| id.trim().into()),
            variables: names.filter_map(|&name| Some((name, env::var(name).ok()?))).collect(),
        }
    }

    /// Fails where nothing says which GPUs are meant.
    pub fn check(&self, mine: Mine) -> Result<(), &'static str> {
        match mine {
            Mine::Job if self.job.is_none() => Err("SLURM_JOB_ID is not set"),
            Mine::Visible if self.variables.is_empty() => {
                Err("none of ROCR_, HIP_ and CUDA_VISIBLE_DEVICES is set")
            }
            _ => Ok(()),
        }
    }

    pub fn runs(&self, mine: Mine, task: &Task) -> bool {
        match mine {
            Mine::User => task.uid == Some(self.uid),
            Mine::Job => task.job.is_some() && task.job == self.job,
            Mine::Visible => true,
        }
    }

    /// The user's own GPUs and partitions, each partition with its GPU, and the CPU.
    pub fn agents(&self, mine: Mine, frame: &Frame) -> Vec<AgentId> {
        let is_used =
            |agent: &&AgentFrame| agent.processes.list.iter().any(|p| self.runs(mine, &p.task));
        let own: Vec<_> = match mine {
            Mine::Visible => self.visible(frame),
            _ => frame.agents.iter().filter(is_used).map(AgentFrame::id).collect(),
        };
        let all = frame.agents.iter().map(AgentFrame::id);
        all.filter(|&id| {
            id == AgentId::Cpu || own.iter().any(|one| *one == id || one.parent() == Some(id))
        })
        .collect()
    }

    pub fn narrow(&self, mine: Mine, mut frame: Frame) -> Frame {
        let own = self.agents(mine, &frame);
        frame.retain_agents(|agent| own.contains(&agent.id()));
        frame
            .agents
            .iter_mut()
            .for_each(|agent| agent.processes.list.retain(|p| self.runs(mine, &p.task)));
        frame
    }

    fn visible(&self, frame: &Frame) -> Vec<AgentId> {
        let agents = || frame.agents.iter().map(|agent| &*agent.agent);
        let mut amd: Vec<_> = agents().filter(|agent| agent.identity.hip_index.is_some()).collect();
        amd.sort_by_key(|agent| agent.identity.hip_index);
        let is_nvidia = |agent: &&Agent| {
            agent.identity.arch.as_ref().is_some_and(|arch| arch.starts_with("sm_"))
        };
        let nvidia = agents().filter(is_nvidia).collect();
        let vendors = [(amd, &AMD_VARIABLES[..]), (nvidia, &NVIDIA_VARIABLES[..])];
        let narrowed = vendors.into_iter().flat_map(|(agents, variables)| {
            variables
                .iter()
                .filter_map(|names| self.first_set(names))
                .fold(agents, |left, list| chosen(&left, list))
        });
        narrowed.map(|agent| agent.id).collect()
    }

    fn first_set(&self, names: &[&str]) -> Option<&str> {
        let value = |name: &&str| self.variables.iter().find(|(own, _)| own == name);
        names.iter().find_map(value).map(|(_, list)| list.as_str())
    }
}

/// As in the runtimes, a list of indices and UUID prefixes ends at its first bad or repeated entry.
fn chosen<'a>(agents: &[&'a Agent], list: &str) -> Vec<&'a Agent> {
    let mut chosen: Vec<&Agent> = Vec::new();
    for entry in list.split(',').map(|entry| entry.trim().to_lowercase()) {
        let by_uuid = || {
            let begins = |agent: &&&Agent| {
                agent.identity.uuid.as_ref().is_some_and(|id| id.to_lowercase().starts_with(&entry))
            };
            let mut matches = agents.iter().filter(begins);
            matches.next().filter(|_| entry.starts_with("gpu-") && matches.next().is_none())
        };
        match entry.parse().map_or_else(|_| by_uuid(), |index: usize| agents.get(index)) {
            Some(agent) if chosen.iter().all(|other| other.id != agent.id) => chosen.push(agent),
            _ => break,
        }
    }
    chosen
}
