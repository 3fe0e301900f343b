//! What workers cost: their CPU time, which counts as ours, and their memory.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::param::{clock_ticks_per_second, page_size};
use rustix::time::{ClockId, clock_gettime};

use super::process::is_our_binary;

static CPU_TICKS: Mutex<CpuTicks> = Mutex::new(CpuTicks { live: BTreeMap::new(), ended: 0 });

struct CpuTicks {
    /// By pid, as last read.
    live: BTreeMap<u32, u64>,
    ended: u64,
}

/// The CPU time of this process and of every worker that it has had.
pub fn own_cpu_time() -> Duration {
    let mut ticks = CPU_TICKS.lock();
    for (&pid, used) in &mut ticks.live {
        if let Some(stat) = read_stat(pid) {
            *used = stat.cpu_ticks;
        }
    }
    let workers = (ticks.live.values().sum::<u64>() + ticks.ended) as f64;
    let parent = Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
    parent + Duration::from_secs_f64(workers / clock_ticks_per_second() as f64)
}

/// Whether `pid` is the monitor or one of its workers. A program that uses the library is neither.
pub fn is_own_process(pid: u32) -> bool {
    (pid == std::process::id() && is_our_binary()) || CPU_TICKS.lock().live.contains_key(&pid)
}

/// Counts one worker among the live ones until it is dropped.
pub struct Usage {
    pid: u32,
    first_resident_pages: Option<u64>,
}

impl Usage {
    pub fn of(pid: u32) -> Self {
        CPU_TICKS.lock().live.insert(pid, 0);
        Self { pid, first_resident_pages: None }
    }

    /// Bytes by which it has grown since the first call of this.
    pub fn growth(&mut self) -> u64 {
        let Some(stat) = read_stat(self.pid) else { return 0 };
        let first = *self.first_resident_pages.get_or_insert(stat.resident_pages);
        stat.resident_pages.saturating_sub(first) * page_size() as u64
    }
}

impl Drop for Usage {
    fn drop(&mut self) {
        let mut ticks = CPU_TICKS.lock();
        ticks.ended += ticks.live.remove(&self.pid).unwrap_or(0);
    }
}

struct Stat {
    cpu_ticks: u64,
    resident_pages: u64,
}

fn read_stat(pid: u32) -> Option<Stat> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let (_, after_name) = stat.rsplit_once(") ")?;
    // Numbered as in proc_pid_stat(5), where the name is field 2.
    let field = |number: usize| after_name.split(' ').nth(number - 3)?.parse::<u64>().ok();
    Some(Stat { cpu_ticks: field(14)? + field(15)?, resident_pages: field(24)? })
}
