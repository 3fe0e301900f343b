//! One kernel with its buffers. This runs in the worker.

use std::path::Path;

use super::DISPATCH_LIMIT;
use super::code_object::{CodeObject, Kernel};
use super::ffi::{Buffer, Gpu, Launchable};
use crate::model::{Gap, GapKind};
use crate::sampler::worker::{About, Target, Vendor};

pub const DISPATCH: &str = "dispatch";
pub const VERIFY: &str = "verify";

/// Its buffers of 64 MiB are far larger than any L2, so nearly all of them must pass through it.
pub const WORK_ITEMS: u32 = 8 << 20;
const BYTES_PER_ITEM: usize = 8;
const PATTERN: u32 = 0x0123_4567;
/// What each plain number among the arguments is given: for ours, the rounds of its loop.
const SCALAR: u64 = 64;

struct Job {
    buffers: Vec<Buffer>,
    kernel: Launchable,
    gpu: Gpu,
}

/// The arguments are the GPU's address and architecture, the kernel, and perhaps its file.
pub fn load(arguments: &[String]) -> Result<Box<dyn Vendor>, Gap> {
    let refused = |cause| GapKind::Unsupported.because(cause);
    let [address, arch, name, source @ ..] = arguments else { return Err(GapKind::Error.into()) };
    let object = CodeObject::find(source.first().map(Path::new), arch).map_err(refused)?;
    let description = object.kernel(name).map_err(refused)?;
    let workgroup = description.workgroup().map_err(refused)?;

    let gpu = Gpu::open(address.parse().map_err(|()| GapKind::Error)?)?;
    let mut kernel = gpu.load(&object.bytes, &description.symbol)?;
    let mut buffers = Vec::new();
    let kernarg = kernarg(description, kernel.kernarg_size(), workgroup, || {
        let fill = if buffers.is_empty() { PATTERN } else { 0 };
        buffers.push(gpu.buffer(WORK_ITEMS as usize * BYTES_PER_ITEM, fill)?);
        Ok(buffers[buffers.len() - 1].address())
    })?;
    kernel.bind(&gpu, &kernarg, WORK_ITEMS, workgroup as u16)?;
    Ok(Box::new(Job { buffers, kernel, gpu }))
}

/// Gives each pointer a buffer, and the compiler's hidden arguments the shape of the launch.
fn kernarg(
    kernel: &Kernel,
    size: usize,
    workgroup: u32,
    mut buffer: impl FnMut() -> Result<u64, Gap>,
) -> Result<Vec<u8>, Gap> {
    let mut bytes = vec![0; size];
    for argument in &kernel.arguments {
        let value: u64 = match argument.kind.as_str() {
            "global_buffer" => buffer()?,
            "by_value" if argument.size <= 8 => SCALAR,
            "hidden_block_count_x" => (WORK_ITEMS / workgroup).into(),
            "hidden_group_size_x" => workgroup.into(),
            "hidden_block_count_y" | "hidden_block_count_z" | "hidden_grid_dims" => 1,
            "hidden_group_size_y" | "hidden_group_size_z" => 1,
            hidden if hidden.starts_with("hidden_") => continue,
            _ => {
                return Err(
                    GapKind::Unsupported.because("the kernel takes more than pointers and numbers")
                );
            }
        };
        let place =
            bytes.get_mut(argument.offset..).and_then(|rest| rest.get_mut(..argument.size.min(8)));
        let place = place.ok_or_else(|| {
            GapKind::Error.because("the kernel's metadata contradicts its descriptor")
        })?;
        place.copy_from_slice(&value.to_le_bytes()[..place.len()]);
    }
    Ok(bytes)
}

impl Vendor for Job {
    fn about(&mut self, _: Target) -> About {
        About { library: self.gpu.library.display().to_string(), log_id: None }
    }

    fn perform(&mut self, task: &str) -> Result<(), Gap> {
        if task == DISPATCH {
            return self.kernel.dispatch(DISPATCH_LIMIT);
        }
        let ends = self.buffers.last().ok_or(GapKind::Unsupported)?.first_and_last_word()?;
        (ends == [PATTERN; 2])
            .then_some(())
            .ok_or_else(|| GapKind::Error.because("the kernel did not copy its buffer"))
    }
}
