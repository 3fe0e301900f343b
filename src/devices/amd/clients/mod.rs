//! The processes on AMD's GPUs: KFD's and DRM's, joined. None of these reads wakes a GPU.

mod compute;
mod fdinfo;
mod graphics;
mod sweep;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use self::compute::ComputeProcess;
use self::fdinfo::ENGINES;
use self::graphics::Ledger;
use self::sweep::{Descriptor, Sweep};
use super::Gpu;
use crate::devices::processes::{Described, Procfs};
use crate::model::{Gap, GapKind, Process, ProcessInfo, Processes, Reading, Usage, usage};
use crate::os::sysfs::{numbers, text};
use crate::sampler::worker::is_own_process;
use crate::sampler::{GpuKey, Latest, ProcessScanner, SLOW_PERIOD};

const KFD: &str = "dev/kfd";
const OTHER_USERS: &str = "other users' graphics clients need root or CAP_SYS_PTRACE to be seen";

/// How the drivers name one agent.
#[derive(Debug, Clone, Copy)]
pub struct Place {
    seat: GpuKey,
    gpu_id: Option<u64>,
    render_minor: Option<u64>,
    compute_units: Option<u32>,
}

/// The GPU itself, then its partitions.
pub fn places(gpu: &Gpu) -> impl Iterator<Item = Place> {
    let partitions = gpu.partitions().iter().map(|part| (Some(part.index), Some(&part.node)));
    [(None, gpu.whole())].into_iter().chain(partitions).map(|(partition, node)| Place {
        seat: (gpu.pci, partition),
        gpu_id: node.and_then(|node| node.gpu_id),
        render_minor: node.and_then(|node| node.property("drm_render_minor")),
        compute_units: node.and_then(|node| node.compute_units()),
    })
}

pub struct Clients {
    root: PathBuf,
    places: Latest<Place>,
    procfs: Option<Procfs>,
    sweep: Sweep,
    ledger: Ledger,
    computing: BTreeMap<u32, ComputeProcess>,
    /// Descriptors that showed no use, and when. HIP has one for every GPU of the machine.
    unused: HashMap<(u32, u32), Duration>,
    /// By KFD's pids, and by those of `/proc`. They differ in a container.
    of_kfd: Described,
    of_proc: Described,
}

struct Row {
    task: Arc<ProcessInfo>,
    compute: Option<compute::Figures>,
    graphics: Option<graphics::Figures>,
}

/// By agent, pid, and whether that pid is known here.
type Rows = BTreeMap<(GpuKey, u32, bool), Row>;

impl Clients {
    pub fn new(root: PathBuf, places: Latest<Place>) -> Self {
        Self {
            root,
            places,
            procfs: None,
            sweep: Sweep::default(),
            ledger: Ledger::default(),
            computing: BTreeMap::new(),
            unused: HashMap::new(),
            of_kfd: Described::default(),
            of_proc: Described::default(),
        }
    }

    /// Returns the pids of `/proc` that are KFD's too.
    fn add_compute(
        &mut self,
        rows: &mut Rows,
        procfs: &mut Procfs,
        places: &[Place],
        now: Duration,
    ) -> HashSet<u32> {
        let directory = self.root.join("sys/class/kfd/kfd/proc");
        let pids: HashSet<_> = numbers(&directory).into_iter().collect();
        self.computing.retain(|pid, _| pids.contains(pid));
        let mut known_here = HashSet::new();
        for pid in pids.into_iter().filter(|&pid| !is_own_process(pid)) {
            let process = self.computing.entry(pid).or_default();
            let task = self.of_kfd.get(pid, now, || procfs.client(pid, KFD));
            let is_known = task.name.is_some();
            if process.survey(&directory.join(pid.to_string()), places, now) && is_known {
                self.sweep.inspect(procfs, pid);
                self.unused.retain(|&(own, _), _| own != pid);
            }
            known_here.extend(is_known.then_some(pid));
            for (seat, figures) in process.read() {
                let row = Row { task: task.clone(), compute: Some(figures), graphics: None };
                rows.insert((seat, pid, is_known), row);
            }
        }
        known_here
    }

