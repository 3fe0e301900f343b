//! The CPU agent: sensors from `/proc`, which need no privilege, and perf events where allowed.

mod events;
mod procfs;
mod task;
mod traffic;

use std::fs::File;
use std::io;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use self::events::Access;
use self::procfs::ProcSensors;
pub use self::task::TaskProvider;
use self::traffic::{TrafficSensors, has_rdma};
use crate::model::Identity;
use crate::model::display::printable;
use crate::os::shortage::optional;
use crate::os::sysfs::text;
use crate::sampler::{Device, Provider, Source, fingerprint};

const ONLINE: &str = "sys/devices/system/cpu/online";
const MAX_CORES: usize = 16_384;

pub struct CpuProvider {
    root: PathBuf,
    /// Found by the first scan.
    known: Option<(Identity, Access)>,
}

impl CpuProvider {
    pub fn new(root: PathBuf) -> Self {
        Self { root, known: None }
    }
}

impl Provider for CpuProvider {
    fn scan(&mut self) -> io::Result<Vec<Device>> {
        // Perf events are always the running kernel's, whichever tree is being read.
        let online = text(Path::new("/").join(ONLINE)).or_else(|| text(self.root.join(ONLINE)));
        let cores = online.as_deref().and_then(parse_cores).unwrap_or_default();
        let (identity, access) =
            self.known.get_or_insert_with(|| (identity(&self.root), Access::system_wide(&cores)));
        let access = *access;
        let root = self.root.clone();
        let has_rdma = has_rdma(&root);
        Ok(vec![Device {
            identities: vec![identity.clone()],
            fingerprint: fingerprint((&cores, has_rdma)),
            topology: None,
            open: Box::new(move |_, _| {
                let sensors = ProcSensors::new(&root, cores.len(), !access.software);
                let mut sources: Vec<Box<dyn Source>> = vec![
                    Box::new(sensors),
                    events::source(cores, access),
                    Box::new(TrafficSensors::of_procfs(&root)),
                ];
                if has_rdma {
                    sources.push(Box::new(TrafficSensors::of_rdma(&root)));
                }
                sources
            }),
        }])
    }

    fn reset(&mut self) {
        self.known = None;
    }
}

fn identity(root: &Path) -> Identity {
    let name = model_name(root).unwrap_or_else(|| "CPU".into());
    Identity { name, arch: Some(std::env::consts::ARCH.into()), ..Identity::default() }
}

/// Reads no further than the first core's entry: the kernel is slow to generate the rest.
fn model_name(root: &Path) -> Option<String> {
    let lines =
        BufReader::with_capacity(512, optional(File::open(root.join("proc/cpuinfo")))?).lines();
    lines.take(32).map_while(Result::ok).find_map(|line| {
        let name = line.strip_prefix("model name")?.split_once(':')?.1.trim();
        Some(printable(name).into_owned())
    })
}

/// Parses `0-3,8,10-11`.
fn parse_cores(text: &str) -> Option<Vec<usize>> {
    let mut cores = Vec::new();
    for range in text.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let last = last.parse().ok().filter(|&last| last < MAX_CORES && cores.len() < MAX_CORES)?;
        cores.extend(first.parse::<usize>().ok()?..=last);
    }
    Some(cores)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn core_lists() {
        assert_eq!(parse_cores("0-2,8,10-11"), Some(vec![0, 1, 2, 8, 10, 11]));
        assert_eq!(parse_cores("0-4294967295"), None);
        assert_eq!(parse_cores("all"), None);
    }
}
