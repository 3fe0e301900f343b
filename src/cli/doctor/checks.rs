//! What counters need, whether this machine has it, and the exact fix. It changes nothing.

use super::profilers;
use crate::devices::World;
use crate::devices::amd::doctor as amd;
use crate::devices::amd::rocprofiler::has_perfmon;
use crate::devices::amd::xgmi::Smi;
use crate::devices::nvidia::doctor as nvidia;
use crate::model::{Check, Frame, State, Status};
use crate::os::sysfs::text;

pub fn examine(world: &World, survey: &Frame) -> Vec<Check> {
    let mut checks = amd::examine(&world.root, survey, &Smi::new(world.smi));
    checks.extend(nvidia::examine(&world.root, survey));
    checks.extend(survey.gpus().map(|gpu| {
        let values = gpu.readings.iter().filter(|reading| reading.value.is_ok()).count();
        let check = match (gpu.state, gpu.notes.first()) {
            (State::Active, None) if values > 0 => Check::new(
                "sensors",
                Status::Pass,
                format!("{}: {values} have values", gpu.agent.identity.name),
            ),
            (State::Active, Some(note)) => Check::new("sensors", Status::Warning, &**note),
            (State::Asleep, _) => {
                Check::new("sensors", Status::Skipped, "it is asleep, and was left so")
            }
            _ => Check::new("sensors", Status::Fail, "none answers")
                .fixed_by("look for a GPU reset in `sudo dmesg`"),
        };
        check.on(gpu.id())
    }));
    checks.extend([capability(), profilers::examine(&world.root)]);
    checks
}

fn capability() -> Check {
    if has_perfmon() {
        return Check::new(
            "capabilities",
            Status::Pass,
            "CAP_PERFMON is held, so counters can see other processes",
        );
    }
    let level = text("/proc/sys/kernel/perf_event_paranoid").unwrap_or_else(|| "unknown".into());
    let detail = format!(
        "without CAP_PERFMON, hardware counters cannot see other processes; \
         perf events need it too unless perf_event_paranoid, now {level}, is 0"
    );
    let program = std::env::current_exe().unwrap_or_else(|_| "rocount-top".into());
    Check::new("capabilities", Status::Warning, detail)
        .fixed_by(format!("sudo setcap cap_perfmon+ep '{}'", program.display()))
}
