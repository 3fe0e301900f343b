//! System-wide `perf_event_open`, for the CPU's events and for amdgpu's.

use std::io;

use perf_event::events::Software;
use perf_event::{Builder, Counter, ReadFormat};
use rustix::io::Errno;

use crate::counting::Total;
use crate::model::{Gap, GapKind};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Event {
    /// The PMU's type number.
    pub pmu: u32,
    pub config: u64,
    /// Fail rather than let the kernel share the slot.
    pub pinned: bool,
}

pub struct RunningEvent(Counter);

impl Event {
    /// Counts every process on `cpu`, until dropped.
    pub fn start(self, cpu: usize) -> Result<RunningEvent, Gap> {
        let mut builder = Builder::new(Software::DUMMY);
        let attributes = builder.attrs_mut();
        (attributes.type_, attributes.config) = (self.pmu, self.config);
        builder
            .any_pid()
            .one_cpu(cpu)
            .include_kernel()
            .include_hv()
            .pinned(self.pinned)
            .read_format(ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING);
        let mut counter = builder.build().map_err(|error| gap_for(&error))?;
        counter.enable().map_err(|error| gap_for(&error))?;
        Ok(RunningEvent(counter))
    }
}

impl RunningEvent {
    pub fn read(&mut self) -> Result<Total, Gap> {
        let data = self.0.read_full().map_err(|error| gap_for(&error))?;
        let running = data.time_running().unwrap_or_default();
        Ok(Total { count: data.count() as f64, nanoseconds: running.as_nanos() as u64 })
    }
}

fn gap_for(error: &io::Error) -> Gap {
    match Errno::from_io_error(error) {
        Some(Errno::ACCESS | Errno::PERM) => GapKind::Denied.because(
            "system-wide perf events need root, CAP_PERFMON or `sysctl kernel.perf_event_paranoid=0`",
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
