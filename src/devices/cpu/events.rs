//! System-wide perf events, with an instance for each core.

use std::sync::Arc;

use crate::model::formula::parse;
use crate::model::{
    AgentId, Dimension, Fold, Gap, GapKind, Metric, MetricIndex, Origin, Position, Unit,
};
use crate::os::perf::{Event, RunningEvent};
use crate::sampler::Source;
use crate::sampler::counters::{
    CounterSet, CounterSetBuilder, Counters, Meter, PassTotals, Totals, any_started,
};

const HARDWARE: u32 = 0;
const SOFTWARE: u32 = 1;
/// Counts nothing, so opening it only tests for permission.
pub const DUMMY: Event = Event { pmu: SOFTWARE, config: 9, pinned: false };
pub const CYCLES: Event = Event { pmu: HARDWARE, config: 0, pinned: false };
/// Every x86 and Arm server core has at least this many counters.
pub const HARDWARE_SLOTS: usize = 4;

pub const CONTEXT_SWITCHES: (&str, &str) = ("cpu.context_switches", "Switches between tasks.");
pub const PAGE_FAULTS: (&str, &str) = ("cpu.page_faults", "Page faults, minor and major.");

/// Each event's name and description, its PMU and config, and whether it runs by default.
const EVENTS: [((&str, &str), u32, u64, bool); 11] = [
    (CONTEXT_SWITCHES, SOFTWARE, 3, true),
    (PAGE_FAULTS, SOFTWARE, 2, true),
    (("cpu.migrations", "Tasks moved to another core."), SOFTWARE, 4, false),
    (("cpu.minor_faults", "Page faults served from memory."), SOFTWARE, 5, false),
    (("cpu.major_faults", "Page faults that waited for storage."), SOFTWARE, 6, false),
    (("cpu.cycles", "Clock cycles while not halted."), HARDWARE, 0, true),
    (("cpu.instructions", "Instructions retired."), HARDWARE, 1, true),
    (("cpu.cache_references", "Accesses to the last-level cache."), HARDWARE, 2, false),
    (("cpu.cache_misses", "Misses in the last-level cache."), HARDWARE, 3, false),
    (("cpu.branches", "Branches retired."), HARDWARE, 4, false),
    (("cpu.branch_misses", "Branches mispredicted."), HARDWARE, 5, false),
];

const IPC: &str = "reduce(cpu.instructions, sum) / reduce(cpu.cycles, sum)";

/// Which kinds of event this process can open.
#[derive(Debug, Clone, Copy)]
pub struct Access {
    pub software: bool,
    hardware: bool,
}

impl Access {
    pub fn probe(cores: &[usize]) -> Self {
        let opens = |event: Event| cores.first().is_some_and(|&core| event.start(core).is_ok());
        let software = opens(DUMMY);
        Self { software, hardware: software && opens(CYCLES) }
    }
}

/// The events that `keep` has a metric for, given the plain metric and whether it is of hardware.
pub fn counter_set(
    hardware_slots: usize,
    keep: impl Fn(Metric, bool) -> Option<Metric>,
) -> (Arc<CounterSet>, Vec<Event>) {
    let mut builder = CounterSetBuilder::new(None);
    let (mut events, mut has_cycles) = (Vec::new(), false);
    for ((name, description), pmu, config, default) in EVENTS {
        let (block, slots) = match pmu {
            HARDWARE => ("Hardware events", hardware_slots),
            _ => ("Software events", usize::MAX),
        };
        let origin = builder.slot_in(block, slots);
        let plain =
            Metric { default, ..Metric::new(name, Unit::PerSecond, block, description, origin) };
        if let Some(metric) = keep(plain, pmu == HARDWARE) {
            has_cycles |= pmu == HARDWARE && metric.default;
            builder.counter(metric);
            events.push(Event { pmu, config, pinned: false });
        }
    }
    let description = "Instructions per cycle.";
    let ipc = Metric::new("cpu.ipc", Unit::Count, "Hardware events", description, Origin::Sensor);
    let ipc = Metric { expression: Some(IPC.into()), fold: Fold::Mean, default: has_cycles, ..ipc };
    builder.derive(ipc, parse(IPC).expect("the formula is valid"));
    (Arc::new(builder.build()), events)
}

pub fn source(cores: Vec<usize>, access: Access) -> Box<dyn Source> {
    let (set, events) = counter_set(HARDWARE_SLOTS, |metric, is_hardware| {
        let is_open = if is_hardware { access.hardware } else { access.software };
        let is_left_to_proc = !is_open && !is_hardware && metric.default;
        let dimensions = vec![(Dimension::Core, cores.len())];
        (!is_left_to_proc).then_some(Metric {
            dimensions,
            default: metric.default && is_open,
            ..metric
        })
    });
    let positions = cores.iter().map(|&core| Position::along(Dimension::Core, core)).collect();
    Box::new(Meter::new(
        AgentId::Cpu,
        set,
        CpuCounters { events, cores, positions, running: Vec::new() },
    ))
}

struct CpuCounters {
    events: Vec<Event>,
    cores: Vec<usize>,
    positions: Arc<[Position]>,
    running: Vec<Result<Vec<RunningEvent>, Gap>>,
}

impl Counters for CpuCounters {
    fn start(&mut self, set: &[MetricIndex]) -> Result<(), Gap> {
        if self.cores.is_empty() {
            return Err(GapKind::Unsupported.because("the kernel lists no cores"));
        }
        let on_all = |event: Event| self.cores.iter().map(|&core| event.start(core)).collect();
        self.running = any_started(set.iter().map(|&index| on_all(self.events[index])).collect())?;
        Ok(())
    }

    fn read(&mut self) -> Result<PassTotals, Gap> {
        let read = |cores: &mut Result<Vec<RunningEvent>, Gap>| {
            let cores = cores.as_mut().map_err(|gap| gap.clone())?;
            let instances = cores.iter_mut().map(RunningEvent::read).collect::<Result<_, _>>()?;
            Ok(Totals { positions: self.positions.clone(), instances })
        };
        Ok(self.running.iter_mut().map(read).collect())
    }

    fn stop(&mut self) {
        self.running.clear();
    }
}
