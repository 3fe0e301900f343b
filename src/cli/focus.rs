//! Which of the processes on the GPUs belong to one job.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use crate::model::{AgentId, Frame};
use crate::os::process::ancestors;

pub struct Focus {
    proc: PathBuf,
    pub pid: u32,
    /// We started the job, so a process that cannot be identified is taken to be part of it.
    is_our_own: bool,
    examined: HashSet<u32>,
    /// Whether a process of the job was on a GPU in the last frame.
    is_on_gpu: bool,
    pub pids: BTreeSet<u32>,
    pub agents: BTreeSet<AgentId>,
}

impl Focus {
    pub fn new(root: &Path, pid: u32, is_our_own: bool) -> Self {
        let proc = root.join("proc");
        Self {
            proc,
            pid,
            is_our_own,
            examined: HashSet::new(),
            is_on_gpu: false,
            pids: BTreeSet::new(),
            agents: BTreeSet::new(),
        }
    }

    pub fn exists(&self) -> bool {
        self.is_on_gpu || self.proc.join(self.pid.to_string()).exists()
    }

    /// The pid may be that of the job's launcher, of a process on a GPU, or of one of its workers.
    pub fn update(&mut self, frame: &Frame) {
        self.is_on_gpu = false;
        for agent in &frame.agents {
            for info in agent.processes.list.iter().map(|process| &process.info) {
                let descends = |pid, from| ancestors(&self.proc, pid).any(|it| it == from);
                let is_related = || match info.name {
                    _ if info.pid == self.pid => true,
                    None => self.is_our_own,
                    Some(_) => {
                        descends(info.pid, self.pid)
                            || (!self.is_our_own && descends(self.pid, info.pid))
                    }
                };
                if !self.examined.contains(&info.pid) && is_related() {
                    self.pids.insert(info.pid);
                }
                self.examined.insert(info.pid);
                if self.pids.contains(&info.pid) {
                    self.is_on_gpu = true;
                    self.agents.insert(agent.id());
                }
            }
        }
    }
}
