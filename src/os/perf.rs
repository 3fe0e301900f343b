//! System-wide `perf_event_open`, for the CPU's events and for amdgpu's.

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
    only_programs: bool,
}

impl Task {
    pub fn this_thread() -> Self {
        Self { thread: rustix::thread::gettid().as_raw_nonzero().get(), only_programs: false }
    }

    pub fn programs_of_this_thread() -> Self {
        Self { only_programs: true, ..Self::this_thread() }
    }
}

impl Event {
    /// Counts every process on `cpu`, until dropped.
    pub fn start(self, cpu: usize) -> Result<RunningEvent, Gap> {
        open(self.builder().any_pid().one_cpu(cpu).include_kernel().include_hv(), true)
    }

    /// Leaving out its time in the kernel needs less permission.
    pub fn follow(self, task: Task, with_kernel: bool) -> Result<RunningEvent, Gap> {
        let mut builder = self.builder();
        builder.observe_pid(task.thread).inherit(true).enable_on_exec(task.only_programs);
        open(builder.exclude_kernel(!with_kernel).exclude_hv(!with_kernel), !task.only_programs)
    }

    fn builder(self) -> Builder<'static> {
        let mut builder = Builder::new(Software::DUMMY);
        let attributes = builder.attrs_mut();
        (attributes.type_, attributes.config) = (self.pmu, self.config);
        builder
            .pinned(self.pinned)
            .read_format(ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING);
        builder
    }
}

fn open(builder: &Builder, enable: bool) -> Result<RunningEvent, Gap> {
    let mut counter = builder.build().map_err(|error| gap_for(&error))?;
    if enable {
        counter.enable().map_err(|error| gap_for(&error))?;
    }
    Ok(RunningEvent(counter))
}

impl RunningEvent {
    pub fn read(&mut self) -> Result<Total, Gap> {
        self.read_with_share().map(|(total, _)| total)
    }

    /// Also gives the share of its enabled time for which the kernel gave it a slot.
    pub fn read_with_share(&mut self) -> Result<(Total, f64), Gap> {
        let data = self.0.read_full().map_err(|error| gap_for(&error))?;
        let [running, enabled] =
            [data.time_running(), data.time_enabled()].map(Option::unwrap_or_default);
        let share = if enabled.is_zero() { 1.0 } else { running.div_duration_f64(enabled) };
        Ok((Total { count: data.count() as f64, nanoseconds: running.as_nanos() as u64 }, share))
    }
}

fn gap_for(error: &io::Error) -> Gap {
    match Errno::from_io_error(error) {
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
