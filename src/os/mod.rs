//! Files, processes, signals, privileges and shared libraries.

pub mod blocked;
pub mod deadline;
pub mod framing;
pub mod library;
#[cfg(feature = "cli")]
pub mod logging;
pub mod named_files;
pub mod output;
pub mod panic;
pub mod perf;
pub mod privilege;
pub mod process;
pub mod progress;
pub mod shortage;
pub mod signal_queue;
pub mod signals;
pub mod stderr;
pub mod sysfs;
pub mod tether;
pub mod text_file;
pub mod toml_file;
pub mod tree_copy;
#[cfg(feature = "cli")]
pub mod workload;
pub mod yaml;
