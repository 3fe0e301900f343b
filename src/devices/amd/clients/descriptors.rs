//! Finds the processes that have a DRM node open.
//!
//! That means inspecting every descriptor on the machine, so each scan does only part of the work.
//! A new process is inspected often, since most open a GPU soon or never. Old ones take turns.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::io::{self, ErrorKind};
use std::time::Duration;

use super::KFD_DEVICE;
use crate::devices::processes::Procfs;

/// Shorter than the time between two scans, so that what waits for it is due at the next one.
const MIN_DELAY: Duration = Duration::from_millis(500);
/// The time between two listings of `/proc` grows by a second for each this many processes.
const PIDS_PER_SECOND: usize = 1500;
/// A process counts as new for this long.
const MAX_NEW_AGE: Duration = Duration::from_secs(60);
/// Every old process gets its turn in this time, if the budget allows.
const ROUND_PERIOD: Duration = Duration::from_secs(30);
/// An unchanged count of descriptors can hide a change, so one round in this many ignores it.
const ROUNDS_PER_FULL_INSPECTION: u64 = 8;

// Budgets for one scan, and costs. Inspecting one descriptor costs 1.
const NEW_BUDGET: usize = 300;
const OLD_BUDGET: usize = 120;
const LISTING_COST: usize = 4;
const COUNTING_COST: usize = 2;

/// An open DRM node.
#[derive(Clone, Copy)]
pub struct Descriptor {
    pub number: u32,
    /// Tells a GPU's partitions apart. `None` for a card node.
    pub render_minor: Option<u64>,
}

/// A process that has a DRM node open.
#[derive(Default)]
pub struct Holder {
    pub descriptors: Vec<Descriptor>,
    /// It has KFD open too, which may know it by another pid.
    pub is_hip: bool,
}

#[derive(Default)]
pub struct DescriptorScanner {
    pub holders: BTreeMap<u32, Holder>,
    /// The living processes that we lack the permission to inspect.
    denied: HashSet<u32>,
    /// Every known process, with its count of descriptors once it has been inspected.
    counts: HashMap<u32, Option<u64>>,
    new: VecDeque<NewProcess>,
    /// Each pid with the time of its next turn.
    old: VecDeque<(u32, Duration)>,
    next_listing: Option<Duration>,
}

struct NewProcess {
    pid: u32,
    first_seen: Duration,
    due: Duration,
}

impl DescriptorScanner {
    pub fn scan(&mut self, procfs: &Procfs, now: Duration) -> io::Result<()> {
        if self.next_listing.is_none_or(|due| due <= now) {
            let pids = procfs.pids()?;
            let delay = MIN_DELAY + Duration::from_secs((pids.len() / PIDS_PER_SECOND) as u64);
            match self.next_listing.replace(now + delay) {
                None => self.inspect_all(procfs, &pids, now),
                Some(_) => self.update_pids(pids, now),
            }
        }
        self.revisit_new(procfs, now);
        self.revisit_old(procfs, now);
        Ok(())
    }

    pub fn is_denied(&self) -> bool {
        !self.denied.is_empty()
    }

    /// Also spreads their next turns evenly over a round.
    fn inspect_all(&mut self, procfs: &Procfs, pids: &[u32], now: Duration) {
        for (index, &pid) in pids.iter().enumerate() {
            self.inspect(procfs, pid);
            let delay = ROUND_PERIOD.mul_f64((index + 1) as f64 / pids.len() as f64);
            self.old.push_back((pid, now + delay));
        }
    }

    fn update_pids(&mut self, pids: Vec<u32>, now: Duration) {
        for &pid in &pids {
            if let Entry::Vacant(count) = self.counts.entry(pid) {
                count.insert(None);
                self.new.push_back(NewProcess { pid, first_seen: now, due: now });
            }
        }
        if self.counts.len() > pids.len() {
            let alive: HashSet<_> = pids.into_iter().collect();
            self.counts.retain(|pid, _| alive.contains(pid));
            self.holders.retain(|pid, _| alive.contains(pid));
            self.denied.retain(|pid| alive.contains(pid));
            self.new.retain(|process| alive.contains(&process.pid));
            self.old.retain(|(pid, _)| alive.contains(pid));
        }
    }

    /// The time between two visits doubles, until the process counts as old.
    fn revisit_new(&mut self, procfs: &Procfs, now: Duration) {
        let mut spent = 0;
        for _ in 0..self.new.len() {
            let Some(mut process) = self.new.pop_front_if(|_| spent < NEW_BUDGET) else { break };
            let age = now.saturating_sub(process.first_seen);
            if process.due <= now {
                spent += self.inspect_if_changed(procfs, process.pid);
                process.due = now + age.max(MIN_DELAY);
            }
            if age < MAX_NEW_AGE {
                self.new.push_back(process);
            } else {
                self.old.push_back((process.pid, now + ROUND_PERIOD));
            }
        }
    }

