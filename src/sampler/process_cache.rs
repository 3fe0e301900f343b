//! Runs process scans off the sampling thread, and caches the latest result of each.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use super::attempt::attempt_scan;
use super::{GpuKey, ProcessScanner};
use crate::model::{AgentFrame, Gap, GapKind, Processes, State, portable};

const MIN_SCAN_PERIOD: Duration = Duration::from_secs(1);
/// How long before a tick a scan begins, so that the frame finds it done.
const LEAD_TIME: Duration = Duration::from_millis(20);
const MAX_AGE: Duration = Duration::from_secs(3);

type Found = Vec<(GpuKey, Processes)>;

pub struct ScanResult {
    scanner_index: usize,
    at: Duration,
    scanner: Box<dyn ProcessScanner>,
    outcome: Result<Found, Gap>,
}

#[derive(Default)]
pub struct ProcessCache {
    /// `None` while one is scanning.
    scanners: Vec<Option<Box<dyn ProcessScanner>>>,
    scans_under_way: usize,
    last_scan: Option<Duration>,
    entries: HashMap<GpuKey, Entry>,
    /// Why the last scan failed, by scanner.
    failures: BTreeMap<usize, Gap>,
}

struct Entry {
    scanner_index: usize,
    at: Duration,
    processes: Processes,
}

impl ProcessCache {
    pub fn new(scanners: impl Iterator<Item = Box<dyn ProcessScanner>>) -> Self {
        Self { scanners: scanners.map(Some).collect(), ..Self::default() }
    }

    pub fn is_scanning(&self) -> bool {
        self.scans_under_way > 0
    }

    /// When to scan for the tick at `next_tick`, if at all.
    pub fn due(&self, next_tick: Duration, interval: Duration) -> Option<Duration> {
        let due = next_tick.saturating_sub(LEAD_TIME.min(interval / 2));
        let is_due = self
            .last_scan
            .is_none_or(|last| due + LEAD_TIME >= last + MIN_SCAN_PERIOD && due > last);
        (is_due && !self.scanners.is_empty()).then_some(due)
    }

    /// A job for each scanner that is idle.
    pub fn dispatch(&mut self, at: Duration) -> Vec<impl FnOnce() -> ScanResult + use<>> {
        self.last_scan = Some(at);
        let mut jobs = Vec::new();
        for (scanner_index, place) in self.scanners.iter_mut().enumerate() {
            let Some(mut scanner) = place.take() else { continue };
            jobs.push(move || {
                let outcome = attempt_scan(|| scanner.scan(at)).inspect_err(|_| scanner.reset());
                ScanResult { scanner_index, at, scanner, outcome }
            });
        }
        self.scans_under_way += jobs.len();
        jobs
    }

    pub fn complete(&mut self, ScanResult { scanner_index, at, scanner, outcome }: ScanResult) {
        self.scans_under_way -= 1;
        self.entries.retain(|_, entry| entry.scanner_index != scanner_index);
        self.scanners[scanner_index] = Some(scanner);
        match outcome {
            Ok(found) => {
                self.failures.remove(&scanner_index);
                for (gpu, processes) in found {
                    self.entries.insert(gpu, Entry { scanner_index, at, processes });
                }
            }
            Err(gap) => drop(self.failures.insert(scanner_index, gap)),
        }
    }

    pub fn contribute(&self, agent: &mut AgentFrame, now: Duration) {
        let identity = &agent.agent.identity;
        let Some(pci) = identity.pci.filter(|_| !self.scanners.is_empty()) else { return };
        let unknown = |gap| Processes { list: Vec::new(), gap: Some(gap) };
        let not_yet = || GapKind::NotScheduled.because("processes have not been scanned yet");
        agent.processes = match self.entries.get(&(pci, identity.partition)) {
            _ if agent.state == State::Gone => {
                unknown(GapKind::Error.because("the device is gone"))
            }
            Some(entry) if now <= entry.at + MAX_AGE => entry.processes.clone(),
            Some(entry) => stale(entry.processes.clone()),
            None => unknown(self.failures.values().next().cloned().unwrap_or_else(not_yet)),
        };
        refuse_impossible_memory(agent);
    }
}

/// Buffers that are evicted still count, so a process may be past the capacity, but not far.
fn refuse_impossible_memory(agent: &mut AgentFrame) {
    let Some(capacity) = agent.reading(portable::VRAM_USED).and_then(|it| it.limit) else { return };
    for reading in agent.processes.list.iter_mut().flat_map(|process| &mut process.readings) {
        if reading.metric.name == portable::VRAM_USED && reading.measured() > Some(2.0 * capacity) {
            reading.value =
                Err(GapKind::Error.because("the driver reports far more than the GPU has"));
        }
    }
}

/// Keeps the names, since the process that blocks the scan is probably among them.
fn stale(mut processes: Processes) -> Processes {
    let gap = GapKind::Stale.because("the process scan has not returned");
    for reading in processes.list.iter_mut().flat_map(|process| &mut process.readings) {
        reading.value = Err(gap.clone());
    }
    Processes { gap: Some(gap), ..processes }
}
