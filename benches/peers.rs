//! The release binary beside its peers, in one run, at 200×60 and 1 s, on a machine tree as `/sys`.
//!
//!     cargo bench --bench peers -- WITH_MACHINE MI300X_8 MI300X_CPX
//!
//! WITH_MACHINE runs `TREE COMMAND…` with that tree as `/sys`. `btm`, `btop` and `rocm-smi` must be on `PATH`.
#![allow(clippy::unwrap_used)]

mod terminal;
mod timing;

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use terminal::{BINARY, Watched};
use timing::{median, spread};

const REFRESHES: u32 = 20;
const INSIDE: &str = "time-readings";
const ROUNDS: usize = 3;
/// Charts fill up, and cost more once they have.
const WARM_UP: Duration = Duration::from_secs(65);

/// Each with its command, and a word that is on screen once it shows values.
const MONITORS: [(&str, &[&str], &str); 3] = [
    ("rocount-top", &[BINARY], "726/750"),
    ("bottom", &["btm", "--rate", "1s"], "GiB"),
    ("btop", &["btop"], "Total:"),
];

fn main() {
    let arguments: Vec<_> =
        env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    if arguments == [INSIDE] {
        return time_readings();
    }
    let [tool, tree, split_tree] = &arguments[..] else {
        return eprintln!("give WITH_MACHINE, MI300X_8 and MI300X_CPX");
    };
    let settings = terminal::config_home().join("btop");
    fs::create_dir_all(&settings).unwrap();
    fs::write(settings.join("btop.conf"), "update_ms = 1000\n").unwrap();
    let under = |command: &[&str]| Watched::start(tool, &[&[&**tree], command].concat());

    let mounting = median((0..11).map(|_| under(&["echo", "ready"]).wait_for("ready")).collect());
    println!("First frame with values, less {mounting:.1?} for mounting the tree");
    for (name, command, word) in MONITORS {
        println!(
            "  {name:12} {}",
            spread(
                (0..11).map(|_| under(command).wait_for(word).saturating_sub(mounting)).collect()
            )
        );
    }

    println!("CPU per refresh, and private memory at the end; all run at the same time");
    let mut running = MONITORS.map(|(_, command, _)| under(command));
    std::thread::sleep(WARM_UP);
    let mut rounds = MONITORS.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        let before = running.each_ref().map(Watched::cpu_time);
        std::thread::sleep(Duration::from_secs(REFRESHES.into()));
        (0..MONITORS.len())
            .for_each(|nth| rounds[nth].push((running[nth].cpu_time() - before[nth]) / REFRESHES));
    }
    for (((name, ..), times), monitor) in MONITORS.iter().zip(rounds).zip(&running) {
        println!("  {name:12} {}, {:.1} MiB", spread(times), monitor.private_memory());
    }
    running[0].press(" ");
    running[0].output_during(Duration::from_secs(1));
    println!(
        "Bytes written in 3 s of a paused screen: {}",
        running[0].output_during(Duration::from_secs(3))
    );
    drop(running);

    for tree in [tree, split_tree] {
        println!("One reading of {tree}, from start to exit");
        assert!(
            Command::new(tool)
                .arg(tree)
                .arg(env::current_exe().unwrap())
                .arg(INSIDE)
                .status()
                .unwrap()
                .success()
        );
    }
    println!("Key to screen, with one GPU's reads blocked: {}", spread(key_times(tool, tree)));
    drift(tool, tree);
}

/// Runs with the tree mounted. They take turns, so that noise falls on both.
fn time_readings() {
    let commands = [&[BINARY, "snapshot", "--window", "0"][..], &["rocm-smi"]];
    let time = |command: &[&str]| {
        let (began, mut program) = (Instant::now(), Command::new(command[0]));
        program.args(&command[1..]).stdout(Stdio::null()).stderr(Stdio::null());
        assert!(program.status().unwrap().success());
        began.elapsed()
    };
    let (ours, theirs) = (0..15).map(|_| (time(commands[0]), time(commands[1]))).unzip();
    println!("  rocount-top  {}\n  rocm-smi     {}", spread(ours), spread(theirs));
}

fn key_times(tool: &str, tree: &str) -> Vec<Duration> {
    let copy = tempfile::tempdir().unwrap();
    assert!(
        Command::new("cp")
            .arg("-a")
            .arg(format!("{tree}/sys"))
            .arg(copy.path())
            .status()
            .unwrap()
            .success()
    );
    let table = copy.path().join("sys/class/drm/card1/device/gpu_metrics");
    fs::remove_file(&table).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, &table, rustix::fs::Mode::RWXU).unwrap();
    let mut monitor = Watched::start(tool, &[&copy.path().to_string_lossy(), BINARY]);
    monitor.wait_for("unresponsive");
    let presses = [("2", "METRIC"), ("1", "VERDICT")].into_iter().cycle().take(101);
    presses
        .map(|(key, word)| {
            monitor.output_during(Duration::from_millis(97));
            monitor.press(key);
            monitor.wait_for(word)
        })
        .collect()
}

/// How far the ticks of half a minute at 10 ms lie from where they were due.
fn drift(tool: &str, tree: &str) {
    let output = Command::new(tool)
        .args([tree, BINARY, "stream", "--interval", "10ms", "--duration", "30s"])
        .output()
        .unwrap();
    let frames = serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<serde_json::Value>()
        .flatten();
    let (mut due, mut lateness) = (Duration::ZERO, Vec::new());
    for frame in frames {
        due += Duration::from_secs_f64(frame["window"].as_f64().unwrap());
        let time = humantime::parse_rfc3339(frame["time"].as_str().unwrap()).unwrap();
        lateness.push((time - due).duration_since(std::time::UNIX_EPOCH).unwrap());
    }
    let [first, last] =
        [&lateness[..200], &lateness[lateness.len() - 200..]].map(|part| median(part.into()));
    println!(
        "At 10 ms: {} of 3000 ticks, which drifted by {} ms",
        lateness.len(),
        last.abs_diff(first).as_millis()
    );
}
