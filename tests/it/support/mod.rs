//! Running the binary, and what it runs on.

pub mod cluster;
mod machine;
mod node;
mod nvidia;
mod pty;
mod rocm;
mod run;
mod servers;
mod virtual_gpu;

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

pub use machine::{Machine, table};
pub use node::Node;
pub use nvidia::Nvidia;
pub use pty::Pty;
pub use rocm::Rocm;
pub use run::{BINARY, Run, Stream, agent, gap, value};
use serde_json::Value;
pub use servers::{Server, answer_http, free_port, write_scrape_config};
pub use virtual_gpu::{Chip, VirtualGpu};

/// How long a test waits for something before it fails.
pub const TIMEOUT: Duration = Duration::from_secs(60);

pub const NOBODY: u32 = 65_534;

/// Says loudly that a test cannot run here, and fails it where every test must run.
pub fn skip<T>(reason: &str) -> Option<T> {
    let test = thread::current().name().unwrap_or_default().to_owned();
    assert!(env::var_os("ROCOUNT_TOP_NO_SKIPS").is_none(), "{test} would skip: {reason}");
    // Written directly, because the test harness hides `eprintln!`.
    let _ = writeln!(std::io::stderr(), "\nSKIPPED {test}: {reason}");
    None
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// A file of the captured data and tools, which are kept beside the repository.
pub fn shared(relative: &str) -> Option<PathBuf> {
    let path = repository().join("../shared").join(relative);
    if path.exists() { Some(path) } else { skip(&format!("../shared/{relative} is missing")) }
}

pub fn need_program(name: &str) -> Option<PathBuf> {
    let places = env::var("PATH").unwrap_or_default() + ":/usr/sbin";
    let found = env::split_paths(&places).map(|place| place.join(name)).find(|path| path.is_file());
    found.or_else(|| skip(&format!("{name} is not installed")))
}

/// One of the interpreters that `.ci/install-pythons` installs.
pub fn need_python(version: &str) -> Option<PathBuf> {
    let path = repository().join(format!("target/pythons/{version}/bin/python3"));
    if path.exists() { Some(path) } else { skip(&format!("Python {version} is not installed")) }
}

/// A copy of the binary that any user can run, as the build directory's need not be.
pub fn installed() -> (Machine, PathBuf) {
    let directory = Machine::empty();
    fs::set_permissions(directory.path(), fs::Permissions::from_mode(0o755)).unwrap();
    let copy = directory.path().join("rocount-top");
    // A file that this process had open for writing could be busy in another test's child.
    assert!(Command::new("cp").arg(BINARY).arg(&copy).status().unwrap().success());
    (directory, copy)
}

pub fn as_nobody(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.uid(NOBODY).gid(NOBODY).current_dir("/");
    command
}

pub fn need_root() -> Option<()> {
    if rustix::process::geteuid().is_root() { Some(()) } else { skip("it needs root") }
}

/// Asks the kernel itself, so that a fault in the binary cannot turn a test into a skip.
pub fn need_perf_events() -> Option<()> {
    let mut event = perf_event::Builder::new(perf_event::events::Software::CPU_MIGRATIONS);
    match event.any_pid().one_cpu(0).include_kernel().build() {
        Ok(_) => Some(()),
        Err(error) => skip(&format!("system-wide perf events are not allowed: {error}")),
    }
}

/// Builds `tests/stand_ins/SOURCE` as the shared library `target`.
pub fn build_stand_in(source: &str, target: &Path, flags: &[&str]) {
    fs::create_dir_all(target.parent().unwrap()).unwrap();
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-O1", "-Wall", "-Werror", "-o"]).arg(target);
    let output = compiler
        .arg(repository().join("tests/stand_ins").join(source))
        .args(flags)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let deadline = Instant::now() + TIMEOUT;
    while !is_so() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

pub fn children_of(pid: u32) -> Vec<u32> {
    let is_child = |other: &u32| {
        let stat = fs::read_to_string(format!("/proc/{other}/stat")).unwrap_or_default();
        stat.rsplit(") ").next().and_then(|rest| rest.split(' ').nth(1)) == Some(&pid.to_string())
    };
    fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter(is_child)
        .collect()
}

pub fn is_running(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

pub fn is_stopped(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") T "))
}

#[track_caller]
pub fn assert_near(measured: f64, expected: f64, tolerance: f64) {
    let is_near = (measured - expected).abs() <= expected.abs() * tolerance;
    assert!(is_near, "{measured} is not within {}% of {expected}", 100.0 * tolerance);
}

/// Equal but for rounding: a stand-in's counters hold whole numbers.
#[track_caller]
pub fn assert_exact(measured: f64, expected: f64) {
    assert_near(measured, expected, 1e-3);
}

/// Runs `stat`, and checks its total of something that flows at `rate` all the time. Counting
/// begins before the command and ends after it, so however slow the machine is, the total lies
/// between those for the command's time and for the whole of `stat`'s.
#[track_caller]
pub fn assert_total_covers_the_run(metric: &str, rate: f64, stat: impl FnOnce() -> Value) -> Value {
    let began = Instant::now();
    let frame = stat();
    let longest = began.elapsed().as_secs_f64();
    let shortest = 0.99 * frame["window"].as_f64().unwrap();
    let seconds = value(&frame, "gpu0", metric) / rate;
    assert!((shortest..=longest).contains(&seconds), "{seconds} s is not in {shortest}..{longest}");
    frame
}
