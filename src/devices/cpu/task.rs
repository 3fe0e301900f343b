//! A CPU agent whose perf events follow one command or closure, rather than the machine.

use std::io;
use std::path::Path;
use std::time::Instant;

use super::events::{Access, CYCLES, DUMMY, HARDWARE_SLOTS, counter_set};
use crate::model::{AgentId, Gap, MetricIndex, Total};
use crate::os::perf::{Event, RunningEvent, Task};
use crate::sampler::counters::{Counters, Meter, PassTotals, Totals, any_started};
use crate::sampler::{Device, Provider, Source};

/// These happen only in the kernel. They must count there or fail, rather than read 0.
const KERNEL_EVENTS: [&str; 2] = ["cpu.context_switches", "cpu.migrations"];

#[derive(Clone, Copy)]
pub struct TaskProvider {
    task: Task,
    /// Whether events may count the task's time in the kernel too.
    pub with_kernel: bool,
    access: Access,
    hardware_slots: usize,
}

impl TaskProvider {
    /// The events of a running task cannot be changed. So passes need a task that `reruns`;
    /// otherwise all events are opened at once, and the kernel multiplexes them.
    pub fn new(task: Task, reruns: bool) -> Self {
        let with_kernel = DUMMY.follow(task, true).is_ok();
        let access = Access { software: true, hardware: CYCLES.follow(task, with_kernel).is_ok() };
        let hardware_slots = if reruns { HARDWARE_SLOTS } else { usize::MAX };
        Self { task, with_kernel, access, hardware_slots }
    }

    fn source(self) -> Box<dyn Source> {
        let Self { task, with_kernel, access, hardware_slots } = self;
        let (set, events) = counter_set(access, hardware_slots, &[]);
        let names = set.catalogue.metrics.iter().map(|metric| metric.name.as_str());
        let in_kernel = names.map(|name| with_kernel || KERNEL_EVENTS.contains(&name));
        let events = events.into_iter().zip(in_kernel).collect();
        let counters = TaskCounters { task, events, started: Instant::now(), running: Vec::new() };
        Box::new(Meter::new(AgentId::Cpu, set, counters))
    }
}

impl Provider for TaskProvider {
    fn scan(&mut self) -> io::Result<Vec<Device>> {
        let provider = *self;
        Ok(vec![Device {
            identities: vec![super::identity(Path::new("/"))],
            fingerprint: 0,
            topology: None,
            open: Box::new(move |_, _| vec![provider.source()]),
        }])
    }
}

struct TaskCounters {
    task: Task,
    /// Each with whether it counts in the kernel.
    events: Vec<(Event, bool)>,
    started: Instant,
    /// Each with its highest estimate so far.
    running: Vec<Result<(RunningEvent, Total), Gap>>,
}

impl Counters for TaskCounters {
    fn start(&mut self, set: &[MetricIndex]) -> Result<(), Gap> {
        let follow = |&index: &MetricIndex| {
            let (event, with_kernel) = self.events[index];
            Ok((event.follow(self.task, with_kernel)?, Total::default()))
        };
        self.running = any_started(set.iter().map(follow).collect())?;
        self.started = Instant::now();
        Ok(())
    }

    /// The kernel's times count only while the task runs, so only their ratio is used: as the
    /// share of the elapsed time for which the event counted.
    fn read(&mut self) -> Result<PassTotals, Gap> {
        let elapsed = self.started.elapsed().as_nanos() as f64;
        let read = |running: &mut Result<(RunningEvent, Total), Gap>| {
            let (event, highest) = running.as_mut().map_err(|gap| gap.clone())?;
            let (total, share) = event.read_with_share()?;
            // An estimate can dip as the share changes, which must not look like a reset.
            if share > 0.0 {
                highest.count = highest.count.max(total.count / share);
                highest.nanoseconds = highest.nanoseconds.max((elapsed * share) as u64);
            }
            Ok(Totals::single(*highest))
        };
        Ok(self.running.iter_mut().map(read).collect())
    }

    fn stop(&mut self) {
        self.running.clear();
    }
}
