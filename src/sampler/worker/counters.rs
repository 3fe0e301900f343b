//! The counters service: a [`CounterLibrary`] in the child is [`Counters`] to the parent.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Protocol, Reply, ReplyTo, Service, Target, Worker, serve};
use crate::model::{Catalogue, Dimension, Gap, GapKind, MetricIndex};
use crate::sampler::counters::{Counters, Pacing, PassTotals, names};

/// One counter as its vendor defines it for one architecture.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub name: String,
    pub description: String,
    /// Empty for a derived counter.
    pub block: String,
    /// Empty for a raw counter.
    pub expression: String,
    pub dimensions: Vec<(Dimension, usize)>,
}

/// How a library that shares its counters with other profilers has set up one target.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Setup {
    /// The library's major and minor version.
    pub version: (u32, u32),
    /// The partition for which it asked for the profiler lock, which covers the physical GPU.
    pub lock_partition: u8,
    /// The number by which its messages name that partition.
    pub log_id: u64,
    /// How often it asked again for the same partition, and was refused for holding the lock.
    pub own_refusals: usize,
    /// Whether the driver has a lock that it can take. `None` if that cannot be told.
    pub driver_support: Option<Result<(), Gap>>,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    List(ReplyTo<Vec<Definition>>),
    Setup(ReplyTo<Setup>),
    FreeSlots(ReplyTo<usize>),
    Fits(Vec<String>, ReplyTo<bool>),
    Start(Vec<String>, ReplyTo<()>),
    /// The reply also has the timing error.
    Read(ReplyTo<(PassTotals, Duration)>),
    Stop(ReplyTo<()>),
}

impl Protocol for Request {
    fn starts_worker(&self) -> bool {
        !matches!(self, Self::Read(_) | Self::Stop(_))
    }

    fn is_preliminary(&self) -> bool {
        matches!(self, Self::Setup(_))
    }
}

/// A vendor's library: [`Counters`] for each of its GPUs, with counters given by name.
pub trait CounterLibrary {
    /// Its file, with the version if that is known.
    fn describe(&self) -> String;

    /// Nothing is running on `target`.
    fn start(&mut self, target: Target, counters: &[String]) -> Result<(), Gap>;

    /// The totals since the start, in the order of the counters.
    fn read(&mut self, target: Target) -> Result<PassTotals, Gap>;

    fn stop(&mut self, target: Target);

    fn list(&mut self, _target: Target) -> Result<Vec<Definition>, Gap> {
        Err(GapKind::Unsupported.into())
    }

    /// See [`Counters::timing_error`].
    fn timing_error(&self, _target: Target) -> Duration {
        Duration::ZERO
    }

    fn setup(&mut self, _target: Target) -> Result<Setup, Gap> {
        Err(GapKind::Unsupported.into())
    }

    fn free_slots(&mut self, _target: Target) -> Result<usize, Gap> {
        Err(GapKind::Unsupported.into())
    }

    /// Whether the counters can run at the same time.
    fn fits(&mut self, _target: Target, _counters: &[String]) -> Result<bool, Gap> {
        Ok(true)
    }
}

pub fn serve_counters<L: CounterLibrary>(load: impl FnOnce() -> Result<L, Gap>) -> io::Result<()> {
    serve(|| Ok(CounterService { library: load()?, running: BTreeSet::new() }))
}

struct CounterService<L: CounterLibrary> {
    library: L,
    running: BTreeSet<Target>,
}

impl<L: CounterLibrary> Service for CounterService<L> {
    type Request = Request;

    fn library(&self) -> String {
        self.library.describe()
    }

    fn handle(&mut self, target: Target, request: Request) -> Reply {
        let library = &mut self.library;
        let ends_pass = matches!(request, Request::Start(..) | Request::Stop(_));
        if ends_pass && self.running.remove(&target) {
            library.stop(target);
        }
        match request {
            Request::List(reply) => reply.with(library.list(target)),
            Request::Setup(reply) => reply.with(library.setup(target)),
            Request::FreeSlots(reply) => reply.with(library.free_slots(target)),
            Request::Fits(counters, reply) => reply.with(library.fits(target, &counters)),
            Request::Start(counters, reply) => {
                let started = library.start(target, &counters);
                if started.is_ok() {
                    self.running.insert(target);
                }
                reply.with(started)
            }
            Request::Read(reply) if self.running.contains(&target) => reply
                .with(library.read(target).map(|totals| (totals, library.timing_error(target)))),
            Request::Read(reply) => {
                let cause = "the counters were lost when their process ended";
                reply.with(Err(GapKind::Reset.because(cause)))
            }
            Request::Stop(reply) => reply.with(Ok(())),
        }
    }
}

impl<L: CounterLibrary> Drop for CounterService<L> {
    fn drop(&mut self) {
        for &target in &self.running {
            self.library.stop(target);
        }
    }
}

pub type CounterWorker = Arc<Worker<Request>>;

impl Worker<Request> {
    pub fn list(&self, target: Target) -> Result<Vec<Definition>, Gap> {
        self.call(target, Request::List)
    }

    pub fn setup(&self, target: Target) -> Result<Setup, Gap> {
        self.call(target, Request::Setup)
    }
}

/// One GPU's counters, run by a worker.
pub struct WorkerCounters {
    pub worker: CounterWorker,
    /// Gives the names by which the worker knows the counters.
    pub catalogue: Arc<Catalogue>,
    pub pacing: Pacing,
    target: Target,
    timing_error: Duration,
    /// The library's answers to [`Counters::fits`], which do not change.
    known_fits: HashMap<Vec<MetricIndex>, bool>,
}

impl WorkerCounters {
    pub fn new(worker: CounterWorker, target: Target, catalogue: Arc<Catalogue>) -> Self {
        Self {
            worker,
            catalogue,
            pacing: Pacing::default(),
            target,
            timing_error: Duration::ZERO,
            known_fits: HashMap::new(),
        }
    }
}

impl Counters for WorkerCounters {
    fn start(&mut self, set: &[MetricIndex]) -> Result<(), Gap> {
        self.worker.call(self.target, |reply| Request::Start(names(&self.catalogue, set), reply))
    }

    fn read(&mut self) -> Result<PassTotals, Gap> {
        let (totals, timing_error) = self.worker.call(self.target, Request::Read)?;
        self.timing_error = timing_error;
        Ok(totals)
    }

    fn timing_error(&self) -> Duration {
        self.timing_error
    }

    fn stop(&mut self) {
        // A worker that does not answer is killed, which ends its counters too.
        let _ = self.worker.call(self.target, Request::Stop);
    }

    fn release(&mut self) {
        self.worker.release(self.target);
    }

    fn free_slots(&mut self) -> Option<usize> {
        self.worker.call(self.target, Request::FreeSlots).ok()
    }

    /// If the library cannot be asked, the set is tried, so that its start gives the reason.
    fn fits(&mut self, set: &[MetricIndex]) -> bool {
        if !self.catalogue.has_hidden_limits {
            return true;
        }
        let request = |reply| Request::Fits(names(&self.catalogue, set), reply);
        let ask = || self.worker.call(self.target, request).unwrap_or(true);
        *self.known_fits.entry(set.to_vec()).or_insert_with(ask)
    }

    fn pacing(&self, _: &[MetricIndex]) -> Pacing {
        self.pacing
    }

    fn start_timeout(&self) -> Duration {
        self.worker.start_timeout
    }
}
