//! Leaves a sleeping GPU asleep, and lets an idle one fall asleep.
//!
//! Every sensor read restarts the driver's idle timer, so steady polling would keep a GPU awake for
//! ever. Reads of an idle GPU are therefore paused for longer than that timer runs.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::model::{Gap, GapKind};
use crate::os::sysfs::{Attribute, names, text};

const DEFAULT_AUTOSUSPEND_DELAY: Duration = Duration::from_secs(5);
/// Time for the driver to act once its timer has run out.
const SUSPEND_MARGIN: Duration = Duration::from_secs(1);
/// How long a GPU must be idle before a pause. Each pause that fails to let it sleep doubles this.
const MIN_IDLE_TIME: Duration = Duration::from_secs(2);
const MAX_IDLE_TIME: Duration = Duration::from_secs(120);
/// How often to check whether a GPU that cannot suspend has since been allowed to.
const SETTINGS_PERIOD: Duration = Duration::from_secs(30);

/// The one file that says whether a GPU is powered without waking it.
pub struct RuntimeStatus(Attribute);

impl RuntimeStatus {
    pub fn of(device: &Path) -> Self {
        Self(Attribute::new(device.join("power/runtime_status")))
    }

    pub fn check_awake(&mut self) -> Result<(), Gap> {
        if self.0.parse(|status| Some(status.starts_with("suspend"))) == Ok(true) {
            return Err(GapKind::Asleep.because("the GPU is powered down; a read would wake it"));
        }
        Ok(())
    }
}

pub struct SleepGuard {
    device: PathBuf,
    status: RuntimeStatus,
    /// These can be read during a pause, and a change in them means new work.
    memory_files: [Attribute; 2],
    phase: Phase,
    /// Pauses in a row after which the GPU was still awake, because something else keeps it so.
    failed_pauses: u32,
}

#[derive(Clone, Copy)]
enum Phase {
    Busy,
    Idle { until: Duration, delay: Option<Duration> },
    Paused { until: Duration, memory: [Option<i64>; 2] },
}

impl SleepGuard {
    pub fn new(device: &Path) -> Self {
        let file = |name| Attribute::new(device.join(name));
        Self {
            device: device.into(),
            status: RuntimeStatus::of(device),
            memory_files: [file("mem_info_vram_used"), file("mem_info_gtt_used")],
            phase: Phase::Busy,
            failed_pauses: 0,
        }
    }

    /// If sensors may not be read now, returns the gap that they show.
    pub fn check_readable(&mut self, now: Duration) -> Result<(), Gap> {
        self.status.check_awake().inspect_err(|_| self.reset())?;
        let Phase::Paused { until, memory } = self.phase else { return Ok(()) };
        if self.memory_in_use() != memory {
            self.reset();
        } else if now < until {
            let cause = "the GPU is idle, and its sensors are left alone so that it can sleep";
            return Err(GapKind::NotScheduled.because(cause));
        } else {
            self.phase = Phase::Busy;
            self.failed_pauses = self.failed_pauses.saturating_add(1);
        }
        Ok(())
    }

    /// To be called after each read of the sensors.
    pub fn observe(&mut self, now: Duration, is_busy: bool) {
        self.phase = match self.phase {
            _ if is_busy => Phase::Busy,
            Phase::Idle { until, .. } if now < until => return,
            Phase::Idle { delay: Some(delay), .. } if !self.drives_a_display() => {
                Phase::Paused { until: now + delay + SUSPEND_MARGIN, memory: self.memory_in_use() }
            }
            _ => {
                let delay = self.autosuspend_delay();
                let backoff = MIN_IDLE_TIME * 2_u32.saturating_pow(self.failed_pauses);
                let wait = delay.map_or(SETTINGS_PERIOD, |_| backoff.min(MAX_IDLE_TIME));
                Phase::Idle { until: now + wait, delay }
            }
        };
    }

    fn reset(&mut self) {
        self.phase = Phase::Busy;
        self.failed_pauses = 0;
    }

    fn memory_in_use(&mut self) -> [Option<i64>; 2] {
        self.memory_files.each_mut().map(|file| file.integer().ok())
    }

    /// `None` for a GPU that never suspends by itself.
    fn autosuspend_delay(&self) -> Option<Duration> {
        let setting = |name| text(self.device.join("power").join(name)).unwrap_or_default();
        if setting("control") != "auto" || setting("runtime_status") == "unsupported" {
            return None;
        }
        match setting("autosuspend_delay_ms").parse::<i32>() {
            Ok(millis) => millis.try_into().ok().map(Duration::from_millis),
            Err(_) => Some(DEFAULT_AUTOSUSPEND_DELAY),
        }
    }

    /// Looks for an enabled connector, such as `drm/card0/card0-DP-1`.
    fn drives_a_display(&self) -> bool {
        let cards = |directory: PathBuf| {
            let names = names(&directory).into_iter().filter(|name| name.starts_with("card"));
            names.map(move |name| directory.join(name))
        };
        let mut connectors = cards(self.device.join("drm")).flat_map(cards);
        connectors.any(|path| text(path.join("enabled")).as_deref() == Some("enabled"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Tree;

    fn laptop() -> Tree {
        let tree = Tree::new();
        tree.write("power/control", "auto\n");
        tree.write("power/runtime_status", "active\n");
        tree.write("power/autosuspend_delay_ms", "5000\n");
        tree.write("mem_info_vram_used", "100\n");
        tree
    }

    /// One character a second: `r` where sensors are read, `.` where they are left alone.
    fn timeline(guard: &mut SleepGuard, seconds: std::ops::Range<u64>, is_busy: bool) -> String {
        let step = |now| {
            if guard.check_readable(now).is_err() {
                return '.';
            }
            guard.observe(now, is_busy);
            'r'
        };
        seconds.map(Duration::from_secs).map(step).collect()
    }

    #[test]
    fn an_idle_gpu_is_left_alone_for_longer_than_its_timer_and_less_often_if_it_stays_awake() {
        let tree = laptop();
        let reads = timeline(&mut SleepGuard::new(tree.path()), 0..32, false);
        assert_eq!(reads, "rrr.....rrrrr.....rrrrrrrrr.....");
    }

    #[test]
    fn an_allocation_ends_the_pause() {
        let tree = laptop();
        let mut guard = SleepGuard::new(tree.path());
        assert_eq!(timeline(&mut guard, 0..4, false), "rrr.");
        tree.write("mem_info_vram_used", "200\n");
        assert_eq!(timeline(&mut guard, 4..14, true), "rrrrrrrrrr");
    }

    #[test]
    fn a_suspended_gpu_is_asleep_until_something_else_wakes_it() {
        let tree = laptop();
        let mut guard = SleepGuard::new(tree.path());
        tree.write("power/runtime_status", "suspending\n");
        assert_eq!(guard.check_readable(Duration::ZERO).unwrap_err().kind, GapKind::Asleep);
        tree.write("power/runtime_status", "active\n");
        assert_eq!(guard.check_readable(Duration::ZERO), Ok(()));
    }

    #[test]
    fn a_gpu_that_cannot_sleep_is_always_read() {
        let settings = [
            ("power/control", "on"),
            ("power/autosuspend_delay_ms", "-1"),
            ("drm/card0/card0-DP-1/enabled", "enabled"),
        ];
        for (file, content) in settings {
            let tree = laptop();
            tree.write(file, content);
            assert_eq!(timeline(&mut SleepGuard::new(tree.path()), 0..40, false), "r".repeat(40));
        }
    }
}
