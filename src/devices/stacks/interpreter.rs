//! One Python process, read with py-spy. It is never paused, traced or signalled.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use py_spy::config::LockingStrategy;
use py_spy::{Config, PythonSpy, StackTrace};

use super::code::{self, Sources};
use super::service::ThreadSample;
use crate::model::{Gap, GapKind, Rank, Role};
use crate::os::process::{ancestors, state};

/// The process changes its stack while we read it, so a read can fail by chance.
const READS_PER_SAMPLE: usize = 3;
/// The first that is set gives the rank.
const RANK_VARIABLES: [&str; 5] =
    ["RANK=", "OMPI_COMM_WORLD_RANK=", "PMI_RANK=", "LOCAL_RANK=", "SLURM_PROCID="];

pub struct Interpreter {
    pid: u32,
    spy: PythonSpy,
    sources: Sources,
    pub rank: Option<Rank>,
}

impl Interpreter {
    pub fn open(pid: u32) -> Result<Self, Gap> {
        // The kernel allows this only to those who may read the process's memory.
        File::open(format!("/proc/{pid}/mem")).map_err(gap_for_error)?;
        let maps = fs::read(format!("/proc/{pid}/maps")).map_err(gap_for_error)?;
        let maps = String::from_utf8_lossy(&maps);
        if maps.is_empty() {
            return Err(ended());
        }
        if !maps.lines().any(maps_python) {
            return Err(GapKind::Unsupported
                .because("it does not run Python")
                .with_fix("`perf record -g` samples compiled code"));
        }
        let config = Config {
            blocking: LockingStrategy::NonBlocking,
            dump_locals: 0,
            collect_thread_names: false,
            ..Config::default()
        };
        let spy = PythonSpy::new(pid as i32, &config).map_err(|_| unreadable(pid))?;
        Ok(Self { pid, spy, sources: Sources::of(pid), rank: rank_of(pid) })
    }

    /// Its main thread, and any other that is running.
    pub fn sample(&mut self, is_worker: bool) -> Result<Vec<ThreadSample>, Gap> {
        let is_main_running = state(self.pid) == Some('R');
        let mut traces = self.spy.get_stack_traces();
        for _ in 1..READS_PER_SAMPLE {
            traces = traces.or_else(|_| self.spy.get_stack_traces());
        }
        let traces = traces.map_err(|_| unreadable(self.pid))?;
        // Threads are listed newest first.
        let Some((main, others)) = traces.split_last() else { return Ok(Vec::new()) };
        // Before 3.11, and in another pid namespace, py-spy only guesses which threads run.
        let knows_threads = main.os_thread_id == Some(self.pid.into());
        let is_running = |trace: &&StackTrace| trace.owns_gil || (knows_threads && trace.active);
        let others = others.iter().filter(is_running).map(|it| (it, Role::OtherThread, true));
        let threads = others.chain([(main, Role::MainThread, is_main_running)]);
        let samples = threads.map(|(trace, role, is_running)| ThreadSample {
            role: if is_worker { Role::Worker } else { role },
            activity: self.sources.activity(trace),
            is_running,
            lines: code::lines(trace),
        });
        // A worker that sleeps outside the user's code is waiting for something to do.
        let is_idle_worker = |sample: &ThreadSample| {
            is_worker && !sample.is_running && sample.lines.iter().all(|line| line.is_library)
        };
        Ok(samples.filter(|sample| !is_idle_worker(sample)).collect())
    }
}

fn maps_python(mapping: &str) -> bool {
    let name = mapping.rsplit('/').next().unwrap_or_default();
    name.starts_with("python") || name.starts_with("libpython") || name.contains(".cpython-")
}

fn rank_of(pid: u32) -> Option<Rank> {
    let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
    let environment = String::from_utf8_lossy(&environment);
    let value = |name| environment.split('\0').find_map(|entry| entry.strip_prefix(name));
    let number = RANK_VARIABLES.into_iter().find_map(|name| value(name)?.parse().ok())?;
    Some(Rank { number, launcher: ancestors(Path::new("/proc"), pid).next()? })
}

fn ended() -> Gap {
    GapKind::Stale
        .because("it has ended")
        .with_fix("to follow a short job from its start, give its command to `why --stacks --`")
}

fn gap_for_error(error: io::Error) -> Gap {
    if error.kind() == ErrorKind::NotFound || error.raw_os_error() == Some(libc::ESRCH) {
        return ended();
    }
    if error.kind() != ErrorKind::PermissionDenied {
        return GapKind::Error.because(format!("its memory cannot be read: {error}"));
    }
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let fix = match scope.trim() {
        "" | "0" => "run as its user or with sudo, and give a container --cap-add SYS_PTRACE",
        _ => "run with sudo, or as its user with the sysctl kernel.yama.ptrace_scope at 0",
    };
    GapKind::Denied.because("this user may not read its memory").with_fix(fix)
}

fn unreadable(pid: u32) -> Gap {
    if matches!(state(pid), None | Some('Z' | 'X')) {
        return ended();
    }
    GapKind::Unsupported
        .because("its Python is of a version or a build that cannot be read")
        .with_fix("use CPython 3.9 to 3.15, and not a free-threaded build")
}
