//! Who is using each GPU: what is common to every vendor's list of processes.

mod cgroup;
mod metrics;
mod procfs;
mod signal;

use std::time::Duration;

pub use self::metrics::{USAGES, Usage, usage};
pub use self::procfs::{Described, Procfs};
pub use self::signal::{SIGNALS, send_signal};

use crate::model::{PciAddress, Processes};

/// A GPU, or with a number one of its partitions.
pub type Seat = (PciAddress, Option<u8>);

/// Finds the processes on one vendor's GPUs. Reading `/proc` can block on any process of the
/// machine, so it runs apart from the sources, and no frame of a stream waits for it.
pub trait Census: Send {
    /// Has an entry for every seat that it knows, empty or not. `now` is as scheduled.
    fn take(&mut self, now: Duration) -> Vec<(Seat, Processes)>;
}
