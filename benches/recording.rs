//! The size of a recording of the 8-GPU demo at 1 s, and what opening a day of it, and a report
//! on that, take. It needs GNU time.
//!
//!     cargo bench --features internals --bench recording

mod terminal;
mod timing;

use std::io;
use std::process::Command;

use terminal::Watched;

fn main() -> io::Result<()> {
    let scratch = tempfile::tempdir()?;
    let file = scratch.path().join("demo.rec");
    for (name, frames) in [("an hour", 3600), ("a day", 86_400)] {
        rocount_top::testing::record_demo(&file, "training", frames);
        println!("{name}: {:.2} MB", file.metadata()?.len() as f64 / 1e6);
    }
    let page = scratch.path().join("day.html");
    let mut report = Command::new("/usr/bin/time");
    report.args([
        "--format",
        "report of the day: %U + %S s of CPU, at most %M KiB",
        terminal::BINARY,
    ]);
    report.arg("report").arg(&file).arg("--output").arg(&page).status()?;
    println!("its page: {:.0} KiB", page.metadata()?.len() as f64 / 1024.0);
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
