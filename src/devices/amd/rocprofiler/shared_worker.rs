//! What the counter sources of all GPUs share: one counting worker, and each chip's catalogue.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::access::check_order;
use super::backend::{ChipCounters, ComputeAgent, SdkBackend};
use super::catalogue::{Chip, built_in_definitions, counter_set};
use crate::devices::amd::Gpu;
use crate::devices::amd::rocm::kfd_address;
use crate::model::{Agent, GapKind, Selection};
use crate::sampler::Source;
use crate::sampler::counters::{Guarded, Meter, OnDemand};
use crate::sampler::worker::{CounterWorker, Launch, Target, Worker, WorkerCounters};

pub const SERVICE: &str = "rocprofiler";

pub struct SharedWorker {
    pub(super) worker: CounterWorker,
    agents: Mutex<Vec<Weak<ComputeAgent>>>,
    chips: Mutex<BTreeMap<Chip, Arc<ChipCounters>>>,
}

impl SharedWorker {
    pub fn new() -> Arc<Self> {
        let worker = Worker::new(launch(&[]));
        Arc::new(Self { worker, agents: Mutex::default(), chips: Mutex::default() })
    }

    /// A source for each `watched` compute agent of `gpu`.
    pub fn sources(self: &Arc<Self>, gpu: &Gpu, watched: &[Arc<Agent>]) -> Vec<Box<dyn Source>> {
        if gpu.parts.is_empty()
            && let [agent] = watched
            && let Some(arch) = gpu.arch()
        {
            let set =
                counter_set(&Chip::new(&arch, |_| None), &built_in_definitions(&arch)).build();
            let gap = GapKind::Unsupported
                .because("KFD does not list this GPU, so ROCm cannot count on it")
                .with_fix("try `--pmc 'grbm.*'`");
            // Its counters are listed all the same, so that selecting one shows why it cannot run.
            let target = Target::whole(gpu.pci);
            let counters = WorkerCounters::new(self.worker.clone(), target, set.catalogue.clone());
            let refused = Guarded::new(counters, move || Err(gap.clone()));
            return vec![Box::new(Meter::new(agent.id, Arc::new(set), refused))];
        }
        let mut sources: Vec<Box<dyn Source>> = Vec::new();
        for part in &gpu.parts {
            let partition = gpu.whole().is_none().then_some(part.index);
            let agent = watched.iter().find(|agent| agent.identity.partition == partition);
            let (Some(agent), Some(arch)) = (agent, part.node.arch()) else { continue };
            let chip = Chip::new(&arch, |key| part.node.property(key));
            let counters =
                self.chips.lock().entry(chip.clone()).or_insert_with_key(ChipCounters::new).clone();
            let compute_agent = Arc::new(ComputeAgent {
                id: agent.id,
                target: Target { pci: gpu.pci, partition: part.index },
                chip,
                counters,
                hip_index: check_order(&part.node),
                device: gpu.directory.clone(),
                is_partition: agent.identity.partition.is_some(),
            });
            self.agents.lock().push(Arc::downgrade(&compute_agent));
            let backend = SdkBackend::new(self.clone(), compute_agent);
            sources.push(Box::new(OnDemand::new(agent.id, backend)));
        }
        sources
    }

    /// Shows the worker only GPUs that are awake and have counters selected: each gets a queue.
    pub(super) fn choose_gpus(&self, selection: &Selection) {
        self.agents.lock().retain(|agent| agent.strong_count() > 0);
        let mut agents: Vec<_> = self.agents.lock().iter().filter_map(Weak::upgrade).collect();
        agents.retain(|agent| agent.should_count(selection));
        agents.sort_by_key(|agent| agent.hip_index.as_ref().ok().copied());
        self.worker.relaunch_as(launch(&agents));
    }
}

/// A worker that sees no GPU. It can list counters, at no cost to any job.
pub fn listing_worker() -> CounterWorker {
    Worker::new(launch(&[]))
}

fn launch(agents: &[Arc<ComputeAgent>]) -> Launch {
    let visible: Vec<_> =
        agents.iter().flat_map(|agent| &agent.hip_index).map(u32::to_string).collect();
    // Locking once makes each restart a hundred times quicker, but can leave a limiter off for good.
    let locks_once = !agents.is_empty() && !agents.iter().any(|agent| agent.has_tops_limiter());
    let environment: Vec<(_, Option<OsString>)> = vec![
        ("ROCR_VISIBLE_DEVICES", Some(visible.join(",").into())),
        ("ROCPROFILER_DEVICE_LOCK_AT_START", locks_once.then(|| "1".into())),
        // The only sign of a competing profiler is a warning on standard error.
        ("ROCPROFILER_LOG_LEVEL", Some("warning".into())),
        ("ROCPROFILER_LOG_DIR", None),
        ("ROCPROFILER_REGISTER_ENABLED", None),
        ("ROCPROFILER_REGISTER_LIBRARY", None),
        ("ROCP_TOOL_LIBRARIES", None),
        ("HSA_TOOLS_LIB", None),
        ("HIP_VISIBLE_DEVICES", None),
        ("CUDA_VISIBLE_DEVICES", None),
    ];
    let mut arguments = vec![SERVICE.to_owned()];
    arguments.extend(agents.iter().map(|agent| kfd_address(agent.target).to_string()));
    Launch {
        title: "rocprofiler-sdk",
        arguments,
        environment,
        start_timeout: Duration::from_secs(20),
        call_timeout: Duration::from_secs(2),
    }
}
