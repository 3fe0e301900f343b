//! Counting with `perf_event_open`, for the CPU's events and for amdgpu's.

use std::io;

use perf_event::events::Software;
use perf_event::{Builder, Counter, ReadFormat};
use rustix::io::Errno;

use crate::model::{Gap, GapKind, Total};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Event {
    /// The PMU's type number.
    pub pmu: u32,
    pub config: u64,
    /// Fail rather than let the kernel share the slot.
    pub pinned: bool,
}

pub struct RunningEvent(Counter);

/// A thread, and every thread and process that it starts from now on.
#[derive(Debug, Clone, Copy)]
pub struct Task {
    thread: i32,
    /// Count only the programs that it runs, from their `exec` on.
    starts_at_exec: bool,
}

impl Task {
    pub fn this_thread() -> Self {
        Self { thread: rustix::thread::gettid().as_raw_nonzero().get(), starts_at_exec: false }
    }

    pub fn programs_of_this_thread() -> Self {
        Self { starts_at_exec: true, ..Self::this_thread() }
    }
}

impl Event {
    /// Counts every process on `cpu`, until dropped.
    pub fn start(self, cpu: usize) -> Result<RunningEvent, Gap> {
        let mut builder = self.builder();
        open(builder.any_pid().one_cpu(cpu).include_kernel().include_hv())?.enabled()
    }

    /// Counts `task`. Leaving out its time in the kernel needs less permission.
    pub fn follow(self, task: Task, with_kernel: bool) -> Result<RunningEvent, Gap> {
        let mut builder = self.builder();
        builder.observe_pid(task.thread).inherit(true).enable_on_exec(task.starts_at_exec);
        let event = open(builder.exclude_kernel(!with_kernel).exclude_hv(!with_kernel))?;
        if task.starts_at_exec { Ok(event) } else { event.enabled() }
    }

    fn builder(self) -> Builder<'static> {
        let mut builder = Builder::new(Software::DUMMY);
        builder.attrs_mut().type_ = self.pmu;
        builder.attrs_mut().config = self.config;
        builder.pinned(self.pinned);
        builder.read_format(ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING);
        builder
    }
}

fn open(builder: &Builder) -> Result<RunningEvent, Gap> {
    builder.build().map(RunningEvent).map_err(gap_for)
}

impl RunningEvent {
    fn enabled(mut self) -> Result<Self, Gap> {
        self.0.enable().map_err(gap_for)?;
        Ok(self)
    }

    pub fn read(&mut self) -> Result<Total, Gap> {
        self.read_with_share().map(|(total, _)| total)
    }

    /// Also gives the share of its enabled time for which the kernel gave it a slot.
    pub fn read_with_share(&mut self) -> Result<(Total, f64), Gap> {
        let data = self.0.read_full().map_err(gap_for)?;
        let running = data.time_running().unwrap_or_default();
        let enabled = data.time_enabled().unwrap_or_default();
        let share = if enabled.is_zero() { 1.0 } else { running.div_duration_f64(enabled) };
        Ok((Total { count: data.count() as f64, nanoseconds: running.as_nanos() as u64 }, share))
    }
}

fn gap_for(error: io::Error) -> Gap {
    match Errno::from_io_error(&error) {
        Some(Errno::ACCESS | Errno::PERM) => GapKind::Denied.because(
            "this perf event needs root, CAP_PERFMON or `sysctl kernel.perf_event_paranoid=0`",
        ),
        Some(Errno::NOENT | Errno::OPNOTSUPP | Errno::NODEV | Errno::INVAL | Errno::NOSYS) => {
            GapKind::Unsupported.because("the kernel does not offer this perf event here")
        }
        // A pinned event without a slot reads as an empty file.
        None if error.kind() == io::ErrorKind::UnexpectedEof => {
            GapKind::NotScheduled.because("another program took the counter's slot")
        }
        _ => GapKind::Error.because(format!("the perf event failed: {error}")),
    }
}
