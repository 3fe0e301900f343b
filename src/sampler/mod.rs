//! Ticks on absolute deadlines, asks every source at each tick, and assembles frames.
//!
//! The [`Scheduler`] decides what is due. The engine gives it a clock and threads.

mod attempt;
mod cached;
pub mod counters;
mod engine;
mod latest;
mod monitor_cpu;
mod pool;
mod process_cache;
mod registry;
mod scheduler;
mod slot;
mod source;
#[cfg(test)]
mod tests;
pub mod worker;

use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::runtime::{self, Runtime};
use tokio::sync::mpsc::{self, UnboundedSender};

pub use self::cached::Cached;
use self::engine::{Command, Engine};
pub use self::latest::Latest;
pub use self::scheduler::Scheduler;
pub use self::source::{
    Device, FIRMWARE_PERIOD, GpuKey, ProcessScanner, Provider, Report, Request, SLOW_PERIOD,
    Selected, Source, StackSampler, TotalsRequest, fingerprint,
};
use crate::model::formula::Defines;
use crate::model::{Error, Frame, Selection};
use crate::os::panic::SOURCE_THREAD;

const SETTLE_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Settings {
    pub interval: Duration,
    pub selection: Selection,
    pub defines: Defines,
    /// Ids, PCI addresses or UUIDs of the agents to watch. Empty means all.
    pub agents: Vec<String>,
}

/// How sampling begins and ends.
#[derive(Debug, Clone, Copy)]
pub enum Run {
    /// The first frame comes at once, with whatever is ready.
    Live,
    /// The first window opens once every source has started. Ends after `windows`, if given.
    Measured { windows: Option<u64> },
    /// Counters are totalled from each [`SamplerHandle::begin`] to the next `end`.
    OnCommand,
}

/// A sampler that has found the machine's agents and started nothing.
pub struct Sampler {
    engine: Engine,
    commands: UnboundedSender<Command>,
    runtime: SamplerRuntime,
}

impl Sampler {
    pub fn open(providers: Vec<Box<dyn Provider>>, settings: Settings) -> Result<Self, Error> {
        let runtime = SamplerRuntime::new()?;
        let (commands, inbox) = mpsc::unbounded_channel();
        let mut engine = Engine::new(Scheduler::new(providers, settings), inbox);
        runtime.wait_for(engine.find_devices())??;
        Ok(Self { engine, commands, runtime })
    }

    /// One frame of gauges and catalogues, for which no counter is started.
    pub fn survey(&mut self) -> Result<Frame, Error> {
        self.runtime.wait_for(self.engine.survey())
    }

    /// A survey with complete catalogues, for which a vendor's library may be loaded.
    pub fn full_survey(&mut self) -> Result<Frame, Error> {
        self.runtime.wait_for(self.engine.full_survey())
    }

    pub fn select(&mut self, selection: Selection) {
        self.engine.handle(Command::Select(selection));
    }

    /// Moves to its own thread, which hands each frame to `deliver`. That must not block.
    pub fn start(
        self,
        run: Run,
        deliver: impl FnMut(Frame) + Send + 'static,
    ) -> Result<SamplerHandle, Error> {
        let Self { engine, commands, runtime } = self;
        let thread = sampler_thread()
            .spawn(move || runtime.block_on(engine.run(run, deliver)))
            .map_err(start_error)?;
        Ok(SamplerHandle { commands, thread: Some(thread) })
    }
}

/// Controls a running sampler. Dropping it stops every counter.
pub struct SamplerHandle {
    commands: UnboundedSender<Command>,
    thread: Option<JoinHandle<()>>,
}

impl SamplerHandle {
    pub fn select(&self, selection: Selection) {
        self.send(Command::Select(selection));
    }

    /// Waits, for a few seconds at most, until the sources have acted on the commands so far.
    pub fn settle(&self) {
        let (done, settled) = std::sync::mpsc::channel();
        self.send(Command::Settle(done));
        let _ = settled.recv_timeout(SETTLE_TIMEOUT);
    }

    pub fn set_interval(&self, interval: Duration) {
        self.send(Command::SetInterval(interval));
    }

    /// The counters have started once the next frame comes.
    pub fn begin(&self, totals: TotalsRequest) {
        self.send(Command::Begin(totals));
    }

    /// Unless it `reports`, the totals are kept for the next run to add to.
    pub fn end(&self, reports: bool) {
        self.send(Command::End { reports });
    }

    fn send(&self, command: Command) {
        // This fails only if the sampler has finished, and then it needs no more commands.
        let _ = self.commands.send(command);
    }
}

impl Drop for SamplerHandle {
    fn drop(&mut self) {
        self.send(Command::Stop);
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

/// A runtime that does not wait for its blocking threads when dropped, since one may never return.
struct SamplerRuntime(Option<Runtime>);

impl SamplerRuntime {
    fn new() -> Result<Self, Error> {
        let runtime =
            runtime::Builder::new_current_thread().enable_time().thread_name(SOURCE_THREAD).build();
        Ok(Self(Some(runtime.map_err(start_error)?)))
    }

    fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.0.as_ref().expect("present until dropped").block_on(future)
    }

    /// Runs `future` on another thread, since tokio panics if the caller's has a runtime already.
    fn wait_for<T: Send>(&self, future: impl Future<Output = T> + Send) -> Result<T, Error> {
        thread::scope(|scope| {
            let thread = sampler_thread()
                .spawn_scoped(scope, || self.block_on(future))
                .map_err(start_error)?;
            thread.join().map_err(|_| Error::ThreadStopped("sampler"))
        })
    }
}

impl Drop for SamplerRuntime {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

fn sampler_thread() -> thread::Builder {
    thread::Builder::new().name("sampler".into())
}

fn start_error(error: std::io::Error) -> Error {
    Error::io("start the sampler", error)
}
