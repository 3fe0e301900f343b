//! `doctor`: what counters need, whether this machine has it, and each fix. It changes nothing.

mod bundle;
mod profilers;
mod redaction;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use self::bundle::Bundle;
use super::args::DoctorOptions;
use super::settings::Settings;
use crate::devices::amd::rocprofiler::has_perfmon;
use crate::devices::amd::xgmi::Smi;
use crate::devices::{Backends, amd, nvidia};
use crate::model::{AgentFrame, Check, Error, Frame, State, Status};
use crate::os::deadline::within;
use crate::os::sysfs::text;

/// For one group of checks, and as much again for each GPU, on which it may start a library.
const TIMEOUT: Duration = Duration::from_secs(15);

pub fn run(mut settings: Settings, options: &DoctorOptions) -> Result<ExitCode, Error> {
    let write = settings.output.checklist_writer("doctor")?;
    let bundle = options.bundle.as_ref().map(|path| Bundle::new(path, &settings.output));
    let mut bundle = bundle.transpose()?;
    let mut checks = match settings.open_sampler().and_then(|mut sampler| sampler.survey()) {
        Ok(survey) => examine_gpus(&settings.plan.backends, Arc::new(survey)),
        Err(error @ Error::Input(_)) => return Err(error),
        Err(error) => vec![hung("devices", &error.to_string())],
    };
    checks.push(check_capability());
    let root = &settings.plan.backends.root;
    let own_root = root.clone();
    let profilers =
        in_time("other profilers", TIMEOUT, move || vec![profilers::examine(&own_root)]);

    if let Some(bundle) = &mut bundle {
        checks.iter().for_each(|check| bundle.add_check(check));
        for check in &profilers {
            // Its warning names processes.
            let detail =
                if check.status == Status::Warning { "one is running" } else { &check.detail };
            bundle.add_check(&Check::new(&check.name, check.status, detail));
        }
    }
    checks.extend(profilers);
    let status = write(checks);
    bundle.map_or(Ok(()), |bundle| bundle.write(root))?;
    status
}

fn examine_gpus(backends: &Backends, survey: Arc<Frame>) -> Vec<Check> {
    let timeout = TIMEOUT * (1 + survey.gpus().count() as u32);
    let (root, smi, frame) = (backends.root.clone(), backends.smi, survey.clone());
    let mut checks =
        in_time("amdgpu", timeout, move || amd::doctor::examine(&root, &frame, &Smi::new(smi)));
    let (root, frame) = (backends.root.clone(), survey.clone());
    checks.extend(in_time("NVML", timeout, move || nvidia::doctor::examine(&root, &frame)));
    checks.extend(survey.gpus().map(|gpu| check_sensors(gpu).on(gpu.id())));
    checks
}

/// A hung driver can block any read, and that is when `doctor` is needed most.
fn in_time(
    name: &str,
    timeout: Duration,
    examine: impl FnOnce() -> Vec<Check> + Send + 'static,
) -> Vec<Check> {
    within(timeout, examine)
        .unwrap_or_else(|| vec![hung(name, &format!("the check did not end within {timeout:?}"))])
}

fn hung(name: &str, detail: &str) -> Check {
    Check::new(name, Status::Fail, detail).with_fix("look for a GPU reset in `sudo dmesg`")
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
        _ => hung("sensors", "no sensor answers"),
    }
}

fn check_capability() -> Check {
    if has_perfmon() {
        return Check::new("capabilities", Status::Pass, "CAP_PERFMON is held");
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
