//! `doctor`: what counters need, whether this machine has it, and each fix. It changes nothing.

mod profilers;

use std::process::ExitCode;

use super::settings::Settings;
use crate::devices::amd::rocprofiler::has_perfmon;
use crate::devices::amd::xgmi::Smi;
use crate::devices::{amd, nvidia};
use crate::model::{AgentFrame, Check, Error, State, Status};
use crate::os::sysfs::text;

pub fn run(mut settings: Settings) -> Result<ExitCode, Error> {
    let write = settings.output.checklist_writer("doctor")?;
    let survey = settings.open_sampler()?.survey()?;
    let backends = &settings.plan.backends;
    let mut checks = amd::doctor::examine(&backends.root, &survey, &Smi::new(backends.smi));
    checks.extend(nvidia::doctor::examine(&backends.root, &survey));
    checks.extend(survey.gpus().map(|gpu| check_sensors(gpu).on(gpu.id())));
    checks.push(check_capability());
    checks.push(profilers::examine(&backends.root));
    write(checks)
}

fn check_sensors(gpu: &AgentFrame) -> Check {
    let check = |status, detail: &str| Check::new("sensors", status, detail);
    let values = gpu.readings.iter().filter(|reading| reading.value.is_ok()).count();
    match (gpu.state, gpu.notes.first()) {
        (State::Active, None) if values > 0 => {
            check(Status::Pass, &format!("{}: {values} have values", gpu.agent.identity.name))
        }
        (State::Active, Some(note)) => check(Status::Warning, &note.text),
        (State::Asleep, _) => check(Status::Skipped, "the GPU is asleep, and was not woken"),
        _ => check(Status::Fail, "no sensor answers")
            .with_fix("look for a GPU reset in `sudo dmesg`"),
    }
}

fn check_capability() -> Check {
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
        .with_fix(format!("sudo setcap cap_perfmon+ep '{}'", program.display()))
}
