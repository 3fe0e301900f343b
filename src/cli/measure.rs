//! The hidden command behind Python's `measure`: the totals of a stretch of a running process.
//!
//! It prints an empty line once the counters run. When its input ends, it prints one frame as JSON.

use std::io;

use super::mine::MineOverRun;
use super::notes::{NoteLogger, state_few_samples};
use super::settings::Settings;
use crate::devices::cpu::TaskProvider;
use crate::feed::run::{INTERVAL, Measurement};
use crate::formats::json::{self, FrameJson};
use crate::model::Error;
use crate::os::output::Destination;
use crate::os::perf::Task;

pub const COMMAND: &str = "__measure";

pub fn run(settings: Settings, pid: u32) -> Result<(), Error> {
    let mut plan = settings.plan;
    let interval = settings.interval_flag.unwrap_or(INTERVAL);
    plan.interval = interval;
    let task = TaskProvider::new(Task::Process(pid), false);
    let mine = MineOverRun::new(settings.mine);
    let observer = mine.clone();
    let measurement = Measurement::start(plan, task, move |frame| observer.observe(frame))?;
    Destination::Stdout.write(b"\n")?;
    io::copy(&mut io::stdin(), &mut io::sink()).map_err(|error| Error::io("read input", error))?;

    let mut frame = measurement.stop()?;
    mine.apply(&mut frame);
    frame.stacks.clear();
    super::stat::add_scope_notes(&mut frame, task);
    NoteLogger::default().state_cost(&frame);
    state_few_samples(&frame, interval);
    Destination::Stdout.write(&json::line(&FrameJson::from(&frame)))
}
