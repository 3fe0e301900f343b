//! `doctor`'s checks of AMD's driver, device files and libraries.

use std::path::Path;

use super::rocprofiler::{check_order, level_fix, listing_worker, needs_stable_level};
use super::xgmi::Smi;
use super::{Gpu, check_device_file, find_gpus};
use crate::model::display::pluralize;
use crate::model::{Check, Frame, Gap, State, Status};
use crate::os::sysfs::{names, text};
use crate::sampler::worker::{CounterWorker, Target};

pub fn examine(root: &Path, survey: &Frame, smi: &Smi) -> Vec<Check> {
    let gpus = match find_gpus(root) {
        Ok(gpus) => gpus,
        Err(error) => return vec![Check::new("amdgpu", Status::Fail, error.to_string())],
    };
    let mut checks = vec![check_driver(root, &gpus, survey.has_gpus)];
    if !gpus.is_empty() {
        checks.push(check_file("/dev/kfd", &root.join("dev/kfd")));
    } else if survey.has_gpus {
        return checks;
    }
    let sdk = listing_worker();
    let library = sdk.library(Target::default());
    checks.push(outcome("rocprofiler-sdk", Status::Warning, library.clone()));
    // Asking opens /dev/kfd, which wakes every GPU.
    if library.is_ok() && survey.gpus().all(|gpu| gpu.state != State::Asleep) {
        checks.extend(gpus.iter().find_map(|gpu| check_profiler_ioctl(gpu, &sdk)));
    }
    for gpu in &gpus {
        let agent = survey.gpus().find(|agent| agent.agent.identity.pci == Some(gpu.pci));
        let Some(agent) = agent else { continue };
        let mut of_gpu = Vec::new();
        if let Some(minor) = gpu.render_minor {
            of_gpu.push(check_file("render node", &root.join(format!("dev/dri/renderD{minor}"))));
        }
        of_gpu.extend(check_counters(gpu, library.is_ok().then_some(&sdk)));
        // Asking for the level, or starting the SMI library, would wake a sleeping GPU.
        if agent.state == State::Active {
            of_gpu.push(check_level(gpu));
            if smi.links_of(root, gpu).is_some() {
                let library = smi.worker.library(Target::whole(gpu.pci));
                of_gpu.push(outcome("SMI library", Status::Skipped, library));
            }
        }
        checks.extend(of_gpu.into_iter().map(|check| check.on(agent.id())));
    }
    checks
}

fn check_driver(root: &Path, gpus: &[Gpu], has_any_gpu: bool) -> Check {
    let check = |status, detail: &str| Check::new("amdgpu", status, detail);
    let devices = root.join("sys/bus/pci/devices");
    let is_unbound = |address: &String| {
        let file = |name| text(devices.join(address).join(name)).unwrap_or_default();
        // Display controllers and processing accelerators.
        let is_gpu = ["0x03", "0x12"].iter().any(|class| file("class").starts_with(class));
        let is_bound = gpus.iter().any(|gpu| gpu.pci.to_string() == *address);
        is_gpu && file("vendor") == "0x1002" && !is_bound
    };
    if let Some(address) = names(&devices).into_iter().find(is_unbound) {
        check(Status::Fail, &format!("the AMD GPU at {address} is not bound to it"))
            .with_fix("run `sudo modprobe amdgpu`, and see `sudo dmesg` if that fails")
    } else if !gpus.is_empty() {
        let version = text(root.join("sys/module/amdgpu/version"));
        let version = version.as_deref().unwrap_or("the kernel's own");
        let count = pluralize(gpus.len(), "GPU", "GPUs");
        check(Status::Pass, &format!("{count}; version: {version}"))
    } else if has_any_gpu {
        check(Status::Skipped, "there is no AMD GPU")
    } else {
        check(Status::Fail, "no GPU was found").with_fix(
            "in a container, mount the host's /sys and name it with --root; elsewhere, try --demo",
        )
    }
}

fn outcome(name: &str, on_failure: Status, detail: Result<String, Gap>) -> Check {
    match detail {
        Ok(detail) => Check::new(name, Status::Pass, detail),
        Err(gap) => Check::of_gap(name, on_failure, &gap),
    }
}

fn check_file(name: &str, path: &Path) -> Check {
    let access = check_device_file(path);
    outcome(name, Status::Fail, access.map(|()| "it can be read and written".into()))
}

fn check_profiler_ioctl(gpu: &Gpu, sdk: &CounterWorker) -> Option<Check> {
    let support = sdk.setup(Target::whole(gpu.pci)).ok()?.driver_support?;
    let detail = support.map(|()| "the driver has it, and the SDK can use it".into());
    Some(outcome("profiler ioctl", Status::Warning, detail))
}

fn check_counters(gpu: &Gpu, sdk: Option<&CounterWorker>) -> Option<Check> {
    if gpu.parts.is_empty() {
        let detail = "KFD does not list it, so ROCm cannot count on it";
        let fix = "give a container this GPU's render node; otherwise use `--pmc 'grbm.*'`, \
                   which needs no ROCm";
        return Some(Check::new("counters", Status::Warning, detail).with_fix(fix));
    }
    if let Some(gap) = gpu.parts.iter().find_map(|part| check_order(&part.node).err()) {
        return Some(Check::of_gap("counters", Status::Warning, &gap));
    }
    let arch = gpu.arch().unwrap_or_default();
    let listed = sdk?.list(Target::whole(gpu.pci));
    let detail = listed.map(|all| format!("the SDK defines {} for {arch}", all.len()));
    Some(outcome("counters", Status::Warning, detail))
}

fn check_level(gpu: &Gpu) -> Check {
    let check = |status, detail| Check::new("performance level", status, detail);
    if !needs_stable_level(&gpu.arch().unwrap_or_default(), &gpu.directory) {
        return check(Status::Pass, "counters work at this one");
    }
    check(Status::Warning, "most counters read 0 unless it is pinned").with_fix(level_fix(gpu.pci))
}
