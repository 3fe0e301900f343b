//! How busy a process's threads are. Most of a job's hundred threads sleep, and are seldom read.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};

use super::stat::Schedule;
use crate::os::shortage::optional;
use crate::os::sysfs::numbers;

const FULL_READ_PERIOD: Duration = Duration::from_secs(10);
const MAX_THREADS: usize = 4096;
/// In percent of a core. A thread below this is read only with all the others.
const MIN_ACTIVE: f64 = 1.0;
/// All are read if the active ones leave this much of the process's CPU unexplained.
const MAX_UNEXPLAINED: f64 = 10.0;

/// In percent of one core.
#[derive(Debug, Clone, Copy, Default)]
pub struct ThreadLoad {
    pub main: f64,
    pub busiest: f64,
    /// The sums over the threads.
    pub ran: f64,
    pub waited: f64,
}

#[derive(Default)]
pub struct Threads {
    known: HashMap<u32, Thread>,
    next_full_read: Duration,
}

struct Thread {
    totals: Schedule,
    read_at: Instant,
    is_active: bool,
}

impl Threads {
    /// `cpu` is the whole process's percentage since the last call. `None` without `schedstat`.
    pub fn read(
        &mut self,
        process: &Path,
        pid: u32,
        cpu: f64,
        now: Duration,
    ) -> Option<ThreadLoad> {
        let mut load = ThreadLoad::default();
        let is_followed =
            |(&id, thread): (&u32, &Thread)| (thread.is_active || id == pid).then_some(id);
        let followed: Vec<_> = self.known.iter().filter_map(is_followed).collect();
        for &id in &followed {
            self.read_one(process, pid, id, &mut load);
        }
        if now >= self.next_full_read || cpu - load.ran > MAX_UNEXPLAINED {
            self.next_full_read = now + FULL_READ_PERIOD;
            let mut all = optional(numbers(&process.join("task")))?;
            all.sort_unstable();
            all.truncate(MAX_THREADS);
            self.known.retain(|id, _| all.binary_search(id).is_ok());
            for id in all.into_iter().filter(|id| !followed.contains(id)) {
                self.read_one(process, pid, id, &mut load);
            }
        }
        (!self.known.is_empty()).then_some(load)
    }

    fn read_one(&mut self, process: &Path, pid: u32, id: u32, load: &mut ThreadLoad) {
        let Some(totals) = Schedule::read(&process.join(format!("task/{id}"))) else {
            self.known.remove(&id);
            return;
        };
        let read_at = Instant::now();
        let mut is_active = true;
        if let Some(before) = self.known.get(&id) {
            let seconds = (read_at - before.read_at).as_secs_f64();
            let percent =
                |after: f64, before: f64| (100.0 * (after - before) / seconds).clamp(0.0, 100.0);
            let ran = percent(totals.ran, before.totals.ran);
            let waited = percent(totals.waited, before.totals.waited);
            load.ran += ran;
            load.waited += waited;
            load.busiest = load.busiest.max(ran);
            if id == pid {
                load.main = ran;
            }
            is_active = ran + waited >= MIN_ACTIVE;
        }
        self.known.insert(id, Thread { totals, read_at, is_active });
    }
}
