//! Runs known kernels in another process, which also proves that the counters see other processes.

use std::path::PathBuf;

use super::hsa::{COPY_KERNEL, CodeObject, Dispatcher, WORK_ITEMS};
use crate::model::portable::{GPU_BUSY, MEM_READ, MEM_WRITE};
use crate::model::{AgentFrame, Check, Error, Frame, InputError, Status};
use crate::sampler::worker::Target;

const MIN_BUSY_PERCENT: f64 = 5.0;
const WAVES: &str = "SQ_WAVES";
const COPIED_BYTES: f64 = 8.0 * WORK_ITEMS as f64;
/// Some of what was written may still be in L2, and code and arguments are read too.
const BYTE_BOUNDS: [f64; 2] = [0.85 * COPIED_BYTES, 1.05 * COPIED_BYTES];

/// A kernel of the user's. Only its waves are known beforehand.
pub struct UserKernel {
    pub source: PathBuf,
    pub name: String,
}

impl UserKernel {
    /// Refuses, before anything reaches a GPU, a file or kernel that would not run on one of them.
    pub fn check(&self, survey: &Frame) -> Result<(), InputError> {
        if !self.source.is_dir() {
            CodeObject::read(&self.source)?.kernel(&self.name)?;
        }
        for arch in survey.gpus().filter_map(|gpu| gpu.agent.identity.arch.as_deref()) {
            CodeObject::find(&self.source, arch)?.kernel(&self.name)?.workgroup_size()?;
        }
        Ok(())
    }
}

/// `count` gives the totals of some metrics over some work, which says whether it succeeded.
pub fn examine(
    agent: &AgentFrame,
    user_kernel: Option<&UserKernel>,
    force: bool,
    count: impl Fn(&[&str], &mut dyn FnMut() -> bool) -> Result<AgentFrame, Error>,
) -> Result<Vec<Check>, Error> {
    let skipped = |reason: &str| Check::new("counters", Status::Skipped, reason);
    let identity = &agent.agent.identity;
    let (Some(pci), Some(hip_index), Some(arch)) =
        (identity.pci, identity.hip_index, &identity.arch)
    else {
        return Ok(vec![skipped(
            "ROCm cannot use this GPU: KFD does not list it, or it has no render node",
        )]);
    };
    if !force && let Some(percent @ MIN_BUSY_PERCENT..) = agent.value(GPU_BUSY) {
        let reason = format!("the GPU is {percent:.0}% busy, and that work would be counted too");
        return Ok(vec![skipped(&reason).with_fix("wait until it is idle, or use --force")]);
    }
    let target = Target { pci, partition: identity.partition.unwrap_or(0) };
    let source = user_kernel.map(|kernel| kernel.source.as_path());
    let mut checks = Vec::new();
    for name in user_kernel.map_or(vec![COPY_KERNEL, "arithmetic"], |kernel| vec![&kernel.name]) {
        let dispatcher = match Dispatcher::prepare(target, hip_index, arch, source, name) {
            Ok(dispatcher) => dispatcher,
            Err(gap) => {
                checks.push(Check::skipped_or_failed("counters", &gap));
                break;
            }
        };
        let is_copy = user_kernel.is_none() && name == COPY_KERNEL;
        let metrics: &[_] = if is_copy { &[WAVES, MEM_READ, MEM_WRITE] } else { &[WAVES] };
        let mut outcome = Ok(());
        let totals = count(metrics, &mut || {
            outcome = dispatcher.dispatch();
            outcome.is_ok()
        })?;
        if is_copy && outcome.is_ok() {
            outcome = dispatcher.verify_copy();
        }
        if let Err(gap) = outcome {
            checks.push(Check::of_gap(name, Status::Fail, &gap));
            break;
        }
        let detail =
            if is_copy { "the kernel ran, and its copy is right" } else { "the kernel ran" };
        checks.push(Check::new(name, Status::Pass, detail));
        let check = |what, metric, bounds| {
            Check::of_total(&format!("{name} {what}"), &totals, metric, bounds)
        };
        checks.push(check("waves", WAVES, [f64::from(dispatcher.waves); 2]));
        if is_copy {
            checks.push(check("bytes read", MEM_READ, BYTE_BOUNDS));
            checks.push(check("bytes written", MEM_WRITE, BYTE_BOUNDS));
        }
    }
    Ok(checks)
}
