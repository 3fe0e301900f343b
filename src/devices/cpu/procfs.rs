//! What `/proc` tells any user about the CPU and memory.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::events::{CONTEXT_SWITCHES, PAGE_FAULTS};
use crate::model::{
    AgentId, Catalogue, Dimension, Gap, GapKind, Instance, Metric, Origin, Position, Reading, Unit,
};
use crate::os::sysfs::{gap_for, read_text, value_of};
use crate::sampler::{Report, Request, Selected, Source};

/// The kernel accounts CPU time in steps of 10 ms, so a shorter window would be mostly rounding.
const MIN_WINDOW: Duration = Duration::from_millis(100);

/// The columns of a `cpu` line in `/proc/stat`: user, nice, system, idle, iowait, irq, softirq and
/// steal. Guest time follows them, but is already part of the first two.
const COLUMNS: usize = 8;

#[derive(Clone, Copy)]
enum Method {
    /// The share of these columns in all CPU time.
    Time(&'static [usize]),
    Load,
    RamUsed,
    RamTotal,
    /// The rate of a total in `/proc/stat` or `/proc/vmstat`.
    Rate(&'static str),
}

/// A name and a description, how it is read, and whether it is read by default.
type Spec = ((&'static str, &'static str), Method, bool);

const SENSORS: [Spec; 9] = [
    (("cpu.busy", "Time spent running anything."), Method::Time(&[0, 1, 2, 5, 6]), true),
    (("cpu.user", "Time spent in programs."), Method::Time(&[0, 1]), false),
    (("cpu.system", "Time spent in the kernel."), Method::Time(&[2, 5, 6]), true),
    (("cpu.iowait", "Idle time while a task waits for storage."), Method::Time(&[4]), true),
    (("cpu.steal", "Time that the hypervisor gave to others."), Method::Time(&[7]), false),
    (("cpu.load", "Tasks running or waiting, averaged over a minute."), Method::Load, true),
    (("cpu.interrupts", "Interrupts served."), Method::Rate("intr"), false),
    (("ram.used", "System memory that is not available to new work."), Method::RamUsed, true),
    (("ram.total", "System memory."), Method::RamTotal, true),
];
const PERF_FALLBACKS: [Spec; 2] =
    [(CONTEXT_SWITCHES, Method::Rate("ctxt"), true), (PAGE_FAULTS, Method::Rate("pgfault"), true)];

pub struct ProcSensors {
    proc: PathBuf,
    /// In the order of the catalogue.
    methods: Vec<Method>,
    catalogue: Arc<Catalogue>,
    selected: Selected,
    replaces_perf: bool,
    previous: Option<Snapshot>,
    latest: Option<Snapshot>,
}

struct Snapshot {
    scheduled: Duration,
    taken: Instant,
    /// `/proc/stat`, followed by `/proc/vmstat` where that is needed.
    stat: Result<String, Gap>,
    meminfo: Result<String, Gap>,
    loadavg: Result<String, Gap>,
}

impl ProcSensors {
    /// If it `replaces_perf`, it also provides the two software events that run by default.
    pub fn new(root: &Path, cores: usize, replaces_perf: bool) -> Self {
        let specs = SENSORS.iter().chain(PERF_FALLBACKS.iter().filter(|_| replaces_perf));
        let metrics = specs.clone().map(|&((name, description), method, default)| {
            let (unit, block, dimensions) = match method {
                Method::Time(_) => (Unit::Percent, "Activity", vec![(Dimension::Core, cores)]),
                Method::Load => (Unit::Count, "Activity", Vec::new()),
                Method::Rate(_) => (Unit::PerSecond, "Activity", Vec::new()),
                Method::RamUsed | Method::RamTotal => (Unit::Bytes, "Memory", Vec::new()),
            };
            let metric = Metric::new(name, unit, block, description, Origin::Sensor);
            Metric { dimensions, default, ..metric }
        });
        Self {
            proc: root.join("proc"),
            methods: specs.map(|&(_, method, _)| method).collect(),
            catalogue: Catalogue::of_sensors(metrics),
            selected: Selected::default(),
            replaces_perf,
            previous: None,
            latest: None,
        }
    }

    fn snapshot(&self, scheduled: Duration) -> Snapshot {
        let read = |name| {
            let path = self.proc.join(name);
            read_text(&path).map_err(|error| gap_for(&path, &error))
        };
        let mut stat = read("stat");
        if self.replaces_perf {
            stat = stat.map(|stat| stat + "\n" + &read("vmstat").unwrap_or_default());
        }
        let taken = Instant::now();
        Snapshot { scheduled, taken, stat, meminfo: read("meminfo"), loadavg: read("loadavg") }
    }
}

impl Source for ProcSensors {
    fn catalogue(&self, _: AgentId) -> Option<Arc<Catalogue>> {
        Some(self.catalogue.clone())
    }

    fn sample(&mut self, request: &Request) -> Vec<Report> {
        let latest = match self.latest.take() {
            Some(recent) if request.at < recent.scheduled + MIN_WINDOW => recent,
            older => {
                self.previous = older;
                self.snapshot(request.at)
            }
        };
        self.selected.update(&self.catalogue, AgentId::Cpu, &request.selection);
        let read = |&index: &usize| {
            let metric = &self.catalogue.metrics[index];
            let reading = latest.reading(metric, self.methods[index], self.previous.as_ref());
            reading.unwrap_or_else(|gap| Reading::new(metric, Err(gap)))
        };
        let readings = self.selected.indices().iter().map(read).collect();
        self.latest = Some(latest);
        vec![Report::new(AgentId::Cpu, readings)]
    }
}

impl Snapshot {
    fn reading(
        &self,
        metric: &Arc<Metric>,
        method: Method,
        previous: Option<&Self>,
    ) -> Result<Reading, Gap> {
        let previous = || previous.ok_or_else(Gap::no_window);
        let is_window_mean = matches!(method, Method::Rate(_) | Method::Time(_));
        let reading = |value| Reading { is_window_mean, ..Reading::new(metric, Ok(value)) };
        match method {
            Method::Load => first_number(Some(content(&self.loadavg)?)).map(reading),
            Method::RamTotal => self.memory("MemTotal").map(reading),
            Method::RamUsed => {
                let total = self.memory("MemTotal")?;
                let used = (total - self.memory("MemAvailable")?).max(0.0);
                Ok(Reading { limit: Some(total), ..reading(used) })
            }
            Method::Rate(key) => {
                let after = content(&self.stat)?;
                let before = content(&previous()?.stat)?;
                let total = |stat| first_number(value_of(stat, key, ' '));
                let rate = (total(after)? - total(before)?)
                    / (self.taken - previous()?.taken).as_secs_f64();
                if rate < 0.0 { Err(GapKind::Reset.into()) } else { Ok(reading(rate)) }
            }
            Method::Time(columns) => {
                let after = content(&self.stat)?;
                let mut lines = cpu_lines(content(&previous()?.stat)?).zip(cpu_lines(after));
                let ((_, all_before), (_, all_after)) = lines.next().ok_or_else(malformed)?;
                let percent = share(columns, all_before, all_after)?;
                let cores = lines.filter_map(|((core_before, before), (core, after))| {
                    let at = Position::along(Dimension::Core, core?);
                    (core == core_before)
                        .then(|| Instance { at, value: share(columns, before, after) })
                });
                Ok(Reading { instances: cores.collect(), ..reading(percent) })
            }
        }
    }

    fn memory(&self, key: &str) -> Result<f64, Gap> {
        Ok(first_number(value_of(content(&self.meminfo)?, key, ':'))? * 1024.0)
    }
}

fn content(file: &Result<String, Gap>) -> Result<&str, Gap> {
    file.as_deref().map_err(Gap::clone)
}

fn malformed() -> Gap {
    GapKind::Error.because("/proc lacks the expected number")
}

fn first_number(text: Option<&str>) -> Result<f64, Gap> {
    let number = text.and_then(|text| text.split_whitespace().next()?.parse::<f64>().ok());
    number.filter(|number| number.is_finite()).ok_or_else(malformed)
}

/// The line for all cores, which has no number, and then one for each.
fn cpu_lines(stat: &str) -> impl Iterator<Item = (Option<usize>, [u64; COLUMNS])> {
    stat.lines().map_while(|line| {
        let (core, times) = line.strip_prefix("cpu")?.split_once(' ')?;
        let mut times = times.split_ascii_whitespace().map(|time| time.parse().unwrap_or(0));
        Some((core.parse().ok(), std::array::from_fn(|_| times.next().unwrap_or(0))))
    })
}

fn share(columns: &[usize], before: [u64; COLUMNS], after: [u64; COLUMNS]) -> Result<f64, GapKind> {
    // The kernel's idle and iowait totals can dip a little.
    let spent = |column: usize| after[column].saturating_sub(before[column]) as f64;
    let all: f64 = (0..COLUMNS).map(spent).sum();
    let part: f64 = columns.iter().copied().map(spent).sum();
    if all > 0.0 { Ok(100.0 * part / all) } else { Err(GapKind::Stale) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Tree;

    #[test]
    fn shares_come_from_differences_and_guests_count_once() {
        let tree = Tree::new();
        let mut sensors = ProcSensors::new(tree.path(), 2, true);
        let mut sample = |seconds, stat: &str| {
            tree.write("proc/stat", stat);
            let request = Request { at: Duration::from_secs(seconds), ..Request::default() };
            sensors.sample(&request).remove(0).readings
        };
        tree.write("proc/meminfo", "MemTotal:   1000 kB\nMemFree: 1 kB\nMemAvailable: 250 kB\n");
        let first =
            sample(0, "cpu  100 0 0 100 0 0 0 0 50 0\ncpu0 50 0 0 50\ncpu1 50 0 0 50\nctxt 9");
        assert_eq!(first[0].value, Err(Gap::no_window()));

        let second =
            sample(1, "cpu  200 0 50 150 0 0 0 0 90 0\ncpu0 150 0 0 50\ncpu1 50 0 50 100\nctxt 5");
        let named = |name| second.iter().find(|reading| reading.metric.name == name).unwrap();
        assert_eq!(named("cpu.busy").value, Ok(75.0));
        let cores: Vec<_> = named("cpu.busy").instances.iter().map(|core| core.value).collect();
        assert_eq!(cores, [Ok(100.0), Ok(50.0)]);
        assert!(named("cpu.busy").is_window_mean && !named("ram.used").is_window_mean);
        assert_eq!(named("ram.used").value, Ok(768_000.0));
        assert_eq!(named("cpu.context_switches").value, Err(GapKind::Reset.into()));
        assert_eq!(named("cpu.load").value.clone().unwrap_err().kind, GapKind::Unsupported);
    }
}
