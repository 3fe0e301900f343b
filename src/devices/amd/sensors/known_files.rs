//! Notices a file that was missing when a GPU's sensors were looked for.

use std::time::Duration;

use crate::devices::amd::Gpu;
use crate::os::shortage::optional;
use crate::os::sysfs::list;
use crate::sampler::{SLOW_PERIOD, fingerprint};

pub struct KnownFiles {
    /// Of the names, sorted.
    hashes: Vec<u64>,
    next_look: Duration,
}

impl KnownFiles {
    pub fn of(gpu: &Gpu, now: Duration) -> Self {
        let directories = [&gpu.directory].into_iter().chain(&gpu.hwmon);
        let listed =
            directories.filter_map(|it| optional(list(it, |name| Some(fingerprint(name)))));
        let mut hashes: Vec<_> = listed.flatten().collect();
        hashes.sort_unstable();
        Self { hashes, next_look: now + SLOW_PERIOD }
    }

    pub fn has_grown(&mut self, gpu: &Gpu, now: Duration) -> bool {
        if now < self.next_look {
            return false;
        }
        let present = Self::of(gpu, now);
        self.next_look = present.next_look;
        present.hashes.iter().any(|hash| self.hashes.binary_search(hash).is_err())
    }
}
