//! Samples the Python stacks of the processes on the GPUs, and of their workers.
//!
//! A [`collector`] thread sets the pace, and the [`service`], a process of its own, does the reading.

mod code;
mod collector;
mod interpreter;
mod service;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use parking_lot::Mutex;

use self::collector::{Collected, Collector};
pub use self::service::{SERVICE, serve};
use crate::model::{Frame, Gap, GapKind, ProcessStacks};
use crate::sampler::{Device, Provider, StackSampler};

pub struct StackProvider {
    pub root: PathBuf,
}

impl Provider for StackProvider {
    fn scan(&mut self) -> io::Result<Vec<Device>> {
        Ok(Vec::new())
    }

    fn stack_sampler(&mut self) -> Option<Box<dyn StackSampler>> {
        Some(Box::new(PythonStacks { root: self.root.clone(), collected: None }))
    }
}

struct PythonStacks {
    root: PathBuf,
    /// `None` while there is no thread.
    collected: Option<Arc<Mutex<Collected>>>,
}

impl PythonStacks {
    fn collect(&mut self, pids: &BTreeSet<u32>) -> io::Result<Vec<ProcessStacks>> {
        if let Some(collected) = &self.collected {
            return Ok(collected.lock().take(pids));
        }
        let collected = Arc::<Mutex<Collected>>::default();
        let first = collected.lock().take(pids);
        let (root, shared) = (self.root.clone(), Arc::downgrade(&collected));
        thread::Builder::new()
            .name("stacks".into())
            .spawn(move || Collector::new(&root).run(&shared))?;
        self.collected = Some(collected);
        Ok(first)
    }
}

impl StackSampler for PythonStacks {
    fn take(&mut self, frame: &Frame, _: Duration) -> Vec<ProcessStacks> {
        let pids_that_are = |is_known| {
            let processes = frame.agents.iter().flat_map(|agent| &agent.processes.list);
            let alike = processes.filter(|process| process.info.name.is_some() == is_known);
            BTreeSet::from_iter(alike.map(|process| process.info.pid))
        };
        let with_gap = |pids: BTreeSet<u32>, gap: Gap| {
            let missing =
                |pid| ProcessStacks { gap: Some(gap.clone()), ..ProcessStacks::empty(pid) };
            Vec::from_iter(pids.into_iter().map(missing))
        };
        let known = pids_that_are(true);
        let mut stacks = self.collect(&known).unwrap_or_else(|error| {
            with_gap(known, GapKind::Error.because(format!("cannot start a thread: {error}")))
        });
        // Here, such a pid may be that of another process.
        stacks.extend(with_gap(pids_that_are(false), other_namespace()));
        stacks
    }

    fn stop(&mut self) {
        self.collected = None;
    }
}

fn other_namespace() -> Gap {
    GapKind::NotVisible
        .because("its pid is not one of this container or tree")
        .with_fix("run on the host, or in a container with `--pid=host`")
}
