//! Leaves a sleeping GPU asleep, and lets an idle one fall asleep.
//!
//! Every sensor read restarts the driver's idle timer, so steady polling would keep a GPU awake for
//! ever. An idle GPU is therefore left alone for longer than that timer runs.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::model::{Gap, GapKind};
use crate::os::sysfs::{Attribute, names, text};

const DEFAULT_DELAY: Duration = Duration::from_secs(5);
/// Time for the driver to act once its timer has run out.
const MARGIN: Duration = Duration::from_secs(1);
const MAX_WATCH: Duration = Duration::from_secs(120);

/// The one file that says whether a GPU is powered, without waking it.
pub struct RuntimeStatus(Attribute);

impl RuntimeStatus {
    pub fn of(device: &Path) -> Self {
        Self(Attribute::new(device.join("power/runtime_status")))
    }

    pub fn check_awake(&mut self) -> Result<(), Gap> {
        match self.0.parse(|status| Some(status.starts_with("suspend"))) {
            Ok(true) => {
                Err(GapKind::Asleep.because("the GPU is powered down; a read would wake it"))
            }
            _ => Ok(()),
        }
    }
}

pub struct SleepGuard {
    device: PathBuf,
    status: RuntimeStatus,
    memory: [Attribute; 2],
    phase: Phase,
    /// Rests in a row after which the GPU was still awake, because something else holds it.
    futile_rests: u32,
}

#[derive(Clone, Copy)]
enum Phase {
    Busy,
    Idle { rest_at: Duration, delay: Option<Duration> },
    Resting { until: Duration, memory: [Option<i64>; 2] },
}

impl SleepGuard {
    pub fn new(device: &Path) -> Self {
        Self {
            device: device.into(),
            status: RuntimeStatus::of(device),
            memory: ["mem_info_vram_used", "mem_info_gtt_used"]
                .map(|f| Attribute::new(device.join(f))),
            phase: Phase::Busy,
            futile_rests: 0,
        }
    }

    /// Whether sensors may be read now, and if not, the gap that they show.
    pub fn permit(&mut self, now: Duration) -> Result<(), Gap> {
        self.status.check_awake().inspect_err(|_| self.reset())?;
        let Phase::Resting { until, memory } = self.phase else { return Ok(()) };
        if self.memory_in_use() != memory {
            self.reset();
        } else if now < until {
            return Err(GapKind::NotScheduled
                .because("the GPU is idle, and its sensors are left alone so that it can sleep"));
        } else {
            (self.phase, self.futile_rests) = (Phase::Busy, self.futile_rests.saturating_add(1));
        }
        Ok(())
    }

    /// Takes note of what the sensors said.
    pub fn observe(&mut self, now: Duration, is_busy: bool) {
        match self.phase {
            _ if is_busy => self.phase = Phase::Busy,
            Phase::Idle { rest_at, .. } if now < rest_at => {}
            Phase::Idle { delay: Some(delay), .. } if !self.drives_a_display() => {
                let until = now + delay + MARGIN;
                self.phase = Phase::Resting { until, memory: self.memory_in_use() };
            }
            _ => {
                let delay = self.autosuspend_delay();
                let backoff = 2_u32.saturating_pow(self.futile_rests.saturating_add(1));
                let watch = delay.map_or(DEFAULT_DELAY * 6, |_| MARGIN * backoff);
                self.phase = Phase::Idle { rest_at: now + watch.min(MAX_WATCH), delay };
            }
        }
    }

    fn reset(&mut self) {
        (self.phase, self.futile_rests) = (Phase::Busy, 0);
    }

    fn memory_in_use(&mut self) -> [Option<i64>; 2] {
        self.memory.each_mut().map(|file| file.integer().ok())
    }

    /// `None` for a GPU that never suspends by itself.
    fn autosuspend_delay(&self) -> Option<Duration> {
        let setting = |name| text(self.device.join("power").join(name));
        setting("control").filter(|control| control == "auto")?;
        if setting("runtime_status").is_some_and(|status| status == "unsupported") {
            return None;
        }
        match setting("autosuspend_delay_ms").and_then(|millis| millis.parse::<i32>().ok()) {
            Some(millis) => millis.try_into().ok().map(Duration::from_millis),
            None => Some(DEFAULT_DELAY),
        }
    }

    fn drives_a_display(&self) -> bool {
        let entries = |path: PathBuf| names(&path).into_iter().map(move |name| path.join(name));
        let mut connectors = entries(self.device.join("drm")).flat_map(entries);
        connectors.any(|path| {
            let is_connector =
                path.file_name().is_some_and(|n| n.as_encoded_bytes().starts_with(b"card"));
            is_connector && text(path.join("enabled")).is_some_and(|state| state == "enabled")
        })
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
        let step =
            |now| guard.permit(now).map(|()| guard.observe(now, is_busy)).map_or('.', |()| 'r');
        seconds.map(Duration::from_secs).map(step).collect()
    }

    #[test]
    fn an_idle_gpu_is_left_alone_for_longer_than_its_timer_and_less_often_if_that_is_futile() {
        let tree = laptop();
        let reads = timeline(&mut SleepGuard::new(tree.path()), 0..32, false);
        assert_eq!(reads, "rrr.....rrrrr.....rrrrrrrrr.....");
    }

    #[test]
    fn an_allocation_ends_the_rest() {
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
        assert_eq!(guard.permit(Duration::ZERO).unwrap_err().kind, GapKind::Asleep);
        tree.write("power/runtime_status", "active\n");
        assert_eq!(guard.permit(Duration::ZERO), Ok(()));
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
