//! The totals that `/proc` keeps for a process or a thread.

use std::path::Path;

use rustix::param::{clock_ticks_per_second, page_size};

use crate::os::sysfs::text;

/// From `stat`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Stat {
    pub parent: u32,
    /// It is rocount-top, which a job may start in order to measure itself.
    pub is_monitor: bool,
    /// Its main thread is in uninterruptible sleep, which is nearly always a wait for storage.
    pub is_blocked: bool,
    pub cpu_seconds: f64,
    /// Of the children that it has waited for.
    pub reaped_seconds: f64,
    pub started: u64,
    pub resident_bytes: f64,
}

impl Stat {
    pub fn parse(stat: &str) -> Option<Self> {
        let (pid_and_name, after_name) = stat.rsplit_once(") ")?;
        let fields: Vec<_> = after_name.split(' ').take(22).collect();
        // Numbered as in proc_pid_stat(5), where the name is field 2.
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        let seconds = |user, system| {
            Some((field(user)? as f64 + field(system)? as f64) / clock_ticks_per_second() as f64)
        };
        Some(Self {
            parent: field(4)?.try_into().ok()?,
            is_monitor: pid_and_name.contains(" (rocount-"),
            is_blocked: fields.first() == Some(&"D"),
            cpu_seconds: seconds(14, 15)?,
            reaped_seconds: seconds(16, 17)?,
            started: field(22)?,
            resident_bytes: field(24)? as f64 * page_size() as f64,
        })
    }

    pub fn read(directory: &Path) -> Option<Self> {
        Self::parse(&text(directory.join("stat"))?)
    }
}

/// From `schedstat`, in seconds. That of a process is its main thread's.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Schedule {
    pub ran: f64,
    /// Ready to run, and not given a core.
    pub waited: f64,
}

impl Schedule {
    pub fn read(directory: &Path) -> Option<Self> {
        let text = text(directory.join("schedstat"))?;
        let mut seconds = text.split(' ').map(|it| Some(it.parse::<u64>().ok()? as f64 / 1e9));
        Some(Self { ran: seconds.next()??, waited: seconds.next()?? })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_name_may_hold_anything() {
        let line = "9 (a) R (b) D 4 9 9 0 -1 0 1 0 0 0 70 30 5 5 20 0 2 0 500 4096 25 1 1";
        let stat = Stat::parse(line).unwrap();
        assert_eq!((stat.parent, stat.is_blocked, stat.started), (4, true, 500));
        assert_eq!(stat.cpu_seconds * clock_ticks_per_second() as f64, 100.0);
        assert_eq!(stat.resident_bytes, 25.0 * page_size() as f64);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_line_gives_finite_totals_or_none(line in r"1 \(a\) ([0-9]{1,20} |-1 |D ){0,30}") {
            prop_assert!(Stat::parse(&line).is_none_or(|stat| stat.cpu_seconds.is_finite()));
        }
    }
}
