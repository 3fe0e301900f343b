//! Device counting through rocprofiler-sdk. This runs in the worker.

mod abi;
mod driver;
mod ffi;
mod timing;

use std::cell::OnceCell;
use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use self::abi::Record;
use self::ffi::{Axis, Gpu, Sdk};
use self::timing::{CallTimer, USUAL_ERROR};
use super::catalogue::is_accumulated;
use crate::devices::amd::kfd::check_access;
use crate::devices::amd::rocm::kfd_address;
use crate::model::{Dimension, Gap, GapKind, PciAddress, Position, Total};
use crate::sampler::counters::{PassTotals, Totals, any_started};
use crate::sampler::worker::{CounterLibrary, Definition, Setup, Target};

/// Counts on the GPUs at `addresses`. With none, it only lists counters, and no GPU gets a queue.
pub fn load(addresses: &[String]) -> Result<impl CounterLibrary + use<>, Gap> {
    let mut wanted: Vec<PciAddress> =
        addresses.iter().flat_map(|address| address.parse()).collect();
    // The first partition of each GPU gets its profiler lock.
    wanted.sort_unstable();
    let (sdk, gpus) = Sdk::start(&wanted)?;
    if !wanted.is_empty() {
        sdk.start_runtime()?;
    }
    let agent =
        |gpu| SdkAgent { gpu, counters: HashMap::new(), configs: HashMap::new(), running: None };
    let agents = gpus.into_iter().map(|gpu| (gpu.address, agent(gpu))).collect();
    Ok(DeviceCounting { sdk, agents, records: Vec::new(), driver_support: OnceCell::new() })
}

struct DeviceCounting {
    sdk: Sdk,
    agents: BTreeMap<PciAddress, SdkAgent>,
    /// Reused by every read.
    records: Vec<Record>,
    driver_support: OnceCell<Option<Result<(), Gap>>>,
}

struct SdkAgent {
    gpu: Gpu,
    /// By name, since ids differ between versions. Empty until first needed.
    counters: HashMap<String, Counter>,
    /// The SDK never frees a set's packets, so each is made once.
    configs: HashMap<Vec<u64>, Config>,
    running: Option<Running>,
}

/// A set of counters that the SDK has made.
struct Config {
    id: u64,
    starts: CallTimer,
    samples: CallTimer,
}

struct Running {
    /// Its key in `configs`.
    ids: Vec<u64>,
    counters: Vec<Result<Counter, Gap>>,
    started: Instant,
    /// The delays of the calls that began and ended the time before the last read.
    delays: [Duration; 2],
}

#[derive(Clone)]
struct Counter {
    id: u64,
    is_gauge: bool,
    axes: Vec<Axis>,
    /// Those of its records, once it has been read.
    positions: Arc<[Position]>,
}

impl SdkAgent {
    fn list(&mut self, sdk: &Sdk) -> Result<Vec<Definition>, Gap> {
        let mut definitions = Vec::new();
        for id in sdk.counter_ids(&self.gpu)? {
            let Some(mut definition) = sdk.definition(id) else { continue };
            let axes = sdk.axes(id);
            definition.dimensions = axes.iter().map(|axis| (axis.dimension, axis.extent)).collect();
            if axes.is_empty()
                && let Some(count @ 2..) = sdk.instance_count(&self.gpu, id)
            {
                definition.dimensions.push((Dimension::Instance, count));
            }
            let is_gauge = is_accumulated(&definition.expression);
            let counter = Counter { id, is_gauge, axes, positions: Arc::default() };
            self.counters.insert(definition.name.clone(), counter);
            definitions.push(definition);
        }
        Ok(definitions)
    }
}

impl Counter {
    fn totals(&mut self, sdk: &Sdk, records: &[Record], elapsed: Duration) -> Result<Totals, Gap> {
        let records = records.iter().filter(|record| record.belongs_to(self.id));
        // A gauge becomes its integral, so that dividing by the time gives it back.
        let scale = if self.is_gauge { elapsed.as_secs_f64() } else { 1.0 };
        let nanoseconds = elapsed.as_nanos() as u64;
        let total = |record: &Record| Total { count: record.value * scale, nanoseconds };
        let instances: Vec<_> = records.clone().map(total).collect();
        let is_valid = |total: &Total| total.count.is_finite() && total.count >= 0.0;
        if instances.is_empty() || !instances.iter().all(is_valid) {
            return Err(GapKind::Error.because("the SDK returned no usable record for it"));
        }
        if instances.len() > 1 && self.positions.len() != instances.len() {
            let position = |(index, record)| self.position(sdk, record, index);
            self.positions = records.enumerate().map(position).collect();
        }
        Ok(Totals { positions: self.positions.clone(), instances })
    }

