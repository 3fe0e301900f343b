//! The CPU agent as one task sees it: perf events that follow a command or a closure.

use std::path::Path;
use std::time::Instant;

use super::events::{CYCLES, DUMMY, HARDWARE_SLOTS, counter_set};
use crate::model::{AgentId, Gap, Metric, MetricIndex, Total};
use crate::os::perf::{Event, RunningEvent, Task};
use crate::sampler::counters::{Counters, Meter, PassTotals, Totals, any_started};
use crate::sampler::{Device, Provider};

/// They happen in the kernel, so without it they would read 0.
const KERNEL_ONLY: [&str; 2] = ["cpu.context_switches", "cpu.migrations"];

#[derive(Clone, Copy)]
pub struct TaskProvider {
    task: Task,
    /// Whether events may count the task's time in the kernel too.
    pub with_kernel: bool,
    has_hardware: bool,
    hardware_slots: usize,
}

impl TaskProvider {
    /// Events cannot be handed to a running task, so unless it `reruns` the kernel shares the slots.
    pub fn new(task: Task, reruns: bool) -> Self {
        let with_kernel = DUMMY.follow(task, true).is_ok();
        let has_hardware = CYCLES.follow(task, with_kernel).is_ok();
        Self {
            task,
            with_kernel,
            has_hardware,
            hardware_slots: if reruns { HARDWARE_SLOTS } else { usize::MAX },
        }
    }
}

impl Provider for TaskProvider {
    fn scan(&mut self) -> Vec<Device> {
        let own = *self;
        let open = Box::new(move |_: &[_], _: &[_]| {
            let (set, events) = counter_set(own.hardware_slots, |metric, is_hardware| {
                Some(Metric {
                    default: metric.default && (own.has_hardware || !is_hardware),
                    ..metric
                })
            });
            let needs_kernel = set
                .catalogue
                .metrics
                .iter()
                .map(|m| own.with_kernel || KERNEL_ONLY.contains(&&*m.name));
            let events = events.into_iter().zip(needs_kernel).collect();
            let counters = TaskCounters {
                task: own.task,
                events,
                started: Instant::now(),
                running: Vec::new(),
            };
            vec![Box::new(Meter::new(AgentId::Cpu, set, counters)) as _]
        });
        vec![Device {
            identities: vec![super::identity(Path::new("/"))],
            fingerprint: 0,
            topology: None,
            open,
        }]
    }
}

struct TaskCounters {
    task: Task,
    /// Each with whether it counts in the kernel.
    events: Vec<(Event, bool)>,
    started: Instant,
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

    /// The kernel's times are the task's, so its share of them is applied to the wall clock.
    fn read(&mut self) -> Result<PassTotals, Gap> {
        let elapsed = self.started.elapsed().as_nanos() as f64;
        let read = |running: &mut Result<(RunningEvent, Total), Gap>| {
            let (event, highest) = running.as_mut().map_err(|gap| gap.clone())?;
            let (total, share) = event.read_with_share()?;
            // An estimate can dip as the share changes, which must not pass for a reset.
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
