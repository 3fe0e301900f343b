//! Keeps vendor libraries in a child process, where they may abort, hang or print.
//!
//! The child is this same program. It runs one [`Service`] over a socket, and ends when the socket
//! closes. The parent's [`Worker`] gives every call a deadline, and restarts the child after
//! growing pauses.

mod child;
mod counters;
mod process;
mod protocol;
mod supervisor;
mod usage;

pub use child::{Service, serve};
pub use counters::{
    CounterLibrary, CounterWorker, Definition, Setup, WorkerCounters, serve_counters,
};
pub use process::{Launch, serve_from_this_program};
pub use protocol::{Protocol, Reply, ReplyTo, Target};
pub use supervisor::Worker;
pub use usage::{is_own_process, own_cpu_time};

/// The hidden command that makes this program a worker.
pub const COMMAND: &str = "__worker";
/// A worker's name in `ps`.
pub const PROCESS_NAME: &std::ffi::CStr = c"rocount-worker";
