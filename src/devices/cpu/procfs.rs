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
const SHORTEST_WINDOW: Duration = Duration::from_millis(100);

/// Columns of a `cpu` line in `/proc/stat`. Guest time, which follows, is counted in the first two.
const COLUMNS: usize = 8;
const BUSY: &[usize] = &[0, 1, 2, 5, 6];

#[derive(Clone, Copy)]
enum Figure {
    /// The share of these columns in all CPU time.
    Time(&'static [usize]),
    Load,
    RamUsed,
    RamTotal,
    /// The rate of a total in `/proc/stat` or `/proc/vmstat`.
    Events(&'static str),
}

const FIGURES: [((&str, &str), Figure, bool); 11] = [
    (("cpu.busy", "Time spent running anything."), Figure::Time(BUSY), true),
    (("cpu.user", "Time spent in programs."), Figure::Time(&[0, 1]), false),
    (("cpu.system", "Time spent in the kernel."), Figure::Time(&[2, 5, 6]), true),
    (("cpu.iowait", "Idle time while a task waits for storage."), Figure::Time(&[4]), true),
    (("cpu.steal", "Time that the hypervisor gave to others."), Figure::Time(&[7]), false),
    (("cpu.load", "Tasks running or waiting, averaged over a minute."), Figure::Load, true),
    (("cpu.interrupts", "Interrupts served."), Figure::Events("intr"), false),
    (("ram.used", "System memory that is not available to new work."), Figure::RamUsed, true),
    (("ram.total", "System memory."), Figure::RamTotal, true),
    (CONTEXT_SWITCHES, Figure::Events("ctxt"), true),
    (PAGE_FAULTS, Figure::Events("pgfault"), true),
];

pub struct ProcSensors {
    proc: PathBuf,
    catalogue: Arc<Catalogue>,
    selected: Selected,
    counts_faults: bool,
    before: Option<Snapshot>,
    after: Option<Snapshot>,
}

struct Snapshot {
    scheduled: Duration,
    taken: Instant,
    /// `/proc/stat`, followed by `/proc/vmstat` where that is needed.
    totals: Result<String, Gap>,
    memory: Result<String, Gap>,
    load: Result<String, Gap>,
}

impl ProcSensors {
    /// With `stands_in`, it also provides the two software events that perf would.
    pub fn new(root: &Path, cores: usize, stands_in: bool) -> Self {
        let figures = &FIGURES[..FIGURES.len() - if stands_in { 0 } else { 2 }];
        let metrics = figures.iter().map(|&((name, description), figure, default)| {
            let (unit, block, dimensions) = match figure {
                Figure::Time(_) => (Unit::Percent, "Activity", vec![(Dimension::Core, cores)]),
                Figure::Load => (Unit::Count, "Activity", Vec::new()),
                Figure::Events(_) => (Unit::PerSecond, "Activity", Vec::new()),
                Figure::RamUsed | Figure::RamTotal => (Unit::Bytes, "Memory", Vec::new()),
            };
            Metric {
                dimensions,
                default,
                ..Metric::new(name, unit, block, description, Origin::Sensor)
            }
        });
        Self {
            proc: root.join("proc"),
            catalogue: Catalogue::of_sensors(metrics),
            selected: Selected::default(),
            counts_faults: stands_in,
            before: None,
            after: None,
        }
    }

    fn snapshot(&self, scheduled: Duration) -> Snapshot {
        let read = |name| {
            let path = self.proc.join(name);
            read_text(&path).map_err(|error| gap_for(&path, &error))
        };
        let mut totals = read("stat");
        if let (Ok(totals), true) = (&mut totals, self.counts_faults) {
            totals.extend(["\n", &read("vmstat").unwrap_or_default()]);
        }
        Snapshot {
            scheduled,
            taken: Instant::now(),
            totals,
            memory: read("meminfo"),
            load: read("loadavg"),
        }
    }
}

impl Source for ProcSensors {
    fn catalogue(&self, _: AgentId) -> Option<Arc<Catalogue>> {
        Some(self.catalogue.clone())
    }

    fn sample(&mut self, request: &Request) -> Vec<Report> {
        let after = match self.after.take() {
            Some(last) if request.at < last.scheduled + SHORTEST_WINDOW => last,
            last => {
                self.before = last;
                self.snapshot(request.at)
            }
        };
        self.selected.update(&self.catalogue, AgentId::Cpu, &request.selection);
        let read = |&index: &usize| {
            let metric = &self.catalogue.metrics[index];
            let reading = after.reading(metric, FIGURES[index].1, self.before.as_ref());
            reading.unwrap_or_else(|gap| Reading::new(metric, Err(gap)))
        };
        let readings = self.selected.indices().iter().map(read).collect();
        self.after = Some(after);
        vec![Report::new(AgentId::Cpu, readings)]
    }
}

impl Snapshot {
    fn reading(
        &self,
        metric: &Arc<Metric>,
        figure: Figure,
        before: Option<&Self>,
    ) -> Result<Reading, Gap> {
        let plain = |value| Reading::new(metric, Ok(value));
        let pair = || {
            let after = content(&self.totals)?;
            let before = before.ok_or_else(Gap::no_window)?;
            Ok::<_, Gap>((content(&before.totals)?, after, self.taken - before.taken))
        };
        Ok(match figure {
            Figure::Load => plain(first_number(Some(content(&self.load)?))?),
            Figure::RamTotal => plain(self.memory("MemTotal")?),
            Figure::RamUsed => {
                let total = self.memory("MemTotal")?;
                Reading {
                    limit: Some(total),
                    ..plain((total - self.memory("MemAvailable")?).max(0.0))
                }
            }
            Figure::Events(key) => {
                let (before, after, elapsed) = pair()?;
                let total = |text| first_number(value_of(text, key, ' '));
                let events = Some(total(after)? - total(before)?).filter(|&events| events >= 0.0);
                plain(events.ok_or(GapKind::Reset)? / elapsed.as_secs_f64())
            }
            Figure::Time(columns) => {
                let (before, after, _) = pair()?;
                let mut lines = cpu_lines(before).zip(cpu_lines(after));
                let ((_, all_before), (_, all_after)) = lines.next().ok_or_else(malformed)?;
                let instances = lines.filter_map(|((was, before), (core, after))| {
                    let at = Position::along(Dimension::Core, core.filter(|_| core == was)?);
                    Some(Instance { at, value: share(columns, before, after) })
                });
                Reading {
                    instances: instances.collect(),
                    ..plain(share(columns, all_before, all_after)?)
                }
            }
        })
    }

    fn memory(&self, key: &str) -> Result<f64, Gap> {
        Ok(first_number(value_of(content(&self.memory)?, key, ':'))? * 1024.0)
    }
}

fn content(file: &Result<String, Gap>) -> Result<&str, Gap> {
    file.as_deref().map_err(Gap::clone)
}

fn malformed() -> Gap {
    GapKind::Error.because("/proc lacks the expected figure")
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
    let all = Some((0..COLUMNS).map(spent).sum::<f64>()).filter(|&all| all > 0.0);
    Ok(100.0 * columns.iter().copied().map(spent).sum::<f64>() / all.ok_or(GapKind::Stale)?)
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
            let at = Duration::from_secs(seconds);
            sensors
                .sample(&Request { at, next_tick: None, selection: Arc::default(), totals: None })
                .remove(0)
                .readings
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
        assert_eq!(named("ram.used").value, Ok(768_000.0));
        assert_eq!(named("cpu.context_switches").value, Err(GapKind::Reset.into()));
        assert_eq!(named("cpu.load").value.clone().unwrap_err().kind, GapKind::Unsupported);
    }
}
