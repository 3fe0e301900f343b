//! Other programs that use the hardware counters, and would corrupt our counts and theirs.

use std::path::Path;

use crate::devices::amd::rocprofiler;
use crate::devices::nvidia::cupti;
use crate::model::display::printable;
use crate::model::{Check, Status};
use crate::os::sysfs::{numbered, text};
use crate::sampler::worker;

/// Beginnings of command names, which the kernel cuts at 15 letters.
const COMMANDS: [&str; 11] = [
    "rocprof",
    "omniperf",
    "omnistat",
    "rdcd",
    "amd-metrics-exp",
    "rocpctl",
    "ncu",
    "nsys",
    "nvprof",
    "nv-hostengine",
    "dcgm-exporter",
];
/// What a profiler loads into the program that it profiles.
const TOOL_LIBRARIES: [&str; 2] = ["librocprofiler-sdk-tool", "librocprofiler_tool"];

pub fn examine(root: &Path) -> Check {
    let mut found = Vec::new();
    for (pid, directory) in numbered(&root.join("proc"), "") {
        let file = |name| text(directory.join(name)).unwrap_or_default();
        let command = file("comm");
        let is_profiler = COMMANDS.iter().any(|name| command.starts_with(name));
        // AMD's worker has no argument after the name of its service if it only lists counters.
        let is_for_counting = |arguments: String| {
            arguments.contains(&format!("{}\0", rocprofiler::SERVICE))
                || arguments.ends_with(cupti::SERVICE)
        };
        let is_counting_worker = command.as_bytes() == worker::PROCESS_NAME.to_bytes()
            && is_for_counting(file("cmdline"));
        let is_profiled = root.join(format!("sys/class/kfd/kfd/proc/{pid}")).exists()
            && TOOL_LIBRARIES.iter().any(|name| file("maps").contains(name));
        if is_profiler || is_counting_worker || is_profiled {
            found.push(format!("{} (pid {pid})", printable(&command)));
        }
    }
    if found.is_empty() {
        // Any program can use the counters, and one in another container is hidden from us.
        let detail = "no process that is visible here is a known profiler";
        return Check::new("other profilers", Status::Pass, detail);
    }
    let detail = format!("{} may be using the counters", found.join(", "));
    Check::new("other profilers", Status::Warning, detail)
        .with_fix("stop it first; in another rocount-top, press x")
}
