//! What workers cost: their CPU time, which counts as ours, and their memory.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::param::{clock_ticks_per_second, page_size};
use rustix::time::{ClockId, clock_gettime};

/// Fields of `/proc/PID/stat`, counted from the one after the command's name.
const USER_TICKS: usize = 11;
const SYSTEM_TICKS: usize = 12;
const RESIDENT_PAGES: usize = 21;

/// Clock ticks: of each live worker when last seen, and of all that have ended.
static TICKS: Mutex<(BTreeMap<u32, u64>, u64)> = Mutex::new((BTreeMap::new(), 0));

fn ticks() -> MutexGuard<'static, (BTreeMap<u32, u64>, u64)> {
    TICKS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The CPU time of this process and of every worker that it has had.
pub fn own_cpu_time() -> Duration {
    let (live, ended) = &mut *ticks();
    for (&pid, used) in live.iter_mut() {
        *used =
            fields(pid, [USER_TICKS, SYSTEM_TICKS]).map_or(*used, |[user, system]| user + system);
    }
    let workers = (live.values().sum::<u64>() + *ended) as f64 / clock_ticks_per_second() as f64;
    let own = Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
    own + Duration::from_secs_f64(workers)
}

/// Whether `pid` is this program or one of its workers.
pub fn is_own_process(pid: u32) -> bool {
    pid == std::process::id() || ticks().0.contains_key(&pid)
}

/// Keeps one worker on the books while it lives.
pub struct Usage {
    pid: u32,
    first_resident: Option<u64>,
}

impl Usage {
    pub fn of(pid: u32) -> Self {
        ticks().0.insert(pid, 0);
        Self { pid, first_resident: None }
    }

    /// Bytes by which it has grown since this was first asked.
    pub fn growth(&mut self) -> u64 {
        let Some([pages]) = fields(self.pid, [RESIDENT_PAGES]) else { return 0 };
        pages.saturating_sub(*self.first_resident.get_or_insert(pages)) * page_size() as u64
    }
}

impl Drop for Usage {
    fn drop(&mut self) {
        let (live, ended) = &mut *ticks();
        *ended += live.remove(&self.pid).unwrap_or(0);
    }
}

fn fields<const N: usize>(pid: u32, places: [usize; N]) -> Option<[u64; N]> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let fields = stat.rsplit_once(") ")?.1.split(' ');
    let numbers = places.map(|at| fields.clone().nth(at).and_then(|field| field.parse().ok()));
    numbers.iter().all(Option::is_some).then(|| numbers.map(Option::unwrap_or_default))
}
