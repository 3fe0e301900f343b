//! Chooses the providers that the sampler finds devices with.

use std::path::PathBuf;

use super::amd::AmdProvider;
use super::amd::xgmi::{Smi, SmiRoute};
use super::cpu::{CpuProvider, TaskProvider};
use super::demo::DemoProvider;
use super::nvidia::NvidiaProvider;
use crate::sampler::Provider;

/// What is sampled: the machine whose `/sys` and `/proc` are under `root`, or else the demo.
#[derive(Clone)]
pub struct Backends {
    pub root: PathBuf,
    pub smi: SmiRoute,
    pub demo: Option<DemoProvider>,
}

impl Default for Backends {
    fn default() -> Self {
        Self { root: "/".into(), smi: SmiRoute::Auto, demo: None }
    }
}

impl Backends {
    /// With a `task`, the CPU agent counts that task rather than the whole machine.
    pub fn providers(&self, task: Option<TaskProvider>) -> Vec<Box<dyn Provider>> {
        if let Some(demo) = self.demo {
            return vec![Box::new(demo)];
        }
        let cpu: Box<dyn Provider> = match task {
            Some(task) => Box::new(task),
            None => Box::new(CpuProvider::new(self.root.clone())),
        };
        vec![
            Box::new(AmdProvider::new(self.root.clone(), Smi::new(self.smi))),
            Box::new(NvidiaProvider::new(self.root.clone())),
            cpu,
            #[cfg(feature = "cli")]
            Box::new(super::stacks::StackProvider { root: self.root.clone() }),
        ]
    }
}
