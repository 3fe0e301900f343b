//! The host's readings for one process and its descendants, which are called its workers.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};

use super::family::Family;
use super::quota::{Periods, Quota};
use super::server::{is_notebook, is_server};
use super::stat::{Schedule, Stat};
use super::threads::{ThreadLoad, Threads};
use crate::devices::processes::Procfs;
use crate::model::{Gap, GapKind, Reading, Usage, usage};
use crate::os::shortage::note;
use crate::os::sysfs::{gap_for, read_text, text, value_of};

/// CPU time comes in steps of 10 ms, so a shorter window would be mostly rounding.
const MIN_WINDOW: Duration = Duration::from_millis(250);
const SETTINGS_PERIOD: Duration = Duration::from_secs(4);

#[derive(Default)]
pub struct Job {
    threads: Threads,
    settings: Settings,
    next_settings_read: Duration,
    previous: Option<Snapshot>,
    readings: Vec<Reading>,
}

/// What seldom changes.
#[derive(Default)]
struct Settings {
    allowed_cores: Option<f64>,
    quota: Option<Quota>,
    is_server: bool,
    is_notebook: bool,
}

struct Snapshot {
    taken: Instant,
    own: Stat,
    workers: HashMap<u32, Worker>,
    /// Bytes read and written. A process's totals include those of the children that it has reaped.
    disk: Result<[f64; 2], Gap>,
    periods: Option<Periods>,
}

struct Worker {
    stat: Stat,
    schedule: Option<Schedule>,
}

impl Job {
    pub fn read(
        &mut self,
        procfs: &Procfs,
        family: &Family,
        pid: u32,
        now: Duration,
    ) -> Vec<Reading> {
        if self.previous.as_ref().is_some_and(|previous| previous.taken.elapsed() < MIN_WINDOW) {
            return self.readings.clone();
        }
        let directory = procfs.directory(pid);
        let Some(own) = Stat::read(&directory) else {
            *self = Self::default();
            return vec![usage(
                Usage::Cpu,
                Err(GapKind::NotVisible.because("its stat cannot be read")),
            )];
        };
        if self.previous.as_ref().is_some_and(|previous| previous.own.started != own.started) {
            *self = Self::default();
        }
        if now >= self.next_settings_read {
            self.next_settings_read = now + SETTINGS_PERIOD;
            self.settings = Settings::read(procfs, family, pid);
        }
        let latest = Snapshot::take(procfs, family, pid, own, self.settings.quota.as_ref());
        let change = self.previous.as_ref().map(|before| Change { before, after: &latest });
        let cpu = change.map(|change| change.percent(|it| it.own.cpu_seconds));
        let threads = self.threads.read(&directory, pid, cpu.unwrap_or(0.0), now);
        self.readings = readings(&latest, change, threads, &self.settings);
        self.previous = Some(latest);
        self.readings.clone()
    }
}

impl Settings {
    fn read(procfs: &Procfs, family: &Family, pid: u32) -> Self {
        let read = |name| text(procfs.directory(pid).join(name)).unwrap_or_default();
        let count_bits = |mask: &str| {
            mask.chars().filter_map(|it| it.to_digit(16)).map(u32::count_ones).sum::<u32>()
        };
        let is_notebook = is_notebook(procfs, pid);
        Self {
            allowed_cores: value_of(&read("status"), "Cpus_allowed", ':')
                .map(count_bits)
                .map(f64::from),
            quota: Quota::find(procfs.root(), &read("cgroup")),
            is_server: !is_notebook && is_server(procfs, family, pid),
            is_notebook,
        }
    }
}

impl Snapshot {
    fn take(procfs: &Procfs, family: &Family, pid: u32, own: Stat, quota: Option<&Quota>) -> Self {
        let taken = Instant::now();
        let mut disk = disk_bytes(&procfs.directory(pid));
        let mut workers = HashMap::new();
        for descendant in family.descendants(pid) {
            let directory = procfs.directory(descendant);
            let Some(stat) = Stat::read(&directory).filter(|it| !it.is_monitor) else { continue };
            // Otherwise the pid has been reused since its parent was noted.
            if stat.parent == pid || workers.contains_key(&stat.parent) {
                workers.insert(descendant, Worker { stat, schedule: Schedule::read(&directory) });
                if let (Ok(sum), Ok(own)) = (&mut disk, disk_bytes(&directory)) {
                    *sum = [sum[0] + own[0], sum[1] + own[1]];
                }
            }
        }
        Self { taken, own, workers, disk, periods: quota.and_then(Quota::periods) }
    }

    /// When a worker ends, its time moves to its parent, so this sum goes on rising.
    fn worker_seconds(&self) -> f64 {
        let alive = self.workers.values().map(|it| it.stat.cpu_seconds + it.stat.reaped_seconds);
        self.own.reaped_seconds + alive.sum::<f64>()
    }
}

