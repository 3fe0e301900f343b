//! Drives the sampler's scheduler without threads or a clock.

use std::io;
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use crate::analysis::Analyzer;
use crate::devices::demo::{DemoProvider, Scenario};
use crate::model::{Frame, Selection};
use crate::sampler::{Device, Provider, Scheduler, Settings, StackSampler};

/// The time of the first frame: 2026-01-01.
const START: Duration = Duration::from_secs(1_767_225_600);

pub struct Stepper {
    scheduler: Scheduler,
    analyzer: Analyzer,
    is_simulated: bool,
}

/// Devices that have been found already, with no process scanner.
struct Found(Vec<Device>, Option<Box<dyn StackSampler>>);

impl Provider for Found {
    fn scan(&mut self) -> io::Result<Vec<Device>> {
        Ok(std::mem::take(&mut self.0))
    }

    fn stack_sampler(&mut self) -> Option<Box<dyn StackSampler>> {
        self.1.take()
    }
}

impl Stepper {
    pub fn new(devices: Vec<Device>, interval: Duration) -> Self {
        Self::of(Found(devices, None), interval)
    }

    fn of(found: Found, interval: Duration) -> Self {
        let settings = Settings { interval, ..Settings::default() };
        let scheduler = Scheduler::new(vec![Box::new(found)], settings);
        let mut stepper = Self { scheduler, analyzer: Analyzer::default(), is_simulated: false };
        stepper.scheduler.scan_devices();
        stepper.run_jobs();
        stepper
    }

    /// The demo, with the driver's events.
    pub fn demo(scenario: Scenario, interval: Duration) -> Self {
        let mut demo = DemoProvider { scenario, seed: 0 };
        let found = Found(demo.scan().expect("it reads nothing"), demo.stack_sampler());
        let mut stepper = Self::of(found, interval);
        stepper.select(Selection { wants_driver_events: true, ..Selection::default() });
        Self { is_simulated: true, ..stepper }
    }

    pub fn select(&mut self, selection: Selection) {
        self.scheduler.select(selection);
        self.scheduler.schedule(None);
        self.run_jobs();
    }

    /// The next frame, with its verdicts and events.
    pub fn step(&mut self) -> Frame {
        let mut frame = self.sample();
        self.analyzer.analyze(&mut frame);
        frame
    }

    /// Does the work that is due before the next tick, and then that tick.
    pub fn sample(&mut self) -> Frame {
        let mut now = self.scheduler.request.at;
        loop {
            let next_due = self.scheduler.schedule(Some(now));
            if !self.run_jobs() {
                let Some(due) = next_due else { break };
                now = due;
            }
        }
        let at = self.scheduler.request.next_tick.unwrap_or_default();
        let began = Instant::now();
        self.scheduler.begin_tick(at, Some(at + self.scheduler.interval));
        self.scheduler.schedule(None);
        self.run_jobs();
        let frame = self.scheduler.finish_tick(SystemTime::UNIX_EPOCH + START + at, began);
        Frame { host: "node".into(), simulated: self.is_simulated, ..frame }
    }

    /// Returns whether there were any.
    fn run_jobs(&mut self) -> bool {
        let jobs = self.scheduler.take_jobs();
        let has_jobs = !jobs.is_empty();
        for job in jobs {
            self.scheduler.accept(job());
        }
        has_jobs
    }
}
