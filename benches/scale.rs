//! How cost grows with the number of agents, and whether memory stays flat.
//!
//!     cargo bench --features internals --bench scale

mod timing;

use std::fs;

use rocount_top::testing::live_view;

fn main() {
    // First, so that it cannot live on what the larger runs have freed.
    memory();
    for gpus in [8, 80, 800] {
        let mut refresh = live_view(gpus, 1);
        (0..60).for_each(|_| assert!(refresh() > 0));
        timing::report(
            &format!("sampling, judging, keeping and drawing {gpus} simulated GPUs"),
            11,
            (4000 / gpus) as u32,
            refresh,
        );
    }
}

fn memory() {
    let mut refresh = live_view(8, 100);
    for frames in 1..=1_000_000 {
        refresh();
        if [2_000, 10_000, 100_000, 500_000, 1_000_000].contains(&frames) {
            let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
            let resident =
                status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap_or_default();
            println!("private memory after {frames} frames: {}", resident.trim());
        }
    }
}
