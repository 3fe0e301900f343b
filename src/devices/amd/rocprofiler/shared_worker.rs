//! What the counter sources of all GPUs share: one counting worker, and each chip's catalogue.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use super::catalogue::{Chip, built_in_definitions, counter_set};
use super::offer::SdkOffer;
use crate::devices::amd::Gpu;
use crate::devices::sleep::RuntimeStatus;
use crate::model::{Agent, AgentId, Catalogue, GapKind, Origin, Selection};
use crate::sampler::Source;
use crate::sampler::counters::{CounterSet, Listed, Meter, OnDemand, Unavailable};
use crate::sampler::worker::{Definition, Launch, Target, Worker};

/// The worker's argument for this vendor.
pub const WORKER: &str = "rocprofiler";
pub const START_LIMIT: Duration = Duration::from_secs(20);
const CALL_LIMIT: Duration = Duration::from_secs(2);

const CAUTION: &str = "hardware counters hold a queue on each GPU that they watch, which has cost \
                       latency-bound jobs up to 15%, and they keep other profilers out";

/// A GPU or partition that ROCm can use.
pub struct Member {
    pub agent: AgentId,
    pub target: Target,
    pub chip: Chip,
    pub hip_index: u32,
    /// The PCI device's directory.
    pub device: PathBuf,
    pub is_partition: bool,
}

impl Member {
    /// Counting turns such a part's Peak TOPS Limiter off, and quick toggles can crash its firmware.
    pub fn has_tops_limiter(&self) -> bool {
        self.device.join("ptl").exists()
    }
}

#[derive(Clone)]
pub struct Fleet {
    pub(super) worker: Worker,
    members: Arc<Mutex<Vec<Weak<Member>>>>,
    /// Our own short list, or with `true` AMD's whole one.
    sets: Arc<Mutex<BTreeMap<(Chip, bool), Listed>>>,
    /// Held while AMD's list is fetched, so that alike GPUs fetch it once.
    listing: Arc<Mutex<()>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Fleet {
    pub fn new() -> Self {
        let worker = Worker::new(launch(&[]));
        Self { worker, members: Arc::default(), sets: Arc::default(), listing: Arc::default() }
    }

    /// A source for each watched compute agent of `gpu`.
    pub fn sources(&self, gpu: &Gpu, agents: &[Arc<Agent>]) -> Vec<Box<dyn Source>> {
        if let ([], [agent], Some(arch)) = (&gpu.parts[..], agents, gpu.arch()) {
            let cause =
                "KFD does not list this GPU, so ROCm cannot count on it; try `--pmc 'grbm.*'`";
            let set = Arc::new(
                counter_set(&Chip::new(&arch, |_| None), &built_in_definitions(&arch)).build(),
            );
            return vec![Box::new(Meter::new(
                agent.id,
                set,
                Unavailable(GapKind::Unsupported.because(cause)),
            ))];
        }
        let sources = gpu.parts.iter().filter_map(|part| {
            let agent =
                agents.iter().find(|a| a.identity.hip_index == Some(part.node.hip_index))?;
            let member = Arc::new(Member {
                agent: agent.id,
                target: Target { pci: gpu.pci, partition: part.index },
                chip: Chip::new(&part.node.arch()?, |key| part.node.property(key)),
                hip_index: part.node.hip_index,
                device: gpu.directory.clone(),
                is_partition: agent.identity.partition.is_some(),
            });
            lock(&self.members).push(Arc::downgrade(&member));
            Some(Box::new(OnDemand::new(agent.id, SdkOffer::new(self.clone(), member)))
                as Box<dyn Source>)
        });
        sources.collect()
    }

    pub(super) fn built_in(&self, chip: &Chip) -> Arc<CounterSet> {
        let listed = || (build(chip, &built_in_definitions(&chip.arch)), None);
        lock(&self.sets).entry((chip.clone(), false)).or_insert_with(listed).0.clone()
    }

    pub(super) fn full(&self, member: &Member) -> Listed {
        let (key, _one_at_a_time) = ((member.chip.clone(), true), lock(&self.listing));
        if let Some(listed) = lock(&self.sets).get(&key) {
            return listed.clone();
        }
        let listed = match listing_worker().list(member.target) {
            Ok(definitions) => (build(&member.chip, &definitions), None),
            Err(gap) => (self.built_in(&member.chip), Some(gap)),
        };
        lock(&self.sets).insert(key, listed.clone());
        listed
    }

    /// Shows the worker only the waking GPUs with counters selected: any that it sees gets a queue.
    pub(super) fn confine_to(&self, selection: &Selection) {
        let mut members = lock(&self.members);
        members.retain(|member| member.strong_count() > 0);
        let live: Vec<_> = members.iter().filter_map(Weak::upgrade).collect();
        drop(members);
        let is_wanted = |member: &Arc<Member>| {
            let listed = lock(&self.sets).get(&(member.chip.clone(), true)).cloned();
            let set = listed.map_or_else(|| self.built_in(&member.chip), |(set, _)| set);
            needs_hardware(&set.catalogue, member.agent, selection)
                && RuntimeStatus::of(&member.device).check_awake().is_ok()
        };
        let mut wanted: Vec<_> = live.into_iter().filter(is_wanted).collect();
        wanted.sort_by_key(|member| member.hip_index);
        self.worker.relaunch_as(launch(&wanted));
    }
}

/// A worker that sees no GPU. It can list counters, at no cost to any job.
pub fn listing_worker() -> Worker {
    Worker::new(launch(&[]))
}

fn build(chip: &Chip, definitions: &[Definition]) -> Arc<CounterSet> {
    let mut builder = counter_set(chip, definitions);
    builder.cost_note(CAUTION);
    Arc::new(builder.build())
}

fn needs_hardware(catalogue: &Catalogue, agent: AgentId, selection: &Selection) -> bool {
    let is_constant =
        |origin: &Origin| matches!(origin, Origin::Derived { inputs, .. } if inputs.is_empty());
    catalogue
        .choice(agent, selection)
        .metrics
        .iter()
        .any(|&at| !is_constant(&catalogue.metrics[at].origin))
}

fn launch(members: &[Arc<Member>]) -> Launch {
    let visible: Vec<_> = members.iter().map(|member| member.hip_index.to_string()).collect();
    // Locking once makes each restart a hundred times quicker, but can leave a limiter off for good.
    let locks_once = !members.is_empty() && !members.iter().any(|member| member.has_tops_limiter());
    let mut environment: Vec<(_, Option<OsString>)> = vec![
        ("ROCR_VISIBLE_DEVICES", Some(visible.join(",").into())),
        ("ROCPROFILER_DEVICE_LOCK_AT_START", locks_once.then(|| "1".into())),
        // The only sign of a competing profiler is a warning on standard error.
        ("ROCPROFILER_LOG_LEVEL", Some("warning".into())),
    ];
    let cleared = [
        "ROCPROFILER_LOG_DIR",
        "ROCPROFILER_REGISTER_ENABLED",
        "ROCPROFILER_REGISTER_LIBRARY",
        "ROCP_TOOL_LIBRARIES",
        "HSA_TOOLS_LIB",
        "HIP_VISIBLE_DEVICES",
        "CUDA_VISIBLE_DEVICES",
    ];
    environment.extend(cleared.into_iter().map(|name| (name, None)));
    let targets = members.iter().map(|member| member.target.kfd_address().to_string());
    Launch {
        title: "rocprofiler-sdk",
        arguments: [WORKER.to_owned()].into_iter().chain(targets).collect(),
        environment,
        start_limit: START_LIMIT,
        call_limit: CALL_LIMIT,
    }
}