fn disk_bytes(process: &Path) -> Result<[f64; 2], Gap> {
    let path = process.join("io");
    let io = read_text(&path).inspect_err(note).map_err(|error| gap_for(&path, &error))?;
    let bytes = |key| Some(value_of(&io, key, ':')?.parse::<u64>().ok()? as f64);
    let both = bytes("read_bytes").zip(bytes("write_bytes"));
    Ok(both.ok_or(GapKind::Unsupported)?.into())
}

#[derive(Clone, Copy)]
struct Change<'a> {
    before: &'a Snapshot,
    after: &'a Snapshot,
}

impl Change<'_> {
    fn rate(self, amount: f64) -> f64 {
        amount / (self.after.taken - self.before.taken).as_secs_f64()
    }

    /// Of one core.
    fn percent(self, seconds: impl Fn(&Snapshot) -> f64) -> f64 {
        100.0 * self.rate(seconds(self.after) - seconds(self.before))
    }

    /// For each worker that was there both times.
    fn worker_percents(self, seconds: fn(&Worker) -> Option<f64>) -> impl Iterator<Item = f64> {
        self.after.workers.iter().filter_map(move |(pid, after)| {
            let spent = seconds(after)? - seconds(self.before.workers.get(pid)?)?;
            Some(100.0 * self.rate(spent.max(0.0)))
        })
    }

    fn disk_rate(self, direction: usize) -> Result<f64, Gap> {
        Ok(self.rate(self.after.disk.clone()?[direction] - self.before.disk.clone()?[direction]))
    }

    fn throttled_percent(self) -> Result<f64, Gap> {
        let (before, after) =
            self.before.periods.zip(self.after.periods).ok_or_else(Gap::no_window)?;
        let share = (after.throttled - before.throttled) / (after.all - before.all).max(1.0);
        Ok((100.0 * share).min(100.0))
    }
}

fn readings(
    latest: &Snapshot,
    change: Option<Change>,
    threads: Option<ThreadLoad>,
    settings: &Settings,
) -> Vec<Reading> {
    let change = change.ok_or_else(Gap::no_window);
    let of_change = |value: &dyn Fn(Change) -> Result<f64, Gap>| {
        // A total falls when a worker is orphaned.
        let value = value(change.clone()?)?;
        if value >= 0.0 { Ok(value) } else { Err(GapKind::Reset.into()) }
    };
    let of_threads = |value: fn(ThreadLoad) -> f64| {
        let unsupported = || GapKind::Unsupported.because("this kernel has no schedstat");
        of_change(&|_| threads.map(value).ok_or_else(unsupported))
    };
    let workers = || latest.workers.values().map(|worker| worker.stat);
    let blocked = workers().chain([latest.own]).filter(|stat| stat.is_blocked).count();
    let mut values = vec![
        (Usage::Cpu, of_change(&|change| Ok(change.percent(|it| it.own.cpu_seconds)))),
        (Usage::MainThread, of_threads(|load| load.main)),
        (Usage::BusiestThread, of_threads(|load| load.busiest)),
        (Usage::CpuWait, of_threads(|load| load.waited)),
        (Usage::AllowedCores, settings.allowed_cores.ok_or(GapKind::Unsupported.into())),
        (Usage::Ram, Ok(latest.own.resident_bytes)),
        (Usage::DiskRead, of_change(&|change| change.disk_rate(0))),
        (Usage::DiskWrite, of_change(&|change| change.disk_rate(1))),
        (Usage::DiskBlocked, Ok(blocked as f64)),
        (Usage::Serves, Ok(settings.is_server.into())),
        (Usage::Workers, Ok(latest.workers.len() as f64)),
        (Usage::WorkersCpu, of_change(&|change| Ok(change.percent(Snapshot::worker_seconds)))),
    ];
    if !latest.workers.is_empty() {
        let busiest = |change: Change| {
            change.worker_percents(|it| Some(it.stat.cpu_seconds)).fold(0.0, f64::max)
        };
        let waited = |change: Change| change.worker_percents(|it| Some(it.schedule?.waited)).sum();
        values.extend([
            (Usage::BusiestWorker, of_change(&|change| Ok(busiest(change)))),
            (Usage::WorkersWait, of_threads(|_| 0.0).and(of_change(&|change| Ok(waited(change))))),
            (Usage::WorkersRam, Ok(workers().map(|stat| stat.resident_bytes).sum())),
        ]);
    }
    values.extend(settings.is_notebook.then_some((Usage::Interactive, Ok(1.0))));
    if let Some(quota) = &settings.quota {
        let throttled = of_change(&|change| change.throttled_percent());
        values.extend([(Usage::Quota, Ok(quota.cores)), (Usage::Throttled, throttled)]);
    }
    values.into_iter().map(|(kind, value)| usage(kind, value)).collect()
}
