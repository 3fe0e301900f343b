use std::fs;
use std::path::Path;
use std::sync::Arc;

use nvml_wrapper::Device;
use nvml_wrapper::enums::device::UsedGpuMemory;

use crate::model::{GapKind, Metric, Process, Reading};
use crate::sources::sysfs::text;
use crate::text::printable;

/// The compute processes on `gpu`, each with a reading of `memory`. `known` spares looking up names.
pub fn list(gpu: &Device, proc: &Path, memory: &Arc<Metric>, known: &[Process]) -> Vec<Process> {
    let processes = gpu.running_compute_processes().unwrap_or_default().into_iter().map(|info| {
        let bytes = match info.used_gpu_memory {
            UsedGpuMemory::Used(bytes) => Ok(bytes as f64),
            UsedGpuMemory::Unavailable => Err(GapKind::Unsupported.into()),
        };
        let seen = known.iter().find(|process| process.pid == info.pid);
        let name = seen
            .map_or_else(|| name_of(&proc.join(info.pid.to_string())), |seen| seen.name.clone());
        Process { pid: info.pid, name, readings: vec![Reading::new(memory, bytes)] }
    });
    processes.collect()
}

/// In a container the driver's pids may be the host's. So a name is taken only from a process that
/// has the driver open, or where pids cannot differ.
fn name_of(process: &Path) -> Option<String> {
    const FIRST_NAMESPACE: &str = "pid:[4026531836]";
    let is_first_namespace =
        fs::read_link("/proc/self/ns/pid").is_ok_and(|link| link == Path::new(FIRST_NAMESPACE));
    let mut files = fs::read_dir(process.join("fd")).into_iter().flatten().flatten();
    let is_a_client = is_first_namespace
        || files.any(|file| file.path().read_link().is_ok_and(|to| to.ends_with("dev/nvidiactl")));
    text(process.join("comm")).filter(|_| is_a_client).map(|name| printable(&name).into())
}
