//! Lists the processes in `/proc`, which is the costliest step of a scan.

use std::collections::HashSet;
use std::io;
use std::path::Path;

use crate::os::sysfs::{numbers, text};

/// A sandbox may fake the figures that show a change, so a listing is reused only this often.
const MAX_REUSES: u32 = 5;

#[derive(Default)]
pub struct Listing {
    pids: Vec<u32>,
    /// The number of threads and the newest pid, as they were just before `pids` was listed.
    threads: Option<(u64, u64)>,
    reuses: u32,
}

impl Listing {
    /// For a mounted procfs. Kernel threads are left out: they are most of a large machine's
    /// processes, and never use a GPU.
    pub fn current(&mut self, proc: &Path, has_kernel_threads: bool) -> io::Result<&[u32]> {
        let threads = text(proc.join("loadavg")).as_deref().and_then(parse_threads);
        if threads.is_some() && threads == self.threads && self.reuses < MAX_REUSES {
            self.reuses += 1;
            return Ok(&self.pids);
        }
        let mut pids = numbers(proc)?;
        if has_kernel_threads {
            let of_kernel = kernel_threads(proc);
            pids.retain(|pid| !of_kernel.contains(pid));
        }
        *self = Self { pids, threads, reuses: 0 };
        Ok(&self.pids)
    }
}

/// `/proc/loadavg` ends like `2/183 4101`: running and all threads, and the newest pid.
fn parse_threads(loadavg: &str) -> Option<(u64, u64)> {
    let (all, newest) = loadavg.split_once('/')?.1.split_once(' ')?;
    Some((all.parse().ok()?, newest.parse().ok().filter(|&pid| pid > 0)?))
}

/// The children of `kthreadd`. It is empty on a kernel that does not list children.
fn kernel_threads(proc: &Path) -> HashSet<u32> {
    let children = text(proc.join("2/task/2/children")).unwrap_or_default();
    children.split(' ').filter_map(|pid| pid.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Tree;

    #[test]
    fn a_listing_is_reused_only_while_no_thread_has_begun_or_ended_and_not_for_long() {
        let (tree, mut listing) = (Tree::new(), Listing::default());
        tree.write("2/task/2/children", "3 4 ");
        tree.write("3/stat", "");
        let mut count_after = |pid: u32, loadavg: &str| {
            tree.write(&format!("{pid}/stat"), "");
            tree.write("loadavg", format!("0.1 0.1 0.1 {loadavg}"));
            listing.current(tree.path(), true).unwrap().len()
        };
        assert_eq!([count_after(7, "1/9 7"), count_after(8, "1/9 8")], [2, 3]);
        assert_eq!(Vec::from_iter((0..6).map(|_| count_after(9, "2/9 8"))), [3, 3, 3, 3, 3, 4]);
        assert_eq!([count_after(10, "0/0 0"), count_after(11, "0/0 0")], [5, 6]);
    }
}
