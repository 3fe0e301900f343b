//! How much memory a GPU uses and can have. NVML's own figures hold only for a discrete card.

use std::path::{Path, PathBuf};

use nvml_wrapper::Device;

use super::Failure;
use super::processes::memory_by_pid;
use crate::model::{Gap, GapKind};
use crate::os::sysfs::{gap_for, read_text};

/// The architectures of Orin, Thor and GB10. Drivers differ in what they say of these GPUs' memory.
const INTEGRATED: [&str; 4] = ["sm_87", "sm_101", "sm_110", "sm_121"];

#[derive(Clone)]
pub enum Memory {
    Discrete,
    /// Its own memory is a NUMA node of Linux, as on GH200. This is that node's `meminfo`.
    NumaNode(PathBuf),
    /// It has only the CPU's memory, as on GB10. This is the machine's `meminfo`.
    System(PathBuf),
}

/// In bytes.
#[derive(Clone, Copy)]
pub struct Amounts {
    pub used: f64,
    pub total: f64,
}

impl Memory {
    pub fn of(root: &Path, gpu: &Device, arch: Option<&str>) -> Self {
        if arch.is_some_and(|arch| INTEGRATED.contains(&arch)) {
            return Self::System(root.join("proc/meminfo"));
        }
        match gpu.numa_node_id() {
            Ok(id) => {
                Self::NumaNode(root.join(format!("sys/devices/system/node/node{id}/meminfo")))
            }
            Err(_) => Self::Discrete,
        }
    }

    pub fn is_unified(&self) -> bool {
        !matches!(self, Self::Discrete)
    }

    pub fn read(&self, gpu: &Device) -> Result<Amounts, Failure> {
        if let Self::System(meminfo) = self {
            let mut used = 0.0;
            for bytes in memory_by_pid(gpu)?.into_values() {
                used += bytes?;
            }
            return Ok(Amounts { used, total: used + bytes_of(meminfo, &["MemAvailable:"])? });
        }
        let info = gpu.memory_info()?;
        // Linux fills a node with cached files, which it drops as soon as a job needs the room.
        let cached = match self {
            Self::NumaNode(meminfo) => bytes_of(meminfo, &["Active(file):", "Inactive(file):"])?,
            _ => 0.0,
        };
        Ok(Amounts { used: (info.used as f64 - cached).max(0.0), total: info.total as f64 })
    }
}

/// The sum of these fields. In a node's file, each line begins with the node's number.
fn bytes_of(meminfo: &Path, fields: &[&str]) -> Result<f64, Gap> {
    let text = read_text(meminfo).map_err(|error| gap_for(meminfo, &error))?;
    let bytes = |field: &&str| {
        let after = text.split_whitespace().skip_while(|word| word != field).nth(1);
        let kibibytes = after.and_then(|number| number.parse::<u64>().ok());
        let missing = || GapKind::Error.because(format!("meminfo has no number after {field}"));
        Ok(kibibytes.ok_or_else(missing)? as f64 * 1024.0)
    };
    fields.iter().map(bytes).sum()
}
