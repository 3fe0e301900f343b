//! Decides which work is due, and assembles frames from its results.
//!
//! It runs nothing itself: every call that may block goes out as a [`Job`], and comes back as a
//! [`JobResult`]. Its times are scheduled ones, counted from the first tick.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use super::attempt::attempt_scan;
use super::process_cache::{ProcessCache, ScanResult};
use super::registry::Registry;
use super::slot::{Slot, Step, StepResult};
use super::{Device, Provider, Request, Settings, Source, StackSampler};
use crate::model::display::printable;
use crate::model::{AgentFrame, Frame, Gap, GapKind, InputError, NoteKind, Selection};

/// A tick that is later than this was held up, for example by SIGSTOP or a starved host.
const MAX_LATENESS: Duration = Duration::from_millis(500);

pub type Job = Box<dyn FnOnce() -> JobResult + Send>;

pub enum JobResult {
    /// The providers, and what each has found.
    Devices(Vec<Box<dyn Provider>>, Vec<Result<Vec<Device>, Gap>>),
    Step {
        slot: u64,
        result: StepResult,
    },
    Processes(ScanResult),
    SourceClosed,
}

pub struct Scheduler {
    /// The tick that was last begun.
    pub request: Request,
    pub interval: Duration,
    window: Duration,
    /// If the tick was held up, the share of its window that was planned.
    planned_share: Option<f64>,
    registry: Registry,
    processes: ProcessCache,
    stacks: Option<Box<dyn StackSampler>>,
    /// `None` while a device scan is under way.
    providers: Option<Vec<Box<dyn Provider>>>,
    /// Why the last device scan failed, if it did.
    pub scan_failure: Option<Gap>,
    /// Sources that are being dropped, which is when their counters stop.
    closing: usize,
    jobs: Vec<Job>,
    host: Arc<str>,
    simulated: bool,
}

impl Scheduler {
    pub fn new(mut providers: Vec<Box<dyn Provider>>, settings: Settings) -> Self {
        let simulated_host = providers.iter().find_map(|provider| provider.simulated_host());
        let own_host = || printable(&rustix::system::uname().nodename().to_string_lossy()).into();
        Self {
            request: Request { selection: Arc::new(settings.selection), ..Request::default() },
            interval: settings.interval,
            window: Duration::ZERO,
            planned_share: None,
            registry: Registry::new(settings.agents, settings.defines),
            processes: ProcessCache::new(providers.iter_mut().filter_map(|p| p.process_scanner())),
            stacks: providers.iter_mut().find_map(|provider| provider.stack_sampler()),
            providers: Some(providers),
            scan_failure: None,
            closing: 0,
            jobs: Vec::new(),
            host: simulated_host.map_or_else(own_host, Arc::from),
            simulated: simulated_host.is_some(),
        }
    }

    pub fn take_jobs(&mut self) -> Vec<Job> {
        std::mem::take(&mut self.jobs)
    }

    pub fn accept(&mut self, result: JobResult) {
        match result {
            JobResult::Devices(providers, found) => {
                self.providers = Some(providers);
                self.scan_failure =
                    found.iter().find_map(|devices| devices.as_ref().err()).cloned();
                // Counters that were started again would have lost part of a run's totals.
                if self.request.totals.is_none() {
                    self.registry.expire_failed();
                }
                let retired = self.registry.update(found.into_iter().map(Result::ok).collect());
                self.close(retired);
            }
            JobResult::Step { slot: id, result } => {
                let unwanted = match self.registry.slots_mut().find(|slot| slot.id == id) {
                    Some(slot) => slot.complete(result),
                    None => result.ok().map(|(source, _)| source),
                };
                self.close(unwanted);
            }
            JobResult::Processes(result) => self.processes.complete(result),
            JobResult::SourceClosed => self.closing -= 1,
        }
    }

    /// Does nothing while the last scan is under way.
    pub fn scan_devices(&mut self) {
        if let Some(mut providers) = self.providers.take() {
            self.jobs.push(Box::new(move || {
                let scan = |provider: &mut Box<dyn Provider>| {
                    attempt_scan(|| provider.scan()).inspect_err(|_| provider.reset())
                };
                let found = providers.iter_mut().map(scan).collect();
                JobResult::Devices(providers, found)
            }));
        }
    }

    pub fn scan_processes(&mut self, at: Duration) {
        for scan in self.processes.dispatch(at) {
            self.jobs.push(Box::new(move || JobResult::Processes(scan())));
        }
    }

    pub fn select(&mut self, selection: Selection) {
        if let Some(stacks) = self.stacks.as_mut().filter(|_| !selection.wants_stacks) {
            stacks.stop();
        }
        self.request.selection = Arc::new(selection);
        self.ask_all(Step::Adjust);
    }

