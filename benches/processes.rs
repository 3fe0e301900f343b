//! The CPU time of the process scan in the steady state, among 5,000 real ones.
//!
//!     cargo bench --features internals --bench processes -- MACHINE_TREE

mod timing;

use std::os::unix::fs::symlink;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{io, thread};

const PROCESSES: usize = 5000;
/// Replaced in each second.
const CHURN: usize = 5;
/// It has twenty descriptors open, and ends with the benchmark.
const IDLER: &str = r#"for n in {3..19}; do eval "exec $n</dev/null"; done; exec cat"#;

fn main() -> io::Result<()> {
    let root = tempfile::tempdir()?;
    symlink(timing::machine_tree().canonicalize()?.join("sys"), root.path().join("sys"))?;
    symlink("/proc", root.path().join("proc"))?;
    let (reader, _writer) = io::pipe()?;
    let spawn = || {
        Command::new("bash")
            .args(["-c", IDLER])
            .stdin(reader.try_clone()?)
            .stdout(Stdio::null())
            .spawn()
    };
    let mut idlers: Vec<Child> = (0..PROCESSES).map(|_| spawn()).collect::<Result<_, _>>()?;

    let mut scan = rocount_top::testing::process_scan(root.path());
    let (first, on_gpus) = timing::cpu_time_of(&mut scan);
    println!("the first scan, which found {on_gpus} processes on GPUs: {first:.1?} of CPU");
    let mut seconds = Vec::new();
    for second in 0..90 {
        for idler in idlers.iter_mut().skip(second * CHURN).take(CHURN) {
            idler.kill().and(idler.wait())?;
            *idler = spawn()?;
        }
        thread::sleep(Duration::from_secs(1));
        seconds.push(timing::cpu_time_of(&mut scan).0);
    }
    let steady = &seconds[30..];
    let (mean, most) = (steady.iter().sum::<Duration>() / steady.len() as u32, steady.iter().max());
    println!(
        "each second after that: {mean:.2?} of CPU (the mean of {}; at most {:.2?})",
        steady.len(),
        most.unwrap_or(&mean)
    );
    Ok(())
}
