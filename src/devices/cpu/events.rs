//! The CPU's perf events, counted system-wide with an instance for each core.

use std::sync::Arc;

use crate::model::formula::parse;
use crate::model::{AgentId, Dimension, Fold, Gap, GapKind, Metric, MetricIndex, Position, Unit};
use crate::os::perf::{Event, RunningEvent};
use crate::sampler::Source;
use crate::sampler::counters::{
    CounterSet, CounterSetBuilder, Counters, Meter, PassTotals, Totals, any_started, derived_metric,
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
    pub hardware: bool,
}

impl Access {
    pub fn system_wide(cores: &[usize]) -> Self {
        let opens = |event: Event| cores.first().is_some_and(|&core| event.start(core).is_ok());
        let software = opens(DUMMY);
        Self { software, hardware: software && opens(CYCLES) }
    }
}

/// The counters, and the event behind each. Only those that can be opened run by default.
pub fn counter_set(
    access: Access,
    hardware_slots: usize,
    dimensions: &[(Dimension, usize)],
) -> (Arc<CounterSet>, Vec<Event>) {
    let mut builder = CounterSetBuilder::new(None);
    let mut events = Vec::new();
    for ((name, description), pmu, config, is_default) in EVENTS {
        let (block, slots, can_open) = match pmu {
            HARDWARE => ("Hardware events", hardware_slots, access.hardware),
            _ => ("Software events", usize::MAX, access.software),
        };
        if !access.software && [CONTEXT_SWITCHES.0, PAGE_FAULTS.0].contains(&name) {
            // `/proc` provides these instead.
            continue;
        }
        let origin = builder.slot_in(block, slots);
        let metric = Metric::new(name, Unit::PerSecond, block, description, origin);
        let default = is_default && can_open;
        builder.counter(Metric { default, dimensions: dimensions.into(), ..metric });
        events.push(Event { pmu, config, pinned: false });
    }
    let description = "Instructions per cycle.";
    let ipc = Metric {
        fold: Fold::Mean,
        default: access.hardware,
        ..derived_metric("cpu.ipc", Unit::Count, "Hardware events", description, IPC)
    };
    builder.derive(ipc, parse(IPC).expect("the formula is valid"));
    (Arc::new(builder.build()), events)
}

pub fn source(cores: Vec<usize>, access: Access) -> Box<dyn Source> {
    let (set, events) = counter_set(access, HARDWARE_SLOTS, &[(Dimension::Core, cores.len())]);
    let positions = cores.iter().map(|&core| Position::along(Dimension::Core, core)).collect();
    let counters = CpuCounters { events, cores, positions, running: Vec::new() };
    Box::new(Meter::new(AgentId::Cpu, set, counters))
}

struct CpuCounters {
    events: Vec<Event>,
    cores: Vec<usize>,
    positions: Arc<[Position]>,
    /// For each event that was started, its counter on each core.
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
