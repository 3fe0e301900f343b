use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// The process's user and system time for one call of `work`, over several rounds.
pub fn report(what: &str, rounds: usize, calls: u32, mut work: impl FnMut() -> usize) {
    let cpu_time =
        || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
    work();
    let mut round = || {
        let before = cpu_time();
        (0..calls).for_each(|_| assert!(work() > 0));
        (cpu_time() - before) / calls
    };
    let mut times: Vec<_> = (0..rounds).map(|_| round()).collect();
    times.sort();
    println!(
        "{what}: {:.1?} of CPU (median; {:.1?} to {:.1?})",
        times[rounds / 2],
        times[0],
        times[rounds - 1]
    );
}
