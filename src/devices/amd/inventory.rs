//! Caches the list of GPUs. A search takes hundreds of reads, and a check for changes only a few.

use std::io;
use std::path::Path;

use super::clients::{DriverIds, driver_ids};
use super::discovery::search_gpus;
use super::{Gpu, kfd, topology};
use crate::model::{Identity, Topology};
use crate::os::blocked::skipping_blocked;
use crate::os::sysfs::names;
use crate::sampler::fingerprint;

/// The quick check misses some changes, so a full search follows after this many.
const MAX_CACHED_SCANS: u32 = 14;

#[derive(Clone)]
pub struct Entry {
    pub gpu: Gpu,
    pub identities: Vec<Identity>,
    pub topology: Topology,
    pub driver_ids: Vec<DriverIds>,
}

#[derive(Default)]
pub struct Inventory {
    entries: Vec<Entry>,
    last_fingerprint: Option<u64>,
    cached_scans_left: u32,
    max_gpu_count: usize,
}

impl Inventory {
    pub fn current(&mut self, root: &Path) -> io::Result<&[Entry]> {
        // Taken before the search, so that a change during the search is seen the next time.
        let fingerprint = self.fingerprint(root);
        let is_unchanged = self.last_fingerprint.replace(fingerprint) == Some(fingerprint);
        if is_unchanged && self.cached_scans_left > 0 {
            self.cached_scans_left -= 1;
            return Ok(&self.entries);
        }
        self.cached_scans_left = 0;
        let root = root.to_owned();
        let found = skipping_blocked(move || search(&root))??;
        self.max_gpu_count = self.max_gpu_count.max(found.len());
        // The driver adds its files one by one: search again after a change or a lost GPU.
        let is_whole = found.iter().all(|entry| entry.gpu.fault.is_none());
        if is_unchanged && is_whole && found.len() == self.max_gpu_count {
            self.cached_scans_left = MAX_CACHED_SCANS;
        }
        self.entries = found.into_iter().map(|entry| self.best_known(entry)).collect();
        Ok(&self.entries)
    }

    /// A GPU that cannot be identified now is still the one that it was.
    fn best_known(&self, found: Entry) -> Entry {
        let before = self.entries.iter().find(|entry| entry.gpu.pci == found.gpu.pci);
        before.filter(|_| found.gpu.fault.is_some()).cloned().unwrap_or(found)
    }

    fn fingerprint(&self, root: &Path) -> u64 {
        let is_missing = |gpu: &Gpu| !gpu.hwmon.as_ref().unwrap_or(&gpu.directory).exists();
        let missing = self.entries.iter().filter(|entry| is_missing(&entry.gpu)).count();
        fingerprint((missing, names(&root.join("sys/class/drm")), kfd::generation(root)))
    }
}

fn search(root: &Path) -> io::Result<Vec<Entry>> {
    let gpus = search_gpus(root)?;
    let topologies = topology::read(root, &gpus);
    let has_hidden_nodes = gpus.iter().any(|it| it.parts.is_empty()) && kfd::has_hidden_nodes(root);
    let entry = |(gpu, topology): (Gpu, _)| Entry {
        identities: gpu.identities(),
        driver_ids: driver_ids(&gpu, has_hidden_nodes && gpu.parts.is_empty()).collect(),
        gpu,
        topology,
    };
    Ok(gpus.into_iter().zip(topologies).map(entry).collect())
}
