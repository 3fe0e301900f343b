//! The CPU time that sampling costs.
//!
//!     cargo bench --features internals --bench sampling -- MACHINE_TREE

mod timing;

use std::fs;
use std::time::Duration;

use rocount_top::testing;
use timing::report;

fn main() {
    let root = timing::machine_tree();
    let mut sample = testing::sensor_sample(&root, false);
    println!("readings in a sample: {}", sample());
    println!("reads in a sample:    {}", reads_by(&mut sample));
    report("one sensor sample", 21, 1000, sample);
    report("the same with verdicts", 21, 1000, testing::sensor_sample(&root, true));
    let interval = Duration::from_millis(100);
    report(
        "one tick of the whole sampler at 100 ms",
        5,
        40,
        testing::sampler_tick(&root, interval),
    );
}

/// The read system calls that `work` makes, by the kernel's count.
fn reads_by(work: &mut impl FnMut() -> usize) -> u64 {
    let reads = || {
        let counts = fs::read_to_string("/proc/self/io").unwrap_or_default();
        counts.lines().find_map(|line| line.strip_prefix("syscr: ")?.parse().ok()).unwrap_or(0_u64)
    };
    let (first, second) = (reads(), reads());
    work();
    (reads() - second).saturating_sub(second - first)
}