    fn add_graphics(
        &mut self,
        rows: &mut Rows,
        procfs: &mut Procfs,
        places: &[Place],
        of_kfd: &HashSet<u32>,
        now: Duration,
    ) {
        self.ledger.turn_page();
        self.unused.retain(|_, since| now < *since + SLOW_PERIOD);
        // A shared client counts for the first that has it, which should be the one that computes.
        let mut holders: Vec<_> =
            self.sweep.holders.iter().filter(|(pid, _)| !is_own_process(**pid)).collect();
        holders.sort_by_key(|(pid, _)| !of_kfd.contains(pid));
        for (&pid, holder) in holders {
            let directory = procfs.directory(pid);
            for &Descriptor { number, render_minor } in &holder.descriptors {
                if self.unused.contains_key(&(pid, number)) {
                    continue;
                }
                let client = text(directory.join(format!("fdinfo/{number}")))
                    .and_then(|text| fdinfo::parse(&text));
                let Some(client) = client else { continue };
                let mut of_gpu = places.iter().filter(|place| place.seat.0 == client.pci);
                let own = of_gpu
                    .clone()
                    .find(|place| render_minor.is_some() && place.render_minor == render_minor);
                let key = own.or(of_gpu.next()).map(|place| (place.seat, pid, true));
                let figures = self.ledger.count(&client, Instant::now());
                let Some((key, figures)) = key.zip(figures) else {
                    self.unused.insert((pid, number), now);
                    continue;
                };
                if let Some(row) = rows.get_mut(&key) {
                    row.graphics = row
                        .graphics
                        .take()
                        .into_iter()
                        .chain([figures])
                        .reduce(graphics::Figures::plus);
                } else if of_kfd.contains(&pid) && !figures.has_worked() {
                    self.unused.insert((pid, number), now);
                } else if !figures.is_empty() {
                    let task = self.of_proc.get(pid, now, || procfs.task(pid));
                    rows.insert(key, Row { task, compute: None, graphics: Some(figures) });
                }
            }
        }
    }
}

impl ProcessScanner for Clients {
    fn scan(&mut self, now: Duration) -> Vec<(GpuKey, Processes)> {
        let places = self.places.get();
        if places.is_empty() {
            return Vec::new();
        }
        let mut procfs = self.procfs.take().unwrap_or_else(|| Procfs::under(&self.root));
        let mut rows = Rows::new();
        self.sweep.advance(&procfs, now);
        let of_kfd = self.add_compute(&mut rows, &mut procfs, &places, now);
        self.add_graphics(&mut rows, &mut procfs, &places, &of_kfd, now);
        self.of_kfd.sweep();
        self.of_proc.sweep();

        let denied = self.sweep.was_denied.then(|| GapKind::Denied.because(OTHER_USERS));
        let blank =
            |place: &Place| (place.seat, Processes { list: Vec::new(), gap: denied.clone() });
        let mut seats: BTreeMap<_, _> = places.iter().map(blank).collect();
        for ((seat, pid, _), row) in rows {
            let is_hip =
                row.compute.is_some() || self.sweep.holders.get(&pid).is_some_and(|h| h.is_hip);
            seats.entry(seat).or_default().list.push(row.into_process(is_hip, denied.as_ref()));
        }
        self.procfs = Some(procfs);
        seats.into_iter().collect()
    }
}

impl Row {
    /// KFD's and DRM's figures overlap, so each reading comes from one of them alone.
    fn into_process(self, is_hip: bool, denied: Option<&Gap>) -> Process {
        let Self { task, compute, graphics } = self;
        let graphics = graphics.unwrap_or_else(|| {
            let unseen = || GapKind::NotVisible.because("its DRM descriptors are not in view");
            graphics::Figures::missing(denied.cloned().unwrap_or_else(unseen))
        });
        let vram = compute.as_ref().map_or(&graphics.vram, |compute| &compute.vram);
        let mut readings =
            vec![usage(Usage::Vram, vram.clone()), usage(Usage::Gtt, graphics.gtt.clone())];
        readings.extend(engines(&graphics, compute.as_ref(), is_hip));
        if let Some(compute) = compute {
            readings.push(usage(Usage::Occupancy, compute.occupancy));
            readings.push(usage(Usage::Evicted, compute.evicted));
        }
        Process { info: task, readings }
    }
}

fn engines(
    graphics: &graphics::Figures,
    compute: Option<&compute::Figures>,
    is_hip: bool,
) -> impl Iterator<Item = Reading> {
    let bypassed =
        || GapKind::NotVisible.because("HIP's work has no engine time; see cu.occupancy");
    ENGINES.iter().enumerate().filter_map(move |(nth, &(engine, _))| {
        let has_used = graphics.has_used[nth];
        let share = match (engine, compute) {
            (Usage::Decode | Usage::Encode, _) if !has_used => return None,
            (Usage::Copy, Some(compute)) => compute.copying.clone(),
            _ if is_hip && (engine == Usage::Compute || !has_used) => Err(bypassed()),
            _ => graphics.shares.clone().map(|shares| shares[nth]),
        };
        Some(usage(engine, share))
    })
}
