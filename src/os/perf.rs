//! Counting with `perf_event_open`, for the CPU's events and for amdgpu's.

use std::io;
use std::time::Duration;

use perf_event::events::Software;
use perf_event::{Builder, Counter, ReadFormat};
use rustix::io::Errno;
use rustix::thread::gettid;

use super::sysfs::list;
use crate::model::{Gap, GapKind, Total};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Event {
    /// The PMU's type number.
    pub pmu: u32,
    pub config: u64,
    /// Fail rather than let the kernel share the slot.
    pub pinned: bool,
}

/// A counter for each thread that was followed from the start.
pub struct RunningEvent(Vec<Counter>);

/// Some threads, and every thread and process that they start from now on.
#[derive(Debug, Clone, Copy)]
pub enum Task {
    Thread(i32),
    /// Only the programs that the thread runs, from their `exec` on.
    ProgramsOfThread(i32),
    /// All threads of a running process.
    Process(u32),
}

impl Task {
    pub fn this_thread() -> Self {
        Self::Thread(gettid().as_raw_pid())
    }

    pub fn programs_of_this_thread() -> Self {
        Self::ProgramsOfThread(gettid().as_raw_pid())
    }

    fn threads(self) -> io::Result<Vec<i32>> {
        match self {
            Self::Thread(id) | Self::ProgramsOfThread(id) => Ok(vec![id]),
            Self::Process(pid) => list(format!("/proc/{pid}/task").as_ref(), |id| id.parse().ok()),
        }
    }
}

impl Event {
    /// Counts every process on `cpu`, until dropped.
    pub fn start(self, cpu: usize) -> Result<RunningEvent, Gap> {
        let mut builder = self.builder();
        builder.any_pid().one_cpu(cpu).include_kernel().include_hv();
        RunningEvent(vec![builder.build().map_err(gap_for)?]).enabled()
    }

    /// Counts `task`. Leaving out its time in the kernel needs less permission.
    pub fn follow(self, task: Task, with_kernel: bool) -> Result<RunningEvent, Gap> {
        let mut builder = self.builder();
        let starts_at_exec = matches!(task, Task::ProgramsOfThread(_));
        builder.inherit(true).enable_on_exec(starts_at_exec);
        builder.exclude_kernel(!with_kernel).exclude_hv(!with_kernel);
        let mut counters = Vec::new();
        for thread in task.threads().map_err(gap_for)? {
            match builder.observe_pid(thread).build() {
                Ok(counter) => counters.push(counter),
                // It has ended since it was listed.
                Err(error) if Errno::from_io_error(&error) == Some(Errno::SRCH) => {}
                Err(error) => return Err(gap_for(error)),
            }
        }
        if counters.is_empty() {
            return Err(gap_for(Errno::SRCH.into()));
        }
        let event = RunningEvent(counters);
        if starts_at_exec { Ok(event) } else { event.enabled() }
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

impl RunningEvent {
    fn enabled(mut self) -> Result<Self, Gap> {
        self.0.iter_mut().try_for_each(Counter::enable).map_err(gap_for)?;
        Ok(self)
    }

    pub fn read(&mut self) -> Result<Total, Gap> {
        self.read_with_share().map(|(total, _)| total)
    }

    /// Also gives the share of its enabled time for which the kernel gave it a slot.
    pub fn read_with_share(&mut self) -> Result<(Total, f64), Gap> {
        let (mut count, mut running, mut enabled) = (0.0, Duration::ZERO, Duration::ZERO);
        for counter in &mut self.0 {
            let data = counter.read_full().map_err(gap_for)?;
            count += data.count() as f64;
            running += data.time_running().unwrap_or_default();
            enabled += data.time_enabled().unwrap_or_default();
        }
        let share = if enabled.is_zero() { 1.0 } else { running.div_duration_f64(enabled) };
        Ok((Total { count, nanoseconds: running.as_nanos() as u64 }, share))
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
