//! Finds the job in a container, where drivers report pids of the host.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::family::Family;
use crate::devices::processes::Procfs;
use crate::model::display::pluralize;
use crate::model::{Gap, GapKind, Process, ProcessInfo};
use crate::sampler::worker::is_own_process;

const SEARCH_PERIOD: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct LocalClient {
    /// The processes here that have the device open, but for those that inherited it.
    candidates: Vec<Arc<ProcessInfo>>,
    next_search: Duration,
}

impl LocalClient {
    /// If the driver lists one process that is unknown here, and one process here uses the device
    /// without being listed, they are the same. Returns why any process is still unknown.
    pub fn identify(
        &mut self,
        processes: &mut [&mut Process],
        procfs: &mut Procfs,
        family: &Family,
        device: &str,
        now: Duration,
    ) -> Gap {
        let pids_that_are = |known| {
            let infos = processes.iter().map(|process| &process.info);
            BTreeSet::from_iter(infos.filter(|it| it.name.is_some() == known).map(|it| it.pid))
        };
        let (known, unknown) = (pids_that_are(true), pids_that_are(false));
        if unknown.is_empty() || procfs.has_host_pids {
            return GapKind::NotVisible.because("it is not in /proc");
        }
        if now >= self.next_search {
            self.next_search = now + SEARCH_PERIOD;
            let uses_device = |&pid: &u32| {
                !is_own_process(pid) && procfs.uses_device(pid, device.as_bytes()).unwrap_or(false)
            };
            let users: BTreeSet<_> = family.pids().filter(uses_device).collect();
            let has_inherited = |pid| family.parent(pid).is_some_and(|it| users.contains(&it));
            let first = users.iter().filter(|&&pid| !has_inherited(pid) && !known.contains(&pid));
            // Without a start time, it is never sent a signal on the strength of this inference.
            let describe = |&pid| Arc::new(ProcessInfo { started: None, ..procfs.describe(pid) });
            self.candidates = first.map(describe).collect();
        }
        if let ([only], 1) = (&self.candidates[..], unknown.len()) {
            for process in processes.iter_mut().filter(|process| process.info.name.is_none()) {
                process.info = only.clone();
            }
        }
        let theirs = pluralize(unknown.len(), "pid", "pids");
        let ours = pluralize(self.candidates.len(), "process", "processes");
        GapKind::NotVisible
            .because(format!("the driver gives {theirs} of the host, for {ours} of this container"))
            .with_fix("run the container with `--pid=host`")
    }
}
