//! Device counting through rocprofiler-sdk. This runs in the worker.

mod abi;
mod ffi;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use self::abi::Record;
use self::ffi::{Gpu, Sdk};
use super::catalogue::is_accumulated;
use crate::model::{Dimension, Gap, GapKind, PciAddress, Position, Total};
use crate::sampler::counters::{PassTotals, Totals, any_started};
use crate::sampler::worker::{About, Definition, Target, Vendor};

/// Counts on the GPUs at `addresses`. With none, it only lists counters, and no GPU gets a queue.
pub fn load(addresses: &[String]) -> Result<Box<dyn Vendor>, Gap> {
    let wanted: Vec<PciAddress> = addresses.iter().flat_map(|address| address.parse()).collect();
    let (sdk, gpus) = Sdk::start(&wanted)?;
    if !wanted.is_empty() {
        sdk.start_runtime()?;
    }
    let agents = gpus.into_iter().map(|gpu| (gpu.address, Agent::new(gpu))).collect();
    Ok(Box::new(Counting { sdk, agents, records: Vec::new() }))
}

struct Counting {
    sdk: Sdk,
    agents: BTreeMap<PciAddress, Agent>,
    records: Vec<Record>,
}

struct Agent {
    gpu: Gpu,
    /// By name, since ids differ between versions. Empty until first needed.
    counters: HashMap<String, Counter>,
    /// The SDK never frees a set's packets, so each is made once.
    configs: BTreeMap<Vec<u64>, u64>,
    running: Option<(Instant, Vec<Result<SamplerHandle, Gap>>)>,
}

#[derive(Clone)]
struct Counter {
    id: u64,
    is_gauge: bool,
    dimensions: Vec<(Dimension, u64)>,
}

struct SamplerHandle {
    counter: Counter,
    positions: Arc<[Position]>,
}

impl Agent {
    fn new(gpu: Gpu) -> Self {
        Self { gpu, counters: HashMap::new(), configs: BTreeMap::new(), running: None }
    }

    fn list(&mut self, sdk: &Sdk) -> Result<Vec<Definition>, Gap> {
        let mut definitions = Vec::new();
        for id in sdk.counter_ids(&self.gpu)? {
            let Some(mut definition) = sdk.definition(id) else { continue };
            let dimensions = sdk.dimensions(id);
            definition.dimensions = dimensions.iter().map(|&(d, extent, _)| (d, extent)).collect();
            if dimensions.is_empty() {
                let count = sdk.instance_count(&self.gpu, id).filter(|&count| count > 1);
                definition.dimensions.extend(count.map(|count| (Dimension::Instance, count)));
            }
            let dimensions = dimensions.into_iter().map(|(d, _, id)| (d, id)).collect();
            let counter =
                Counter { id, is_gauge: is_accumulated(&definition.expression), dimensions };
            self.counters.insert(definition.name.clone(), counter);
            definitions.push(definition);
        }
        Ok(definitions)
    }
}

fn agent(agents: &mut BTreeMap<PciAddress, Agent>, target: Target) -> Result<&mut Agent, Gap> {
    let address = target.kfd_address();
    let unlisted =
        || GapKind::Unsupported.because(format!("rocprofiler-sdk does not list {address}"));
    agents.get_mut(&address).ok_or_else(unlisted)
}

impl Vendor for Counting {
    fn about(&mut self, target: Target) -> About {
        let log_id = agent(&mut self.agents, target).ok().map(|agent| agent.gpu.id);
        About { library: format!("{} {}", self.sdk.file.display(), self.sdk.version), log_id }
    }

    fn list(&mut self, target: Target) -> Result<Vec<Definition>, Gap> {
        let agent = agent(&mut self.agents, target)?;
        // Some versions list nothing until the runtime is up. It sees no GPU here, so that is free.
        agent.list(&self.sdk).or_else(|gap| {
            self.sdk.start_runtime().map_err(|_| gap)?;
            agent.list(&self.sdk)
        })
    }

    fn start(&mut self, target: Target, names: &[String]) -> Result<(), Gap> {
        let agent = agent(&mut self.agents, target)?;
        if agent.counters.is_empty() {
            agent.list(&self.sdk)?;
        }
        let find = |name: &String| {
            let lack =
                || GapKind::Unsupported.because(format!("this SDK does not define {name} here"));
            Ok(SamplerHandle {
                counter: agent.counters.get(name).ok_or_else(lack)?.clone(),
                positions: Arc::default(),
            })
        };
        let running = any_started(names.iter().map(find).collect())?;
        let ids: Vec<_> = running.iter().flatten().map(|running| running.counter.id).collect();
        let config = match agent.configs.entry(ids) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                let config = self.sdk.create_config(&agent.gpu, new.key())?;
                *new.insert(config)
            }
        };
        self.sdk.start_counting(&agent.gpu, config)?;
        agent.running = Some((Instant::now(), running));
        Ok(())
    }

    fn read(&mut self, target: Target) -> Result<PassTotals, Gap> {
        let agent = agent(&mut self.agents, target)?;
        let (started, running) = agent.running.as_mut().ok_or(GapKind::NotScheduled)?;
        // Records carry no time, so the middle of the call stands for it.
        let before = started.elapsed();
        self.sdk.sample(&agent.gpu, &mut self.records)?;
        let elapsed = (before + started.elapsed()) / 2;

        let totals = running.iter_mut().map(|running| {
            let SamplerHandle { counter, positions } =
                running.as_mut().map_err(|gap| gap.clone())?;
            let own = self.records.iter().filter(|record| record.belongs_to(counter.id));
            let scale = if counter.is_gauge { elapsed.as_secs_f64() } else { 1.0 };
            let total = |record: &Record| Total {
                count: record.value * scale,
                nanoseconds: elapsed.as_nanos() as u64,
            };
            let instances: Vec<_> = own.clone().map(total).collect();
            if instances.is_empty()
                || instances.iter().any(|t| !t.count.is_finite() || t.count < 0.0)
            {
                return Err(GapKind::Error.because("the SDK returned no usable record for it"));
            }
            if positions.len() != instances.len() && instances.len() > 1 {
                *positions = own
                    .enumerate()
                    .map(|(nth, record)| position(&self.sdk, counter, record, nth))
                    .collect();
            }
            Ok(Totals { positions: positions.clone(), instances })
        });
        Ok(totals.collect())
    }

    fn stop(&mut self, target: Target) {
        if let Ok(agent) = agent(&mut self.agents, target) {
            agent.running = None;
            self.sdk.stop_counting(&agent.gpu);
        }
    }
}

/// Without dimensions, records are numbered in their order, which is fixed within a set.
fn position(sdk: &Sdk, counter: &Counter, record: &Record, nth: usize) -> Position {
    if counter.dimensions.is_empty() {
        return Position::along(Dimension::Instance, nth);
    }
    let along = |at: Position, &(dimension, id): &(Dimension, u64)| {
        at.with(dimension, sdk.index(record, id))
    };
    counter.dimensions.iter().fold(Position::default(), along)
}
