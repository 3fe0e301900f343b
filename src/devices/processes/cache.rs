//! Keeps what is known about each pid from one scan to the next.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use crate::model::ProcessInfo;
use crate::sampler::Cached;

/// Programs rename themselves, and pids are reused.
const REFRESH_PERIOD: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct ProcessInfoCache(HashMap<u32, Entry>);

#[derive(Default)]
struct Entry {
    info: Cached<Arc<ProcessInfo>>,
    is_used: bool,
}

impl ProcessInfoCache {
    pub fn get(
        &mut self,
        pid: u32,
        now: Duration,
        describe: impl FnOnce() -> ProcessInfo,
    ) -> Arc<ProcessInfo> {
        let entry = self.0.entry(pid).or_default();
        entry.is_used = true;
        entry.info.get(now, REFRESH_PERIOD, || Arc::new(describe()))
    }

    /// Drops the pids that have not been asked for since the last call.
    pub fn evict_unused(&mut self) {
        self.0.retain(|_, entry| std::mem::take(&mut entry.is_used));
    }
}
