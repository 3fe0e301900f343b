//! Reads KFD's files for one process, which is where HIP's work shows.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::time::{Duration, Instant};

use super::DriverIds;
use super::memory::Placement;
use crate::devices::limits::MAX_MEMORY_BYTES;
use crate::model::{Gap, GapKind};
use crate::os::shortage::optional;
use crate::os::sysfs::{Attribute, numbers, text, unsigned};
use crate::sampler::GpuKey;

/// Finding the agents that a process uses takes a read for each agent of the machine.
const AGENT_SEARCH_PERIOD: Duration = Duration::from_secs(4);
/// One read of the waves in flight is mostly noise, so this many are averaged.
const OCCUPANCY_READS: usize = 5;

#[derive(Default)]
pub struct ComputeProcess {
    /// By KFD's `gpu_id`.
    agents: BTreeMap<u64, AgentFiles>,
    next_search: Duration,
}

/// One process's files for one agent.
struct AgentFiles {
    agent: DriverIds,
    has_queue: bool,
    vram: Attribute,
    occupancy: Attribute,
    evicted_millis: Attribute,
    copy_micros: Attribute,
    recent_occupancy: VecDeque<f64>,
    last_copy_micros: Option<(f64, Instant)>,
}

pub struct ComputeUsage {
    pub vram: Result<f64, Gap>,
    pub placement: Placement,
    pub occupancy: Result<f64, Gap>,
    pub evicted_seconds: Result<f64, Gap>,
    pub copy_percent: Result<f64, Gap>,
}

impl ComputeProcess {
    /// Finds the agents that it has memory or a queue on, if due. Returns whether they changed.
    pub fn find_agents(&mut self, directory: &Path, all: &[DriverIds], now: Duration) -> bool {
        if now < self.next_search {
            return false;
        }
        self.next_search = now + AGENT_SEARCH_PERIOD;
        let number = |name: String| text(directory.join(name))?.parse::<u64>().ok();
        let queues = optional(numbers(&directory.join("queues"))).into_iter().flatten();
        let queued: Vec<_> = queues.filter_map(|n| number(format!("queues/{n}/gpuid"))).collect();
        let mut known = std::mem::take(&mut self.agents);
        let known_ids: Vec<_> = known.keys().copied().collect();
        for &agent in all {
            let Some(id) = agent.gpu_id else { continue };
            let has_queue = queued.contains(&id);
            if has_queue || number(format!("vram_{id}")).is_some_and(|bytes| bytes > 0) {
                let files =
                    known.remove(&id).unwrap_or_else(|| AgentFiles::new(directory, id, agent));
                self.agents.insert(id, AgentFiles { has_queue, agent, ..files });
            }
        }
        self.agents.keys().ne(&known_ids)
    }

    pub fn read(&mut self) -> impl Iterator<Item = (GpuKey, ComputeUsage)> {
        self.agents.values_mut().map(|files| (files.agent.key, files.read()))
    }
}

impl AgentFiles {
    fn new(directory: &Path, id: u64, agent: DriverIds) -> Self {
        let file = |name: String| Attribute::transient(directory.join(name));
        Self {
            agent,
            has_queue: false,
            vram: file(format!("vram_{id}")),
            occupancy: file(format!("stats_{id}/cu_occupancy")),
            evicted_millis: file(format!("stats_{id}/evicted_ms")),
            copy_micros: file(format!("sdma_{id}")),
            recent_occupancy: VecDeque::new(),
            last_copy_micros: None,
        }
    }

    fn read(&mut self) -> ComputeUsage {
        ComputeUsage {
            vram: self.vram_bytes(),
            placement: self.agent.placement,
            occupancy: self.occupancy_percent(),
            evicted_seconds: read_number(&mut self.evicted_millis).map(|millis| millis / 1e3),
            copy_percent: self.copy_percent(),
        }
    }

    /// KFD's total can fall below zero, and then reads as nearly 2⁶⁴.
    fn vram_bytes(&mut self) -> Result<f64, Gap> {
        let bytes =
            self.vram.parse(|text| unsigned(text).filter(|&bytes| bytes <= MAX_MEMORY_BYTES));
        Ok(bytes? as f64)
    }

    fn occupancy_percent(&mut self) -> Result<f64, Gap> {
        // This read queries the hardware, and could wake a GPU that no queue is keeping awake.
        if !self.has_queue {
            return Err(GapKind::NotScheduled.because("it has no queue on this GPU"));
        }
        let units = f64::from(self.agent.compute_units.ok_or(GapKind::Unsupported)?);
        // Taken out, so that a failed read restarts the average.
        let mut recent = std::mem::take(&mut self.recent_occupancy);
        let occupied = read_number(&mut self.occupancy)?;
        if occupied > units {
            return Err(self.occupancy.fault("names more compute units than there are"));
        }
        recent.push_front(occupied);
        recent.truncate(OCCUPANCY_READS);
        let percent = 100.0 * recent.iter().sum::<f64>() / recent.len() as f64 / units;
        self.recent_occupancy = recent;
        Ok(percent)
    }

    fn copy_percent(&mut self) -> Result<f64, Gap> {
        let last = self.last_copy_micros.take();
        let micros = read_number(&mut self.copy_micros)?;
        let now = Instant::now();
        self.last_copy_micros = Some((micros, now));
        let (last_micros, last_time) = last.ok_or_else(Gap::no_window)?;
        let percent = (micros - last_micros) / 1e4 / (now - last_time).as_secs_f64();
        if percent >= 0.0 { Ok(percent) } else { Err(GapKind::Reset.into()) }
    }
}

fn read_number(file: &mut Attribute) -> Result<f64, Gap> {
    Ok(file.parse(unsigned)? as f64)
}
