//! Other programs that use the hardware counters, and would corrupt our counts and theirs.

use std::path::Path;

use crate::model::display::printable;
use crate::model::{Check, Status};
use crate::os::sysfs::{numbered, text};

/// Beginnings of command names, which the kernel cuts at 15 letters.
const COMMANDS: [&str; 9] = [
    "rocprof",
    "omniperf",
    "omnistat",
    "rdcd",
    "amd-metrics-exp",
    "rocpctl",
    "ncu",
    "nsys",
    "nv-hostengine",
];
/// What a profiler loads into the program that it profiles.
const TOOL_LIBRARIES: [&str; 2] = ["librocprofiler-sdk-tool", "librocprofiler_tool"];

pub fn examine(root: &Path) -> Check {
    let found = numbered(&root.join("proc"), "").into_iter().filter_map(|(pid, directory)| {
        let file = |name| text(directory.join(name)).unwrap_or_default();
        let command = file("comm");
        // A worker that only lists counters is given no address after the vendor.
        let is_counting_worker =
            || command == "rocount-worker" && file("cmdline").contains("rocprofiler\0");
        let uses_a_gpu = || root.join(format!("sys/class/kfd/kfd/proc/{pid}")).exists();
        let is_profiled =
            || uses_a_gpu() && TOOL_LIBRARIES.iter().any(|name| file("maps").contains(name));
        let is_profiler = COMMANDS.iter().any(|name| command.starts_with(name))
            || is_counting_worker()
            || is_profiled();
        is_profiler.then(|| format!("{} (pid {pid})", printable(&command)))
    });
    match found.collect::<Vec<_>>().join(", ") {
        none if none.is_empty() => Check::new("other profilers", Status::Pass, "none is running"),
        some => Check::new(
            "other profilers",
            Status::Warning,
            format!("{some} may be using the counters"),
        )
        .with_fix("stop it first; in another rocount-top, press x"),
    }
}
