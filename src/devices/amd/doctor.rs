use std::path::Path;

use super::rocprofiler::{level_fix, listing_worker, needs_stable_level};
use super::xgmi::Smi;
use super::{Gpu, check_device_file, find_gpus};
use crate::model::display::pluralize;
use crate::model::{AgentFrame, Check, Frame, State, Status};
use crate::os::sysfs::{names, text};
use crate::sampler::worker::{Target, Worker};

pub fn examine(root: &Path, survey: &Frame, smi: &Smi) -> Vec<Check> {
    let gpus = find_gpus(root);
    let mut checks = vec![driver(root, &gpus, survey.has_gpus)];
    if gpus.is_empty() && survey.has_gpus {
        return checks;
    }
    checks.extend(gpus.first().map(|_| device_file("/dev/kfd", &root.join("dev/kfd"))));
    let sdk = listing_worker();
    let about = sdk.about(Target::default());
    checks.push(match &about {
        Ok(about) => Check::new("rocprofiler-sdk", Status::Pass, &about.library),
        Err(gap) => Check::of_gap("rocprofiler-sdk", Status::Warning, gap),
    });
    for gpu in &gpus {
        if let Some(agent) = survey.gpus().find(|agent| agent.agent.identity.pci == Some(gpu.pci)) {
            let own = of_gpu(root, gpu, agent, about.is_ok().then_some(&sdk), smi);
            checks.extend(own.into_iter().map(|check| check.on(agent.id())));
        }
    }
    checks
}

fn driver(root: &Path, gpus: &[Gpu], has_any_gpu: bool) -> Check {
    let devices = root.join("sys/bus/pci/devices");
    let is_unbound = |address: &String| {
        let file = |name| text(devices.join(address).join(name)).unwrap_or_default();
        let is_gpu = ["0x03", "0x12"].iter().any(|class| file("class").starts_with(class));
        file("vendor") == "0x1002"
            && is_gpu
            && !gpus.iter().any(|gpu| gpu.pci.to_string() == *address)
    };
    match names(&devices).into_iter().find(is_unbound) {
        Some(address) => Check::new(
            "amdgpu",
            Status::Fail,
            format!("the AMD GPU at {address} is not bound to it"),
        )
        .with_fix("run `sudo modprobe amdgpu`, and see `sudo dmesg` if that fails"),
        None if gpus.is_empty() && has_any_gpu => {
            Check::new("amdgpu", Status::Skipped, "there is no AMD GPU")
        }
        None if gpus.is_empty() => Check::new("amdgpu", Status::Fail, "no GPU was found").with_fix(
            "in a container, mount the host's /sys and name it with --root; elsewhere, try --demo",
        ),
        None => {
            let version = text(root.join("sys/module/amdgpu/version"))
                .unwrap_or_else(|| "the kernel's own".into());
            Check::new(
                "amdgpu",
                Status::Pass,
                format!("{}; version: {version}", pluralize(gpus.len(), "GPU", "GPUs")),
            )
        }
    }
}

fn device_file(name: &str, path: &Path) -> Check {
    match check_device_file(path) {
        Ok(()) => Check::new(name, Status::Pass, "it can be read and written"),
        Err(gap) => Check::of_gap(name, Status::Fail, &gap),
    }
}

fn of_gpu(
    root: &Path,
    gpu: &Gpu,
    agent: &AgentFrame,
    sdk: Option<&Worker>,
    smi: &Smi,
) -> Vec<Check> {
    let (arch, target) = (gpu.arch().unwrap_or_default(), Target { pci: gpu.pci, partition: 0 });
    let render_node = gpu.render_minor.map(|minor| root.join(format!("dev/dri/renderD{minor}")));
    let mut checks = Vec::from_iter(render_node.map(|path| device_file("render node", &path)));
    if gpu.parts.is_empty() {
        checks.push(Check::new("counters", Status::Warning, "KFD does not list it, so ROCm cannot count on it")
            .with_fix("give a container this GPU's render node; otherwise use `--pmc 'grbm.*'`, which needs no ROCm"));
    } else if let Some(sdk) = sdk {
        checks.push(match sdk.list(target) {
            Ok(all) => Check::new(
                "counters",
                Status::Pass,
                format!("the SDK defines {} for {arch}", all.len()),
            ),
            Err(gap) => Check::of_gap("counters", Status::Warning, &gap),
        });
    }
    // Asking for the level, or starting the SMI library, would wake it.
    if agent.state != State::Active {
        return checks;
    }
    checks.push(if needs_stable_level(&arch, &gpu.directory) {
        Check::new("performance level", Status::Warning, "most counters read 0 unless it is pinned")
            .with_fix(level_fix(gpu.pci))
    } else {
        Check::new("performance level", Status::Pass, "counters work at this one")
    });
    if smi.links_of(root, gpu).is_some() {
        checks.push(match smi.worker.about(target) {
            Ok(about) => Check::new("SMI library", Status::Pass, about.library),
            Err(gap) => Check::of_gap("SMI library", Status::Skipped, &gap),
        });
    }
    checks
}
