//! The traits through which the sampler reaches hardware.
//!
//! A [`Provider`] finds devices, and each device opens its [`Source`]s. Sensors implement `Source`
//! themselves; counters implement [`Counters`](crate::sampler::counters::Counters) and are run by a meter.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use crate::model::{
    Agent, AgentId, Catalogue, Choice, Event, Frame, Identity, MetricIndex, Note, PciAddress,
    Process, ProcessStacks, Processes, Reading, Selection, State, Topology,
};

/// The shortest time between two reads of anything that asks firmware.
pub const FIRMWARE_PERIOD: Duration = Duration::from_millis(100);

/// For what seldom changes, or costs the hardware a query.
pub const SLOW_PERIOD: Duration = Duration::from_secs(10);

pub trait Provider: Send {
    /// The devices present now. It runs every few seconds, so it reads only what is harmless.
    fn scan(&mut self) -> io::Result<Vec<Device>>;

    /// Called after a scan that panicked or ran out of descriptors, which may have cached nonsense.
    fn reset(&mut self) {}

    /// Called once, before the first scan.
    fn process_scanner(&mut self) -> Option<Box<dyn ProcessScanner>> {
        None
    }

    /// Called once, before the first scan.
    fn stack_sampler(&mut self) -> Option<Box<dyn StackSampler>> {
        None
    }

    /// The host name to show, if its devices are simulated.
    fn simulated_host(&self) -> Option<&'static str> {
        None
    }
}

/// The CPU, or one physical GPU.
pub struct Device {
    /// The device itself, then its partitions. Only the CPU has no PCI address.
    pub identities: Vec<Identity>,
    /// Changes whenever its sources must be opened anew.
    pub fingerprint: u64,
    pub topology: Option<Topology>,
    pub open: Opener,
}

/// Makes a device's sources, given its agents in the order of its identities, and then those of
/// them that are watched. It must not block.
pub type Opener = Box<dyn FnOnce(&[Arc<Agent>], &[Arc<Agent>]) -> Vec<Box<dyn Source>> + Send>;

/// Readings for one device. Any call may block: it then costs only this source's readings.
pub trait Source: Send {
    /// What it offers on `agent`. This may grow once the hardware has been read.
    fn catalogue(&self, agent: AgentId) -> Option<Arc<Catalogue>>;

    fn sample(&mut self, request: &Request) -> Vec<Report>;

    /// Called between ticks, when the request has changed or `next_turn` has come.
    fn adjust(&mut self, _request: &Request) {}

    fn next_turn(&self) -> Option<Duration> {
        None
    }

    /// How long the first sample may take, where that is longer than any other.
    fn start_timeout(&self) -> Duration {
        Duration::ZERO
    }
}

/// Times are as scheduled, counted from the first tick, and so free of jitter.
#[derive(Clone, Default)]
pub struct Request {
    pub at: Duration,
    /// `None` if no sample follows, so that nothing need be started.
    pub next_tick: Option<Duration>,
    pub selection: Arc<Selection>,
    /// Set while counters are being totalled, rather than reported as rates at each tick.
    pub totals: Option<TotalsRequest>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct TotalsRequest {
    /// Run this pass alone, rather than all in turn.
    pub only_pass: Option<usize>,
    /// Report the totals at the last tick. Otherwise they are kept, for another run to add to.
    pub reports: bool,
}

/// One source's share of one agent's frame.
pub struct Report {
    pub agent: AgentId,
    pub readings: Vec<Reading>,
    pub state: State,
    pub notes: Vec<Note>,
    /// Only for a source that knows them at no cost. Real ones come from a [`ProcessScanner`].
    pub processes: Vec<Process>,
    pub events: Vec<Event>,
    /// How many passes its counters rotate through.
    pub passes: usize,
}

impl Report {
    pub fn new(agent: AgentId, readings: Vec<Reading>) -> Self {
        Self {
            agent,
            readings,
            state: State::Active,
            notes: Vec::new(),
            processes: Vec::new(),
            events: Vec::new(),
            passes: 0,
        }
    }
}

/// The selected part of one catalogue, worked out again only when the selection changes.
#[derive(Default)]
pub struct Selected {
    selection: Option<Arc<Selection>>,
    pub choice: Choice,
}

impl Selected {
    /// Returns whether `selection` was new.
    pub fn update(&mut self, from: &Catalogue, agent: AgentId, selection: &Arc<Selection>) -> bool {
        let is_new = !self.selection.as_ref().is_some_and(|own| Arc::ptr_eq(own, selection));
        if is_new {
            self.choice = from.choice(agent, selection);
            self.selection = Some(selection.clone());
        }
        is_new
    }

    pub fn indices(&self) -> &[MetricIndex] {
        &self.choice.metrics
    }
}

/// A hash of `parts`, for [`Device::fingerprint`].
pub fn fingerprint(parts: impl std::hash::Hash) -> u64 {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    BuildHasherDefault::<DefaultHasher>::default().hash_one(parts)
}

/// A GPU, or with a number one of its partitions.
pub type GpuKey = (PciAddress, Option<u8>);

/// Finds the processes on one vendor's GPUs. Reading `/proc` can block on any process of the
/// machine, so it runs apart from the sources, and no frame of a stream waits for it.
pub trait ProcessScanner: Send {
    /// Has an entry for every GPU and partition that it knows, empty or not. `now` is as scheduled.
    fn scan(&mut self, now: Duration) -> io::Result<Vec<(GpuKey, Processes)>>;

    /// Called after a scan that failed, which may have cached nonsense.
    fn reset(&mut self);
}

/// Samples Python stacks between ticks. Neither call may block.
pub trait StackSampler: Send {
    /// What it has sampled since the last call, of the processes in `frame`, which it goes on
    /// sampling. `now` is as scheduled.
    fn take(&mut self, frame: &Frame, now: Duration) -> Vec<ProcessStacks>;

    fn stop(&mut self);
}
