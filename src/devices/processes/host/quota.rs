//! The CPU quota of a process's control group, of cgroup v1 or v2.

use std::path::{Component, Path, PathBuf};

use crate::os::sysfs::{text, value_of};

const MOUNT: &str = "sys/fs/cgroup";

/// The tightest quota among a group and its ancestors.
#[derive(Debug, Clone, PartialEq)]
pub struct Quota {
    pub cores: f64,
    group: PathBuf,
}

/// How many of the quota's periods have passed, and in how many it ran out.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Periods {
    pub all: f64,
    pub throttled: f64,
}

impl Quota {
    /// `cgroups` is the text of `/proc/PID/cgroup`.
    pub fn find(root: &Path, cgroups: &str) -> Option<Self> {
        let mut quotas = Vec::new();
        for line in cgroups.lines() {
            let [_, controllers, path] = Vec::from_iter(line.splitn(3, ':'))[..] else { continue };
            let path = Path::new(path.trim_start_matches('/'));
            let is_for_cpu = controllers.is_empty() || controllers.split(',').any(|it| it == "cpu");
            // A group of another cgroup namespace cannot be reached from here.
            if is_for_cpu && !path.components().any(|part| part == Component::ParentDir) {
                let mount = root.join(MOUNT).join(controllers);
                quotas.extend(path.ancestors().filter_map(|group| Self::of(mount.join(group))));
            }
        }
        quotas.into_iter().min_by(|a, b| a.cores.total_cmp(&b.cores))
    }

    fn of(group: PathBuf) -> Option<Self> {
        let of_v1 = || {
            let quota = text(group.join("cpu.cfs_quota_us"))?;
            Some(format!("{quota} {}", text(group.join("cpu.cfs_period_us"))?))
        };
        let limit = text(group.join("cpu.max")).or_else(of_v1)?;
        // Without a quota, the first is `max` or -1.
        let (quota, period) = limit.split_once(' ')?;
        let cores = quota.parse::<u64>().ok()? as f64 / period.parse::<u64>().ok()? as f64;
        cores.is_normal().then_some(Self { cores, group })
    }

    pub fn periods(&self) -> Option<Periods> {
        let stat = text(self.group.join("cpu.stat"))?;
        let count = |key| Some(value_of(&stat, key, ' ')?.parse::<u64>().ok()? as f64);
        Some(Periods { all: count("nr_periods")?, throttled: count("nr_throttled")? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Tree;

    #[test]
    fn the_tightest_ancestor_counts_in_either_version() {
        let tree = Tree::new();
        tree.write("sys/fs/cgroup/pod/cpu.max", "200000 100000\n");
        tree.write("sys/fs/cgroup/pod/cpu.stat", "usage_usec 5\nnr_periods 10\nnr_throttled 4\n");
        tree.write("sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
        tree.write("sys/fs/cgroup/cpu,cpuacct/old/cpu.cfs_quota_us", "50000\n");
        tree.write("sys/fs/cgroup/cpu,cpuacct/old/cpu.cfs_period_us", "100000\n");
        let find = |cgroups| Quota::find(tree.path(), cgroups);
        let quota = find("0::/pod/job").unwrap();
        assert_eq!(
            (quota.cores, quota.periods()),
            (2.0, Some(Periods { all: 10.0, throttled: 4.0 }))
        );
        assert_eq!(find("3:cpuset:/pod\n2:cpu,cpuacct:/old").unwrap().cores, 0.5);
        assert_eq!([find("0::/"), find("0::/../pod")], [None, None]);
    }
}
