//! Adds to each process on a GPU what it and its descendants do on the host.

mod container;
pub mod family;
mod job;
mod quota;
mod server;
mod stat;
mod threads;

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use self::container::LocalClient;
use self::family::Family;
use self::job::Job;
use super::Procfs;
use crate::model::{Process, Processes, Reading, Usage, usage};
use crate::sampler::{GpuKey, ProcessScanner};

pub struct WithHostSide<S> {
    scanner: S,
    root: PathBuf,
    /// Every process that computes has this device open.
    device: &'static str,
    state: Option<State>,
}

struct State {
    procfs: Procfs,
    family: Family,
    local_client: LocalClient,
    jobs: HashMap<u32, Job>,
}

impl<S> WithHostSide<S> {
    pub fn new(scanner: S, root: PathBuf, device: &'static str) -> Self {
        Self { scanner, root, device, state: None }
    }
}

impl<S: ProcessScanner> ProcessScanner for WithHostSide<S> {
    fn scan(&mut self, now: Duration) -> io::Result<Vec<(GpuKey, Processes)>> {
        let mut found = self.scanner.scan(now)?;
        let mut processes: Vec<_> = found.iter_mut().flat_map(|(_, it)| &mut it.list).collect();
        if processes.is_empty() {
            self.state = None;
            return Ok(found);
        }
        let state = self.state.get_or_insert_with(|| State {
            procfs: Procfs::under(&self.root),
            family: Family::default(),
            local_client: LocalClient::default(),
            jobs: HashMap::new(),
        });
        state.family.update(&state.procfs, now)?;
        state.add_readings(&mut processes, self.device, now);
        Ok(found)
    }

    fn reset(&mut self) {
        self.scanner.reset();
        self.state = None;
    }
}

impl State {
    fn add_readings(&mut self, processes: &mut [&mut Process], device: &str, now: Duration) {
        let Self { procfs, family, local_client, jobs } = self;
        let why_unknown = local_client.identify(processes, procfs, family, device, now);
        let mut by_pid = HashMap::<u32, Vec<Reading>>::new();
        for process in processes {
            let pid = process.info.pid;
            if process.info.name.is_none() {
                process.readings.push(usage(Usage::Cpu, Err(why_unknown.clone())));
                continue;
            }
            let read = || jobs.entry(pid).or_default().read(procfs, family, pid, now);
            process.readings.extend_from_slice(by_pid.entry(pid).or_insert_with(read));
        }
        jobs.retain(|pid, _| by_pid.contains_key(pid));
    }
}
