//! Connects one GPU or partition to the shared worker.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use super::assets::Architecture;
use super::counters::SdkCounters;
use super::{Chip, SharedWorker, built_in_definitions, counter_set, listing_worker};
use crate::devices::sleep::RuntimeStatus;
use crate::model::planner::demand;
use crate::model::{AgentId, Catalogue, Gap, Selection};
use crate::sampler::Request;
use crate::sampler::counters::{CounterBackend, CounterSet, Guarded};
use crate::sampler::worker::{Definition, Target};

const COST_NOTE: &str = "hardware counters hold a queue on each GPU that they watch, which has \
                         cost latency-bound jobs up to 15%, and they keep other profilers out";

/// The counters of one kind of chip, which alike GPUs share.
pub struct ChipCounters {
    built_in: Arc<CounterSet>,
    full: OnceLock<Result<Arc<CounterSet>, Gap>>,
}

impl ChipCounters {
    pub fn new(chip: &Chip) -> Arc<Self> {
        let built_in = build_set(chip, &built_in_definitions(&chip.arch));
        Arc::new(Self { built_in, full: OnceLock::new() })
    }
}

fn build_set(chip: &Chip, definitions: &[Definition]) -> Arc<CounterSet> {
    let mut builder = counter_set(chip, definitions);
    let note = match &Architecture::of(&chip.arch).warning {
        Some(warning) => format!("{COST_NOTE}; {warning}"),
        None => COST_NOTE.to_owned(),
    };
    builder.catalogue.cost_note = Some(note.into());
    Arc::new(builder.build())
}

/// A GPU or partition that KFD lists.
pub struct ComputeAgent {
    pub id: AgentId,
    pub target: Target,
    pub chip: Chip,
    pub counters: Arc<ChipCounters>,
    /// Or why the SDK must not count on it.
    pub hip_index: Result<u32, Gap>,
    /// The PCI device's directory.
    pub device: PathBuf,
    pub is_partition: bool,
}

impl ComputeAgent {
    /// Counting turns such a part's Peak TOPS Limiter off, and quick toggles can crash its firmware.
    pub fn has_tops_limiter(&self) -> bool {
        self.device.join("ptl").exists()
    }

    /// Whether it is awake, and `selection` takes any of its slots.
    pub fn should_count(&self, selection: &Selection) -> bool {
        let full = self.counters.full.get().and_then(|set| set.as_ref().ok());
        let catalogue = &full.unwrap_or(&self.counters.built_in).catalogue;
        let slots = demand(catalogue, &catalogue.choice(self.id, selection).metrics);
        self.hip_index.is_ok()
            && slots.iter().any(|&taken| taken > 0)
            && RuntimeStatus::of(&self.device).check_awake().is_ok()
    }
}

pub struct SdkBackend {
    shared: Arc<SharedWorker>,
    agent: Arc<ComputeAgent>,
    status: RuntimeStatus,
    /// The selection, and whether this GPU was awake, when the worker's GPUs were last chosen.
    last_seen: Option<(Arc<Selection>, bool)>,
}

impl SdkBackend {
    pub fn new(shared: Arc<SharedWorker>, agent: Arc<ComputeAgent>) -> Self {
        Self { shared, status: RuntimeStatus::of(&agent.device), agent, last_seen: None }
    }
}

impl CounterBackend for SdkBackend {
    fn built_in_set(&self) -> Arc<CounterSet> {
        self.agent.counters.built_in.clone()
    }

    fn full_set(&mut self) -> Result<Arc<CounterSet>, Gap> {
        // The SDK lists nothing for such a GPU, and alike GPUs must not inherit that.
        self.agent.hip_index.clone()?;
        let fetch = || Ok(build_set(&self.agent.chip, &listing_worker().list(self.agent.target)?));
        self.agent.counters.full.get_or_init(fetch).clone()
    }

    fn counters(&self, catalogue: Arc<Catalogue>) -> Guarded {
        let counters = SdkCounters::new(self.shared.worker.clone(), self.agent.clone(), catalogue);
        let mut status = RuntimeStatus::of(&self.agent.device);
        let hip_index = self.agent.hip_index.clone();
        Guarded::new(counters, move || hip_index.clone().and_then(|_| status.check_awake()))
    }

    fn prepare(&mut self, Request { selection, .. }: &Request) {
        let is_awake = self.status.check_awake().is_ok();
        match self.last_seen.replace((selection.clone(), is_awake)) {
            Some((old, was_awake)) if Arc::ptr_eq(&old, selection) && was_awake == is_awake => {}
            _ => self.shared.choose_gpus(selection),
        }
    }
}
