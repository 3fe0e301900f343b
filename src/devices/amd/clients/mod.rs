//! Finds the processes on AMD GPUs, by joining KFD's and DRM's. None of these reads wakes a GPU.

mod compute;
mod descriptors;
mod fdinfo;
mod graphics;
mod memory;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use self::compute::{ComputeProcess, ComputeUsage};
use self::descriptors::{Descriptor, DescriptorScanner};
use self::fdinfo::ENGINES;
use self::graphics::{DrmUsage, EngineTimes};
use self::memory::Placement;
use super::Gpu;
use super::kfd::Node;
use crate::devices::processes::{ProcessInfoCache, Procfs, no_engine_time};
use crate::model::{GapKind, PciAddress, Process, ProcessInfo, Processes, Reading, Usage, usage};
use crate::os::sysfs::{numbers, text};
use crate::sampler::worker::is_own_process;
use crate::sampler::{GpuKey, Latest, ProcessScanner, SLOW_PERIOD};

pub const KFD_DEVICE: &str = "dev/kfd";
const NO_DESCRIPTORS: &str = "its DRM descriptors are not in view";
const OTHER_USERS: &str = "other users' graphics clients need root or CAP_SYS_PTRACE to be seen";
const HIDDEN: &str = "this container or job was not given the GPU, so the driver hides its compute processes and partitions";

/// How KFD and DRM refer to one GPU or partition.
#[derive(Debug, Clone, Copy)]
pub struct DriverIds {
    key: GpuKey,
    gpu_id: Option<u64>,
    render_minor: Option<u64>,
    compute_units: Option<u32>,
    placement: Placement,
    /// KFD does not show us its node, and so not which processes are on it.
    is_hidden: bool,
}

/// The GPU's, then each partition's.
pub fn driver_ids(gpu: &Gpu, is_hidden: bool) -> impl Iterator<Item = DriverIds> + use<'_> {
    let partitions = gpu.partitions().iter().map(|part| (Some(part.index), Some(&part.node)));
    let placement = Placement::of(gpu);
    std::iter::once((None, gpu.whole())).chain(partitions).map(move |(partition, node)| DriverIds {
        key: (gpu.pci, partition),
        gpu_id: node.and_then(|node| node.gpu_id),
        render_minor: node.and_then(Node::render_minor),
        compute_units: node.and_then(Node::compute_units),
        placement,
        is_hidden,
    })
}

#[derive(Default)]
pub struct AmdProcessScanner {
    root: PathBuf,
    agents: Latest<DriverIds>,
    /// Opened by the first scan that has a GPU to look at.
    procfs: Option<Procfs>,
    descriptors: DescriptorScanner,
    engine_times: EngineTimes,
    compute_processes: BTreeMap<u32, ComputeProcess>,
    /// When each pid's descriptor was found unused. HIP opens one for every GPU of the machine.
    unused_descriptors: HashMap<(u32, u32), Duration>,
    /// KFD's pids are the host's, so in a container they differ from those of `/proc`.
    kfd_infos: ProcessInfoCache,
    local_infos: ProcessInfoCache,
}

/// The state of one scan.
struct Scan<'a> {
    now: Duration,
    agents: &'a [DriverIds],
    procfs: Procfs,
    /// By agent, by pid, and by whether that pid means the same process in our `/proc`.
    found: BTreeMap<(GpuKey, u32, bool), Found>,
    local_compute_pids: HashSet<u32>,
}

/// One process on one agent.
struct Found {
    info: Arc<ProcessInfo>,
    compute: Option<ComputeUsage>,
    drm: Option<DrmUsage>,
}

impl AmdProcessScanner {
    pub fn new(root: PathBuf, agents: Latest<DriverIds>) -> Self {
        Self { root, agents, ..Self::default() }
    }

    fn add_compute(&mut self, scan: &mut Scan) -> io::Result<()> {
        let directory = self.root.join("sys/class/kfd/kfd/proc");
        let pids: HashSet<_> = numbers(&directory)?.into_iter().collect();
        self.compute_processes.retain(|pid, _| pids.contains(pid));
        for pid in pids.into_iter().filter(|&pid| !is_own_process(pid)) {
            let process = self.compute_processes.entry(pid).or_default();
            let describe = || scan.procfs.describe_client(pid, KFD_DEVICE);
            let info = self.kfd_infos.get(pid, scan.now, describe);
            let has_moved =
                process.find_agents(&directory.join(pid.to_string()), scan.agents, scan.now);
            let is_local = info.name.is_some();
            if is_local {
                scan.local_compute_pids.insert(pid);
                if has_moved {
                    self.descriptors.inspect(&scan.procfs, pid);
                    self.unused_descriptors.retain(|&(holder, _), _| holder != pid);
                }
            }
            for (key, usage) in process.read() {
                let found = Found { info: info.clone(), compute: Some(usage), drm: None };
                scan.found.insert((key, pid, is_local), found);
            }
        }
        Ok(())
    }