    /// Without dimensions, records are numbered in their order, which is fixed within a set.
    fn position(&self, sdk: &Sdk, record: &Record, index: usize) -> Position {
        if self.axes.is_empty() {
            return Position::along(Dimension::Instance, index);
        }
        let add = |position: Position, axis: &Axis| {
            position.with(axis.dimension, sdk.index(record, axis))
        };
        self.axes.iter().fold(Position::default(), add)
    }
}

fn find(agents: &mut BTreeMap<PciAddress, SdkAgent>, target: Target) -> Result<&mut SdkAgent, Gap> {
    let address = kfd_address(target);
    agents.get_mut(&address).ok_or_else(|| {
        GapKind::Unsupported.because(format!("rocprofiler-sdk does not list {address}"))
    })
}

impl CounterLibrary for DeviceCounting {
    fn describe(&self) -> String {
        format!("{} {}", self.sdk.file.display(), self.sdk.version)
    }

    fn setup(&mut self, target: Target) -> Result<Setup, Gap> {
        let mut partitions = (0..target.partition).map(|partition| Target { partition, ..target });
        let is_counted = |&partition: &Target| {
            self.agents
                .get(&kfd_address(partition))
                .is_some_and(|agent| agent.gpu.context_count() > 0)
        };
        let first = partitions.find(is_counted).unwrap_or(target);
        let gpu = &find(&mut self.agents, first)?.gpu;
        let version = self.sdk.version.major_minor();
        Ok(Setup {
            version,
            lock_partition: first.partition,
            log_id: gpu.id,
            own_refusals: gpu.context_count().saturating_sub(1),
            driver_support: self
                .driver_support
                .get_or_init(|| driver::profiler_support(version))
                .clone(),
        })
    }

    fn list(&mut self, target: Target) -> Result<Vec<Definition>, Gap> {
        let agent = find(&mut self.agents, target)?;
        // Some versions list nothing until the runtime is up. It sees no GPU here, so that is free.
        agent.list(&self.sdk).or_else(|gap| {
            // Without access, the SDK says that it does not know the chip.
            check_access()?;
            self.sdk.start_runtime().map_err(|_| gap)?;
            agent.list(&self.sdk)
        })
    }

    fn start(&mut self, target: Target, names: &[String]) -> Result<(), Gap> {
        let agent = find(&mut self.agents, target)?;
        if agent.counters.is_empty() {
            agent.list(&self.sdk)?;
        }
        let counter = |name: &String| match agent.counters.get(name) {
            Some(counter) => Ok(counter.clone()),
            None => {
                Err(GapKind::Unsupported.because(format!("this SDK does not define {name} here")))
            }
        };
        let counters = any_started(names.iter().map(counter).collect())?;
        let ids: Vec<_> = counters.iter().flatten().map(|counter| counter.id).collect();
        let config = match agent.configs.entry(ids.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Config {
                id: self.sdk.create_config(&agent.gpu, &ids)?,
                starts: CallTimer::default(),
                samples: CallTimer::default(),
            }),
        };
        let began = Instant::now();
        self.sdk.start_counting(&mut agent.gpu, config.id)?;
        let started = Instant::now();
        let delays = [Duration::ZERO, config.starts.delay(began)];
        agent.running = Some(Running { ids, counters, started, delays });
        Ok(())
    }

    fn read(&mut self, target: Target) -> Result<PassTotals, Gap> {
        let agent = find(&mut self.agents, target)?;
        let Running { ids, counters, started, delays } =
            agent.running.as_mut().ok_or(GapKind::NotScheduled)?;
        let config = agent.configs.get_mut(ids).ok_or(GapKind::NotScheduled)?;
        let began = Instant::now();
        self.sdk.sample(&agent.gpu, &mut self.records)?;
        *delays = [delays[1], config.samples.delay(began)];
        let elapsed = began - *started;
        let totals = counters.iter_mut().map(|counter| match counter {
            Ok(counter) => counter.totals(&self.sdk, &self.records, elapsed),
            Err(gap) => Err(gap.clone()),
        });
        Ok(totals.collect())
    }

    fn timing_error(&self, target: Target) -> Duration {
        let agent = self.agents.get(&kfd_address(target));
        let running = agent.and_then(|agent| agent.running.as_ref());
        running
            .map_or(Duration::ZERO, |running| USUAL_ERROR + running.delays[0] + running.delays[1])
    }

    fn stop(&mut self, target: Target) {
        if let Ok(agent) = find(&mut self.agents, target) {
            agent.running = None;
            self.sdk.stop_counting(&agent.gpu);
        }
    }
}
