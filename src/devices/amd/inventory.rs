//! Caches the list of GPUs. A search takes hundreds of reads, and a check for changes only a few.

use std::path::Path;

use super::chips::ProductNames;
use super::{Gpu, find_gpus, kfd, topology};
use crate::model::{Identity, Topology};
use crate::os::sysfs::names;
use crate::sampler::fingerprint;

/// The quick check misses some changes, so a full search follows after this many.
const MAX_CACHED_SCANS: u32 = 14;

#[derive(Clone)]
pub struct Entry {
    pub gpu: Gpu,
    pub identities: Vec<Identity>,
    pub topology: Topology,
}

#[derive(Default)]
pub struct Inventory {
    entries: Vec<Entry>,
    names: ProductNames,
    last_fingerprint: Option<u64>,
    cached_scans_left: u32,
    max_gpu_count: usize,
}

impl Inventory {
    pub fn current(&mut self, root: &Path) -> &[Entry] {
        // Taken before the search, so that a change during the search is seen the next time.
        let fingerprint = self.fingerprint(root);
        let is_unchanged = self.last_fingerprint.replace(fingerprint) == Some(fingerprint);
        if is_unchanged && self.cached_scans_left > 0 {
            self.cached_scans_left -= 1;
            return &self.entries;
        }
        let gpus = find_gpus(root);
        self.max_gpu_count = self.max_gpu_count.max(gpus.len());
        // The driver adds its files one by one: search again after a change or a lost GPU.
        let is_stable = is_unchanged && gpus.len() == self.max_gpu_count;
        self.cached_scans_left = if is_stable { MAX_CACHED_SCANS } else { 0 };
        let topologies = topology::read(root, &gpus);
        self.entries.clear();
        for (gpu, topology) in gpus.into_iter().zip(topologies) {
            self.entries.push(Entry { identities: gpu.identities(&mut self.names), gpu, topology });
        }
        &self.entries
    }

    fn fingerprint(&self, root: &Path) -> u64 {
        let is_missing = |gpu: &Gpu| !gpu.hwmon.as_ref().unwrap_or(&gpu.directory).exists();
        let missing = self.entries.iter().filter(|entry| is_missing(&entry.gpu)).count();
        fingerprint((missing, names(&root.join("sys/class/drm")), kfd::generation(root)))
    }
}
