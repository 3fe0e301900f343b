//! The size of a recording of the 8-GPU demo at 1 s, and what opening a day of it takes.
//!
//!     cargo bench --features internals --bench recording

mod terminal;
mod timing;

use std::io;

use terminal::Watched;

fn main() -> io::Result<()> {
    let scratch = tempfile::tempdir()?;
    let file = scratch.path().join("demo.rec");
    for (name, frames) in [("an hour", 3600), ("a day", 86_400)] {
        rocount_top::testing::record_demo(&file, "training", frames);
        println!("{name}: {:.2} MB", file.metadata()?.len() as f64 / 1e6);
    }
    for from in ["0s", "-1s"] {
        let opened = (0..5).map(|_| {
            let mut replay = Watched::start(
                terminal::BINARY,
                &["replay", &file.to_string_lossy(), "--from", from],
            );
            (replay.wait_for("gpu7"), replay.private_memory())
        });
        let (times, peaks): (Vec<_>, Vec<_>) = opened.unzip();
        let peak = peaks.into_iter().fold(0.0, f64::max);
        println!(
            "replay of the day from {from}: on screen after {}, at most {peak:.1} MiB",
            timing::spread(times)
        );
    }
    Ok(())
}
