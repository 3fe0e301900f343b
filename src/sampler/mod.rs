//! Ticks on absolute deadlines, asks every source at each tick, and publishes frames.

pub mod counters;
mod engine;
mod latest;
mod paced;
mod pool;
mod process_cache;
pub mod registry;
pub mod slot;
mod source;
#[cfg(test)]
mod tests;
pub mod worker;

use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::runtime::{self, Runtime};
use tokio::sync::mpsc::{self, UnboundedSender};

use self::engine::{Command, Engine};
pub use self::latest::Latest;
pub use self::paced::Paced;
pub use self::source::{
    Census, Device, FIRMWARE_PACE, Provider, Report, Request, SLOW_PACE, Seat, Selected, Source,
    Totalling, fingerprint,
};
use crate::analysis::events::Alerts;
use crate::analysis::verdict::Thresholds;
use crate::model::formula::Defines;
use crate::model::{Failure, Frame, Selection};
use crate::os::panic::SOURCE_THREAD;

const SETTLING_LIMIT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Settings {
    pub interval: Duration,
    pub selection: Selection,
    pub defines: Defines,
    pub thresholds: Thresholds,
    pub alerts: Alerts,
    /// Ids, PCI addresses or UUIDs of the agents to watch. Empty means all.
    pub agents: Vec<String>,
}

/// How a run begins and ends.
#[derive(Debug, Clone, Copy)]
pub enum Run {
    /// The first frame comes at once, with whatever is ready.
    Live,
    /// The first window opens once every source has started. Ends after `windows`, if given.
    Measured { windows: Option<u64> },
    /// Counters run, and are totalled, only between `Running::begin` and `Running::end`.
    OnCommand,
}

/// A sampler that has found the machine's agents and started nothing.
pub struct Sampler {
    engine: Engine,
    commands: UnboundedSender<Command>,
    runtime: DetachingRuntime,
}

impl Sampler {
    pub fn open(providers: Vec<Box<dyn Provider>>, settings: Settings) -> Result<Self, Failure> {
        let runtime = runtime::Builder::new_current_thread()
            .enable_time()
            .thread_name(SOURCE_THREAD)
            .build()
            .map_err(|error| Failure::io("start the sampler", &error))?;
        let (commands, inbox) = mpsc::unbounded_channel();
        let runtime = DetachingRuntime(Some(runtime));
        let engine = runtime.block_on(Engine::open(providers, settings, inbox))?;
        Ok(Self { engine, commands, runtime })
    }

    /// One frame of gauges and catalogues, for which no counter is started.
    pub fn survey(&mut self) -> Frame {
        self.runtime.block_on(self.engine.survey())
    }

    /// Like a survey, with whole catalogues, for which a vendor's library may be loaded.
    pub fn browse(&mut self) -> Frame {
        self.runtime.block_on(self.engine.browse())
    }

    pub fn select(&mut self, selection: Selection) {
        self.engine.obey(Command::Select(selection));
    }

    /// Moves to its own thread, which hands each frame to `deliver`. That must not block.
    pub fn start(
        self,
        run: Run,
        deliver: impl FnMut(Frame) + Send + 'static,
    ) -> Result<Running, Failure> {
        let Self { engine, commands, runtime } = self;
        let thread = thread::Builder::new()
            .name("sampler".into())
            .spawn(move || runtime.block_on(engine.run(run, deliver)))
            .map_err(|error| Failure::io("start the sampler", &error))?;
        Ok(Running { commands, thread: Some(thread) })
    }
}

/// Steers a sampler at work. Dropping it stops every counter.
pub struct Running {
    commands: UnboundedSender<Command>,
    thread: Option<JoinHandle<()>>,
}

impl Running {
    pub fn select(&self, selection: Selection) {
        self.send(Command::Select(selection));
    }

    /// Waits, for a few seconds at most, until the sources have acted on what they were told.
    pub fn settle(&self) {
        let (done, settled) = std::sync::mpsc::channel();
        self.send(Command::Settle(done));
        let _ = settled.recv_timeout(SETTLING_LIMIT);
    }

    pub fn set_interval(&self, interval: Duration) {
        self.send(Command::SetInterval(interval));
    }

    /// The next frame says that the counters have started.
    pub fn begin(&self, totalling: Totalling) {
        self.send(Command::Begin(totalling));
    }

    /// Unless it `reports`, the totals are kept for the next run to add to.
    pub fn end(&self, reports: bool) {
        self.send(Command::End { reports });
    }

    fn send(&self, command: Command) {
        // A sampler that has finished its run needs no more commands.
        let _ = self.commands.send(command);
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.send(Command::Stop);
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

/// Dropping a runtime waits for its blocking threads, and one of ours may never return.
struct DetachingRuntime(Option<Runtime>);

impl DetachingRuntime {
    fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.0.as_ref().expect("present until dropped").block_on(future)
    }
}

impl Drop for DetachingRuntime {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