    fn add_drm(&mut self, scan: &mut Scan) {
        self.engine_times.begin_scan();
        self.unused_descriptors.retain(|_, since| scan.now < *since + SLOW_PERIOD);
        // A shared client is credited to its first holder, which should be the one that computes.
        let mut holders: Vec<_> = self.descriptors.holders.iter().collect();
        holders.retain(|&(&pid, _)| !is_own_process(pid));
        holders.sort_by_key(|(pid, _)| !scan.local_compute_pids.contains(pid));
        for (&pid, holder) in holders {
            let directory = scan.procfs.directory(pid);
            for &Descriptor { number, render_minor } in &holder.descriptors {
                if self.unused_descriptors.contains_key(&(pid, number)) {
                    continue;
                }
                let fdinfo = text(directory.join(format!("fdinfo/{number}")));
                let Some(client) = fdinfo.as_deref().and_then(fdinfo::parse) else { continue };
                let usage = self.engine_times.record(&client, Instant::now());
                let Some((key, usage)) = scan.agent_of(client.pci, render_minor).zip(usage) else {
                    self.unused_descriptors.insert((pid, number), scan.now);
                    continue;
                };
                if let Some(found) = scan.found.get_mut(&(key, pid, true)) {
                    found.drm = Some(match found.drm.take() {
                        Some(sum) => sum.plus(usage),
                        None => usage,
                    });
                } else if scan.local_compute_pids.contains(&pid) && !usage.has_engine_time() {
                    self.unused_descriptors.insert((pid, number), scan.now);
                } else if !usage.is_empty() {
                    let info = self.local_infos.get(pid, scan.now, || scan.procfs.describe(pid));
                    let found = Found { info, compute: None, drm: Some(usage) };
                    scan.found.insert((key, pid, true), found);
                }
            }
        }
    }
}

impl Scan<'_> {
    /// The partition that has this render node, or else the GPU itself.
    fn agent_of(&self, pci: PciAddress, render_minor: Option<u64>) -> Option<GpuKey> {
        let mut agents = self.agents.iter().filter(|agent| agent.key.0 == pci);
        let exact = agents.clone().find(|agent| agent.render_minor == render_minor);
        render_minor.and(exact).or(agents.next()).map(|agent| agent.key)
    }
}

impl ProcessScanner for AmdProcessScanner {
    fn scan(&mut self, now: Duration) -> io::Result<Vec<(GpuKey, Processes)>> {
        let agents = self.agents.get();
        if agents.is_empty() {
            return Ok(Vec::new());
        }
        let mut scan = Scan {
            now,
            agents: &agents,
            procfs: self.procfs.take().unwrap_or_else(|| Procfs::under(&self.root)),
            found: BTreeMap::new(),
            local_compute_pids: HashSet::new(),
        };
        self.descriptors.scan(&scan.procfs, now)?;
        self.add_compute(&mut scan)?;
        self.add_drm(&mut scan);
        self.kfd_infos.evict_unused();
        self.local_infos.evict_unused();
        self.procfs = Some(scan.procfs);

        let denied = self.descriptors.is_denied().then(|| GapKind::Denied.because(OTHER_USERS));
        let no_drm = denied.clone().unwrap_or(GapKind::NotVisible.because(NO_DESCRIPTORS));
        let empty = |agent: &DriverIds| {
            let hidden = agent.is_hidden.then(|| GapKind::NotVisible.because(HIDDEN));
            (agent.key, Processes { list: Vec::new(), gap: hidden.or(denied.clone()) })
        };
        let mut lists: BTreeMap<_, _> = agents.iter().map(empty).collect();
        for ((key, pid, _), Found { info, compute, drm }) in scan.found {
            let holder = self.descriptors.holders.get(&pid);
            let is_hip = compute.is_some() || holder.is_some_and(|holder| holder.is_hip);
            let drm = drm.unwrap_or_else(|| DrmUsage::missing(no_drm.clone()));
            let readings = readings(compute, drm, is_hip);
            lists.entry(key).or_default().list.push(Process { info, readings });
        }
        Ok(lists.into_iter().collect())
    }

    fn reset(&mut self) {
        *self = Self::new(self.root.clone(), self.agents.clone());
    }
}

/// KFD's and DRM's numbers overlap, so each reading comes from only one of them.
fn readings(compute: Option<ComputeUsage>, drm: DrmUsage, is_hip: bool) -> Vec<Reading> {
    let [vram, gtt] = match &compute {
        Some(compute) => compute.placement.split(compute.vram.clone(), [drm.vram, drm.gtt]),
        None => [drm.vram, drm.gtt],
    };
    let mut readings = vec![usage(Usage::Vram, vram), usage(Usage::Gtt, gtt)];
    for (index, &(engine, _)) in ENGINES.iter().enumerate() {
        let is_unused = !drm.has_ever_used[index];
        let percent = match (engine, &compute) {
            (Usage::Decode | Usage::Encode, _) if is_unused => continue,
            (Usage::Copy, Some(compute)) => compute.copy_percent.clone(),
            _ if is_hip && (engine == Usage::Compute || is_unused) => Err(no_engine_time()),
            _ => drm.percents.clone().map(|percents| percents[index]),
        };
        readings.push(usage(engine, percent));
    }
    if let Some(compute) = compute {
        readings.push(usage(Usage::Occupancy, compute.occupancy));
        readings.push(usage(Usage::Evicted, compute.evicted_seconds));
    }
    readings
}
