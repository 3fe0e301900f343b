// Each benchmark uses only some of this.
#![allow(dead_code)]

use std::path::PathBuf;
use std::time::Duration;
use std::{env, process};

use rustix::time::{ClockId, clock_gettime};

/// The benchmark's argument.
pub fn machine_tree() -> PathBuf {
    let argument = env::args().skip(1).find(|argument| !argument.starts_with('-'));
    argument.map(PathBuf::from).unwrap_or_else(|| {
        eprintln!("give the directory of a machine tree, such as an unpacked mi300x-8");
        process::exit(2)
    })
}

/// The process's user and system time while `work` runs.
pub fn cpu_time_of<T>(work: impl FnOnce() -> T) -> (Duration, T) {
    let now = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
    let (before, result) = (now(), work());
    (now() - before, result)
}

/// The CPU time of one call of `work`, over several rounds.
pub fn report(what: &str, rounds: usize, calls: u32, mut work: impl FnMut() -> usize) {
    work();
    let mut round = || cpu_time_of(|| (0..calls).for_each(|_| assert!(work() > 0))).0 / calls;
    println!("{what}: {} of CPU", spread((0..rounds).map(|_| round()).collect()));
}

pub fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

/// The median, and the range.
pub fn spread(mut times: Vec<Duration>) -> String {
    times.sort();
    format!("{:.1?} ({:.1?} to {:.1?})", times[times.len() / 2], times[0], times[times.len() - 1])
}
