//! The GPUs as last found. Finding them takes hundreds of reads, and seeing that nothing changed a few.

use std::path::Path;

use super::chips::Names;
use super::{Gpu, find_gpus, kfd, topology};
use crate::model::{Identity, Topology};
use crate::os::sysfs::names;
use crate::sampler::fingerprint;

/// Not every change shows in the outline, so it is trusted only for this many scans in a row.
const SCANS_ON_TRUST: u32 = 14;

#[derive(Clone)]
pub struct Entry {
    pub gpu: Gpu,
    pub identities: Vec<Identity>,
    pub topology: Topology,
}

#[derive(Default)]
pub struct Inventory {
    entries: Vec<Entry>,
    names: Names,
    outline: Option<u64>,
    trust: u32,
    most_seen: usize,
}

impl Inventory {
    pub fn current(&mut self, root: &Path) -> &[Entry] {
        // Taken first, so that a change during the search is seen the next time.
        let outline = Some(self.outline(root));
        let is_unchanged = std::mem::replace(&mut self.outline, outline) == outline;
        if is_unchanged && self.trust > 0 {
            self.trust -= 1;
            return &self.entries;
        }
        // A driver adds its files one by one, so the search goes on after a change, and while a GPU is missing.
        let gpus = find_gpus(root);
        self.most_seen = self.most_seen.max(gpus.len());
        self.trust = if is_unchanged && gpus.len() == self.most_seen { SCANS_ON_TRUST } else { 0 };
        let wirings = topology::of(root, &gpus);
        let entry = |(gpu, topology): (Gpu, _)| Entry {
            identities: gpu.identities(&mut self.names),
            gpu,
            topology,
        };
        self.entries = gpus.into_iter().zip(wirings).map(entry).collect();
        &self.entries
    }

    fn outline(&self, root: &Path) -> u64 {
        let lost = self
            .entries
            .iter()
            .filter(|Entry { gpu, .. }| !gpu.hwmon.as_ref().unwrap_or(&gpu.directory).exists());
        fingerprint((lost.count(), names(&root.join("sys/class/drm")), kfd::outline(root)))
    }
}