    fn revisit_old(&mut self, procfs: &Procfs, now: Duration) {
        let round = now.as_secs() / ROUND_PERIOD.as_secs();
        let mut spent = 0;
        while spent < OLD_BUDGET
            && let Some((pid, _)) = self.old.pop_front_if(|(_, due)| *due <= now)
        {
            spent += if (round + u64::from(pid)).is_multiple_of(ROUNDS_PER_FULL_INSPECTION) {
                self.inspect(procfs, pid)
            } else {
                self.inspect_if_changed(procfs, pid)
            };
            self.old.push_back((pid, now + ROUND_PERIOD));
        }
    }

    /// Counting a process's descriptors costs far less than inspecting them. Returns the cost.
    fn inspect_if_changed(&mut self, procfs: &Procfs, pid: u32) -> usize {
        match self.counts.get(&pid) {
            Some(&Some(count)) if procfs.descriptor_count(pid) == Some(count) => COUNTING_COST,
            _ => self.inspect(procfs, pid),
        }
    }

    /// Brings one process up to date, and returns the cost.
    pub fn inspect(&mut self, procfs: &Procfs, pid: u32) -> usize {
        let mut holder = Holder::default();
        let mut count = 0;
        let listed = procfs.visit_descriptors(pid, |number, target| {
            count += 1;
            holder.is_hip |= target.ends_with(KFD_DEVICE.as_bytes());
            holder.descriptors.extend(drm_descriptor(number, target));
        });
        self.counts.insert(pid, Some(count as u64));
        if listed.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied) {
            self.denied.insert(pid);
        } else {
            self.denied.remove(&pid);
        }
        if holder.descriptors.is_empty() {
            self.holders.remove(&pid);
        } else {
            self.holders.insert(pid, holder);
        }
        LISTING_COST + count
    }
}

fn drm_descriptor(number: u32, target: &[u8]) -> Option<Descriptor> {
    let (directory, name) = str::from_utf8(target).ok()?.rsplit_once('/')?;
    let render_minor = name.strip_prefix("renderD").and_then(|minor| minor.parse().ok());
    directory.ends_with("dev/dri").then_some(Descriptor { number, render_minor })
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::testing::Tree;

    fn open(tree: &Tree, pid: u32, number: u32, target: &str) {
        let directory = tree.path().join(format!("proc/{pid}/fd"));
        fs::create_dir_all(&directory).unwrap();
        symlink(target, directory.join(number.to_string())).unwrap();
    }

    #[test]
    fn a_denial_ends_with_its_process_or_with_a_successful_inspection() {
        let tree = Tree::new();
        for pid in [1, 2] {
            open(&tree, pid, 0, "/dev/null");
        }
        let procfs = Procfs::under(tree.path());
        let mut scanner = DescriptorScanner::default();
        scanner.scan(&procfs, Duration::ZERO).unwrap();
        // Set here, because the tests may run as root.
        scanner.denied.extend([1, 2]);
        scanner.inspect(&procfs, 1);
        assert!(scanner.is_denied());
        fs::remove_dir_all(tree.path().join("proc/2")).unwrap();
        scanner.scan(&procfs, Duration::from_secs(1)).unwrap();
        assert!(!scanner.is_denied());
    }

    #[test]
    fn a_new_process_is_found_at_once_and_an_old_one_within_a_round() {
        let tree = Tree::new();
        for pid in 1..=50 {
            open(&tree, pid, 0, "/dev/null");
        }
        let procfs = Procfs::under(tree.path());
        let mut scanner = DescriptorScanner::default();
        let mut holders_after = |seconds: std::ops::Range<u64>| {
            for second in seconds {
                scanner.scan(&procfs, Duration::from_secs(second)).unwrap();
            }
            Vec::from_iter(scanner.holders.keys().copied())
        };
        assert_eq!(holders_after(0..1), [0; 0]);
        open(&tree, 50, 3, "/dev/dri/renderD128");
        open(&tree, 77, 3, "/dev/dri/card1");
        open(&tree, 78, 3, "/dev/null");
        assert_eq!(holders_after(1..2), [77]);
        open(&tree, 78, 4, "/dev/dri/renderD129");
        assert_eq!(holders_after(2..3), [77, 78]);
        fs::remove_dir_all(tree.path().join("proc/77")).unwrap();
        assert_eq!(holders_after(3..31), [50, 78]);
    }
}