    /// Moves the next tick, though not to before `now`.
    pub fn set_interval(&mut self, interval: Duration, now: Duration) {
        self.interval = interval;
        if let Some(next_tick) = &mut self.request.next_tick {
            *next_tick = (self.request.at + interval).max(now);
        }
        self.ask_all(Step::Adjust);
    }

    /// Without a `next_tick`, sources stop their counters after this sample.
    pub fn begin_tick(&mut self, at: Duration, next_tick: Option<Duration>) {
        self.window = at.saturating_sub(self.request.at);
        let missed_tick = self.request.next_tick.filter(|&due| at > due + MAX_LATENESS);
        self.planned_share = missed_tick
            .map(|due| due.saturating_sub(self.request.at).div_duration_f64(self.window));
        self.request.at = at;
        self.request.next_tick = next_tick;
        self.ask_all(Step::Sample);
    }

    /// Queues the work that is due at `now`, and returns when more will be. Without `now` the
    /// clock has not started, and only what was asked for is due.
    pub fn schedule(&mut self, now: Option<Duration>) -> Option<Duration> {
        let next_tick = self.request.next_tick.filter(|_| now.is_some());
        let now = now.unwrap_or(self.request.at);
        let mut upcoming = Vec::new();
        for slot in self.registry.slots_mut() {
            match slot.next_turn().filter(|_| next_tick.is_some()) {
                Some(due) if due <= now => slot.ask(Step::Adjust),
                later => upcoming.extend(later),
            }
            if let Some(step) = slot.ready_step() {
                let at = if step == Step::Sample { self.request.at } else { now };
                let id = slot.id;
                let job = slot.dispatch(step, Request { at, ..self.request.clone() });
                self.jobs.push(Box::new(move || JobResult::Step { slot: id, result: job() }));
            }
        }
        match next_tick.and_then(|tick| self.processes.due(tick, self.interval)) {
            Some(due) if due <= now => self.scan_processes(due),
            later => upcoming.extend(later),
        }
        upcoming.into_iter().min()
    }

    /// Ends the tick that `began` then. A source that has not answered gives gaps.
    pub fn finish_tick(&mut self, time: SystemTime, began: Instant) -> Frame {
        let mut agents = self.registry.frames(&self.request.selection, began);
        for agent in &mut agents {
            self.processes.contribute(agent, self.request.at);
            if let Some(share) = self.planned_share {
                limit_coverage(agent, share);
            }
            if let Some(gap) = &self.scan_failure {
                let text = format!("a change of devices would go unnoticed: {}", gap.reason());
                agent.notes.push(NoteKind::Other.note(text));
            }
        }
        let mut events = self.registry.take_events();
        for event in &mut events {
            event.date_if_undated(time);
        }
        let mut frame = Frame {
            simulated: self.simulated,
            has_gpus: self.registry.has_gpus(),
            events,
            ..Frame::new(time, self.window, self.host.clone(), agents)
        };
        if let Some(stacks) = self.stacks.as_mut().filter(|_| self.request.selection.wants_stacks) {
            frame.stacks = stacks.take(&frame, self.request.at);
        }
        frame
    }

    pub fn close_all(&mut self) {
        let sources: Vec<_> = self
            .registry
            .slots_mut()
            .filter_map(|slot| slot.retire(GapKind::Stale.into()))
            .collect();
        self.close(sources);
    }

    /// Fails on a watched name that no agent has.
    pub fn check_watched(&self) -> Result<(), InputError> {
        self.registry.check_watched()
    }

    /// The sources that the current tick still waits for.
    pub fn awaited(&self) -> impl Iterator<Item = &Slot> {
        self.registry.slots().filter(|slot| slot.is_awaited)
    }

    /// Whether a source is doing a step that can still be expected to end.
    pub fn is_source_busy(&self) -> bool {
        self.registry.slots().any(Slot::is_busy)
    }

    pub fn is_scanning_devices(&self) -> bool {
        self.providers.is_none()
    }

    pub fn is_scanning_processes(&self) -> bool {
        self.processes.is_scanning()
    }

    pub fn is_closing(&self) -> bool {
        self.closing > 0
    }

    fn ask_all(&mut self, step: Step) {
        for slot in self.registry.slots_mut() {
            slot.ask(step);
        }
    }

    /// Stopping a counter can block like any other call.
    fn close(&mut self, sources: impl IntoIterator<Item = Box<dyn Source>>) {
        for source in sources {
            self.closing += 1;
            self.jobs.push(Box::new(move || {
                drop(source);
                JobResult::SourceClosed
            }));
        }
    }
}

/// A sample of one moment says nothing of a long time in which none was taken.
fn limit_coverage(agent: &mut AgentFrame, share: f64) {
    for reading in agent.readings.iter_mut().filter(|reading| reading.value.is_ok()) {
        if reading.metric.is_sensor() && !reading.metric.is_level() && !reading.is_window_mean {
            reading.coverage = Some(share);
        }
    }
}
