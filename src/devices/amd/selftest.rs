//! Runs known kernels in another process, which also proves that the counters see other processes.

use std::path::PathBuf;

use super::hsa::{CodeObject, Dispatcher, Kernel, WORK_ITEMS};
use crate::model::{AgentFrame, Check, Error, Frame, GapKind, Status};
use crate::sampler::worker::Target;

const BUSY_PERCENT: f64 = 5.0;
const COPY: &str = "copy";
const COPIED_BYTES: f64 = 8.0 * WORK_ITEMS as f64;
/// Some of what was written may still be in L2, and code and arguments are read too.
const BYTE_BOUNDS: [f64; 2] = [0.85 * COPIED_BYTES, 1.05 * COPIED_BYTES];

/// A kernel of the user's. Only its waves are known beforehand.
pub struct OwnKernel {
    pub source: PathBuf,
    pub name: String,
}

impl OwnKernel {
    /// Refuses, before anything reaches a GPU, a file or kernel that would not run on one of them.
    pub fn check(&self, survey: &Frame) -> Result<(), String> {
        if !self.source.is_dir() {
            CodeObject::read(&self.source)?.kernel(&self.name)?;
        }
        let mut architectures = survey.gpus().filter_map(|gpu| gpu.agent.identity.arch.as_deref());
        architectures.try_for_each(|arch| kernel(Some(self), &self.name, arch).map(drop))
    }
}

fn kernel(own: Option<&OwnKernel>, name: &str, arch: &str) -> Result<Kernel, String> {
    let kernel = CodeObject::find(own.map(|own| &*own.source), arch)?.kernel(name)?.clone();
    kernel.workgroup().map(|_| kernel)
}

pub fn examine(
    agent: &AgentFrame,
    own: Option<&OwnKernel>,
    force: bool,
    count: impl Fn(&[&str], &mut dyn FnMut() -> bool) -> Result<AgentFrame, Error>,
) -> Result<Vec<Check>, Error> {
    let skipped = |reason: String| Check::new("counters", Status::Skipped, reason);
    let identity = &agent.agent.identity;
    let (Some(pci), Some(hip_index), Some(arch)) =
        (identity.pci, identity.hip_index, &identity.arch)
    else {
        return Ok(vec![skipped("KFD does not list this GPU, so ROCm cannot use it".into())]);
    };
    if let Some(percent) =
        agent.value("gpu.busy").filter(|&percent| percent >= BUSY_PERCENT && !force)
    {
        let reason = format!("the GPU is {percent:.0}% busy, and that work would be counted too");
        return Ok(vec![skipped(reason).with_fix("wait until it is idle, or use --force")]);
    }
    let target = Target { pci, partition: identity.partition.unwrap_or(0) };
    let mut checks = Vec::new();
    for name in own.map_or(vec![COPY, "arithmetic"], |own| vec![&own.name]) {
        let prepared = kernel(own, name, arch)
            .map_err(|cause| GapKind::Unsupported.because(cause))
            .and_then(|kernel| {
                Ok((
                    Dispatcher::prepare(
                        target,
                        hip_index,
                        arch,
                        own.map(|own| &*own.source),
                        name,
                    )?,
                    kernel,
                ))
            });
        let (dispatcher, kernel) = match prepared {
            Ok(prepared) => prepared,
            Err(gap) => {
                return Ok(checks
                    .into_iter()
                    .chain([Check::skipped_or_failed("counters", &gap)])
                    .collect());
            }
        };
        let is_copy = own.is_none() && name == COPY;
        let metrics: &[_] =
            if is_copy { &["SQ_WAVES", "mem.read", "mem.write"] } else { &["SQ_WAVES"] };
        let mut outcome = Ok(());
        let totals = count(metrics, &mut || {
            outcome = dispatcher.dispatch();
            outcome.is_ok()
        })?;
        if let Err(gap) =
            outcome.and_then(|()| if is_copy { dispatcher.verify_copy() } else { Ok(()) })
        {
            checks.push(Check::of_gap(name, Status::Fail, &gap));
            break;
        }
        let waves = f64::from(WORK_ITEMS / kernel.wave_size);
        checks.push(Check::of_total(&format!("{name} waves"), &totals, "SQ_WAVES", [waves; 2]));
        for (metric, what) in metrics[1..].iter().zip(["read", "written"]) {
            checks.push(Check::of_total(
                &format!("{name} bytes {what}"),
                &totals,
                metric,
                BYTE_BOUNDS,
            ));
        }
    }
    Ok(checks)
}
