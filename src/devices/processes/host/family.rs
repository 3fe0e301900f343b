//! Which process is whose child.
//!
//! Many kernels lack `/proc/PID/task/TID/children`, so each new process is asked once for its parent.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use super::stat::Stat;
use crate::devices::processes::Procfs;

/// Of more descendants, the rest are left out.
pub const MAX_DESCENDANTS: usize = 1024;
/// The time between two listings of `/proc` grows by a second for each this many processes.
const PIDS_PER_SECOND: usize = 1000;

#[derive(Default)]
pub struct Family {
    parents: HashMap<u32, u32>,
    children: HashMap<u32, Vec<u32>>,
    next_listing: Duration,
}

impl Family {
    pub fn update(&mut self, procfs: &Procfs, now: Duration) -> io::Result<()> {
        if now < self.next_listing {
            return Ok(());
        }
        let pids = procfs.pids()?;
        self.next_listing = now + Duration::from_secs((pids.len() / PIDS_PER_SECOND) as u64);
        let parent_of = |pid| {
            let read = || Stat::read(&procfs.directory(pid)).map_or(0, |stat| stat.parent);
            (pid, self.parents.get(&pid).copied().unwrap_or_else(read))
        };
        self.parents = pids.into_iter().map(parent_of).collect();
        self.children.clear();
        for (&pid, &parent) in &self.parents {
            self.children.entry(parent).or_default().push(pid);
        }
        Ok(())
    }

    pub fn pids(&self) -> impl Iterator<Item = u32> {
        self.parents.keys().copied()
    }

    pub fn parent(&self, pid: u32) -> Option<u32> {
        self.parents.get(&pid).copied().filter(|&parent| parent != 0)
    }

    /// Parents come before their children.
    pub fn descendants(&self, pid: u32) -> Vec<u32> {
        let mut found = vec![pid];
        let mut visited = 0;
        while visited < found.len() && found.len() <= MAX_DESCENDANTS {
            let children = self.children.get(&found[visited]).into_iter().flatten();
            found.extend(children.filter(|&&child| child != pid));
            visited += 1;
        }
        found.into_iter().skip(1).take(MAX_DESCENDANTS).collect()
    }
}
