//! The sampler's work without its threads or its clock, for tests and benchmarks.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use crate::analysis::events::Lookout;
use crate::analysis::verdict::Judge;
use crate::devices::demo::{DemoProvider, Scenario};
use crate::model::formula::Defines;
use crate::model::{Frame, Selection};
use crate::sampler::registry::Roster;
use crate::sampler::slot::{Slot, Step};
use crate::sampler::{Device, Provider, Request};

/// The time of the first frame: 2026-01-01.
const START: Duration = Duration::from_secs(1_767_225_600);

pub struct Stepper {
    roster: Roster,
    interval: Duration,
    request: Request,
    judge: Judge,
    lookout: Lookout,
    is_simulated: bool,
}

impl Stepper {
    pub fn new(devices: Vec<Device>, interval: Duration) -> Self {
        let mut roster = Roster::new(Vec::new(), Defines::default());
        roster.update(devices);
        let request = Request {
            at: Duration::ZERO,
            next_tick: None,
            selection: Arc::default(),
            totalling: None,
        };
        Self {
            roster,
            interval,
            request,
            judge: Judge::default(),
            lookout: Lookout::default(),
            is_simulated: false,
        }
    }

    /// The demo, with the driver's events.
    pub fn demo(scenario: Scenario, interval: Duration) -> Self {
        let mut stepper = Self::new(DemoProvider { scenario, seed: 0 }.scan(), interval);
        Arc::make_mut(&mut stepper.request.selection).is_listening = true;
        Self { is_simulated: true, ..stepper }
    }

    pub fn select(&mut self, selection: Selection) {
        self.request.selection = Arc::new(selection);
        self.roster.slots().for_each(|slot| perform(slot, Step::Adjust, self.request.clone()));
    }

    /// The next frame, with its verdicts and events.
    pub fn step(&mut self) -> Frame {
        let mut frame = self.sample();
        self.judge.judge(&mut frame);
        self.lookout.notice(&mut frame);
        frame
    }

    /// Takes the turns that are due before the next tick, and then that tick.
    pub fn sample(&mut self) -> Frame {
        let at = self.request.next_tick.unwrap_or_default();
        let (window, began) = (at - self.request.at, Instant::now());
        let tick = Request { at, next_tick: Some(at + self.interval), ..self.request.clone() };
        for slot in self.roster.slots() {
            while let Some(at) = slot.next_turn() {
                perform(slot, Step::Adjust, Request { at, ..self.request.clone() });
            }
            perform(slot, Step::Sample, tick.clone());
        }
        self.request = tick;
        let agents = self.roster.frames(&self.request.selection, began);
        let frame = Frame::new(SystemTime::UNIX_EPOCH + START + at, window, "node".into(), agents);
        Frame { events: self.roster.take_events(), simulated: self.is_simulated, ..frame }
    }
}

fn perform(slot: &mut Slot, step: Step, request: Request) {
    let outcome = slot.depart(step, request)();
    slot.arrive(outcome);
}
