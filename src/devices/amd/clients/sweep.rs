//! Finds the processes that have a DRM node open, a few at a time.
//!
//! That takes a look at every descriptor of the machine. So a new process is looked at often,
//! since most open the GPU soon or never, and older ones take turns within a budget.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::io::ErrorKind;
use std::time::Duration;

use super::KFD;
use crate::devices::processes::Procfs;

/// `/proc` is listed once a second, and a second more seldom for each so many processes.
const LISTED_PER_SECOND: usize = 1500;
const YOUTH: Duration = Duration::from_secs(60);
/// Every older process gets its turn in this time, if the budget allows.
const ROUND: Duration = Duration::from_secs(30);
/// Descriptors that one sweep may look at, for new processes and for older ones.
const BUDGETS: [usize; 2] = [300, 120];
/// Opening a process's list costs as much as this many descriptors.
const COST_OF_A_LIST: usize = 4;
/// One descriptor may take another's place, so an unchanged count is trusted only this many rounds.
const ROUNDS_ON_TRUST: u64 = 8;

/// An open DRM node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Descriptor {
    pub number: u32,
    /// Tells a GPU's partitions apart. `None` for a card node.
    pub render_minor: Option<u64>,
}

#[derive(Default)]
pub struct Holder {
    pub descriptors: Vec<Descriptor>,
    /// It has KFD open too, under whatever pid KFD knows it by.
    pub is_hip: bool,
}

#[derive(Default)]
pub struct Sweep {
    pub holders: BTreeMap<u32, Holder>,
    /// Whether some process could not be looked at.
    pub was_denied: bool,
    /// Every process, with how many descriptors it had when it was last looked at.
    known: HashMap<u32, Option<u64>>,
    young: VecDeque<Young>,
    /// With when each is due.
    old: VecDeque<(u32, Duration)>,
    next_listing: Option<Duration>,
}

struct Young {
    pid: u32,
    first_seen: Duration,
    due: Duration,
}

impl Sweep {
    pub fn advance(&mut self, procfs: &Procfs, now: Duration) {
        match self.next_listing {
            None => self.begin(procfs, now),
            Some(due) if due <= now => self.admit_new(procfs, now),
            Some(_) => {}
        }
        let [mut for_young, mut for_old] = BUDGETS;
        for _ in 0..self.young.len() {
            let Some(mut one) = self.young.pop_front_if(|_| for_young > 0) else { break };
            let age = now.saturating_sub(one.first_seen);
            if one.due <= now && self.known.contains_key(&one.pid) {
                for_young = for_young.saturating_sub(self.revisit(procfs, one.pid, true));
                one.due = now + age.max(Duration::from_millis(500));
            }
            match self.known.contains_key(&one.pid) {
                true if age < YOUTH => self.young.push_back(one),
                true => self.old.push_back((one.pid, now + ROUND)),
                false => {}
            }
        }
        while let Some((pid, _)) = self.old.pop_front_if(|(_, due)| *due <= now && for_old > 0) {
            let round = u64::from(pid) + now.as_secs() / ROUND.as_secs();
            for_old = for_old.saturating_sub(self.revisit(
                procfs,
                pid,
                !round.is_multiple_of(ROUNDS_ON_TRUST),
            ));
            self.old.push_back((pid, now + ROUND));
        }
    }

    /// Looks at every process, and spreads their next turns over a round.
    fn begin(&mut self, procfs: &Procfs, now: Duration) {
        let pids = self.list(procfs, now);
        for (nth, &pid) in pids.iter().enumerate() {
            self.inspect(procfs, pid);
            self.old.push_back((pid, now + ROUND.mul_f64((nth + 1) as f64 / pids.len() as f64)));
        }
    }

    fn admit_new(&mut self, procfs: &Procfs, now: Duration) {
        let pids = self.list(procfs, now);
        for &pid in &pids {
            if let Entry::Vacant(new) = self.known.entry(pid) {
                new.insert(None);
                self.young.push_back(Young { pid, first_seen: now, due: now });
            }
        }
        if self.known.len() > pids.len() {
            let present: HashSet<_> = pids.into_iter().collect();
            self.known.retain(|pid, _| present.contains(pid));
            self.old.retain(|(pid, _)| self.known.contains_key(pid));
            self.holders.retain(|pid, _| self.known.contains_key(pid));
        }
    }

    fn list(&mut self, procfs: &Procfs, now: Duration) -> Vec<u32> {
        let pids = procfs.pids();
        let pause = Duration::from_secs((pids.len() / LISTED_PER_SECOND) as u64);
        self.next_listing = Some(now + pause + Duration::from_millis(500));
        pids
    }

    /// The count of its descriptors costs far less than they do.
    fn revisit(&mut self, procfs: &Procfs, pid: u32, trusts_count: bool) -> usize {
        let before = self.known.get(&pid).copied().flatten().filter(|_| trusts_count);
        if before.is_some() && before == procfs.descriptor_count(pid) {
            2
        } else {
            self.inspect(procfs, pid)
        }
    }

    /// Brings one process up to date, and returns what that cost.
    pub fn inspect(&mut self, procfs: &Procfs, pid: u32) -> usize {
        let (mut found, mut cost) = (Holder::default(), COST_OF_A_LIST);
        let listed = procfs.descriptors(pid, |number, target| {
            cost += 1;
            found.is_hip |= target.ends_with(KFD.as_bytes());
            found
                .descriptors
                .extend(drm_node(target).map(|render_minor| Descriptor { number, render_minor }));
        });
        self.known.insert(pid, Some((cost - COST_OF_A_LIST) as u64));
        self.was_denied |= listed.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
        if found.descriptors.is_empty() {
            self.holders.remove(&pid);
        } else {
            self.holders.insert(pid, found);
        }
        cost
    }
}

/// For a path into `dev/dri`, the minor if it is a render node.
fn drm_node(target: &[u8]) -> Option<Option<u64>> {
    let (directory, name) = str::from_utf8(target).ok()?.rsplit_once('/')?;
    directory.ends_with("dev/dri").then(|| name.strip_prefix("renderD")?.parse().ok())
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
    fn a_new_process_is_found_at_once_and_an_old_one_within_a_round() {
        let tree = Tree::new();
        (1..=50).for_each(|pid| open(&tree, pid, 0, "/dev/null"));
        let (procfs, mut sweep) = (Procfs::under(tree.path()), Sweep::default());
        let mut holders_after = |seconds: std::ops::Range<u64>| {
            seconds.for_each(|second| sweep.advance(&procfs, Duration::from_secs(second)));
            Vec::from_iter(sweep.holders.keys().copied())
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
