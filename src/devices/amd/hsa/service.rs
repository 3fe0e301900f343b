//! One kernel with its buffers. This runs in the worker.

use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::code_object::{CodeObject, Kernel};
use super::ffi::{Buffer, Gpu, LoadedKernel};
use crate::model::{Gap, GapKind, InputError};
use crate::sampler::worker::{Protocol, Reply, ReplyTo, Service, Target};

pub const DISPATCH_TIMEOUT: Duration = Duration::from_secs(5);
/// Its buffers of 64 MiB are far larger than any L2, so nearly all of them must pass through it.
pub const WORK_ITEMS: u32 = 8 << 20;
const BYTES_PER_ITEM: usize = 8;
pub const COPY_KERNEL: &str = "copy";
/// Fills the first buffer of any other kernel.
const PATTERN: u32 = 0x0123_4567;
/// The value of each plain number among the arguments. The built-in kernel loops this often.
const SCALAR: u64 = 64;

#[derive(Serialize, Deserialize)]
pub enum Request {
    Waves(ReplyTo<u32>),
    Dispatch(ReplyTo<()>),
    VerifyCopy(ReplyTo<()>),
}

impl Protocol for Request {}

struct KernelRunner {
    buffers: Vec<Buffer>,
    kernel: LoadedKernel,
    waves: u32,
    gpu: Gpu,
}

/// The arguments are the GPU's address and architecture, the kernel, and perhaps its file.
pub fn load(arguments: &[String]) -> Result<impl Service + use<>, Gap> {
    let unusable = |error: InputError| GapKind::Unsupported.because(error.to_string());
    let (address, object, name) = match arguments {
        [address, arch, name] => (address, CodeObject::built_in(arch)?, name),
        [address, arch, name, source] => {
            (address, CodeObject::find(Path::new(source), arch).map_err(unusable)?, name)
        }
        _ => return Err(GapKind::Error.into()),
    };
    let metadata = object.kernel(name).map_err(unusable)?;
    let workgroup_size = metadata.workgroup_size().map_err(unusable)?;

    let gpu = Gpu::open(address.parse().map_err(|_| GapKind::Error)?)?;
    let mut kernel = gpu.load(&object.bytes, &metadata.symbol)?;
    let mut buffers = Vec::new();
    let kernarg = pack_arguments(metadata, kernel.kernarg_size, workgroup_size, || {
        let fill = if buffers.is_empty() { PATTERN } else { 0 };
        let buffer = gpu.buffer(WORK_ITEMS as usize * BYTES_PER_ITEM, fill)?;
        Ok(buffers.push_mut(buffer).address())
    })?;
    if let ([_, _, _], COPY_KERNEL, [source, ..]) = (arguments, name.as_str(), &buffers[..]) {
        source.write(&items_to_copy())?;
    }
    kernel.bind(&gpu, &kernarg, WORK_ITEMS, workgroup_size as u16)?;
    Ok(KernelRunner { buffers, kernel, waves: WORK_ITEMS / metadata.wave_size, gpu })
}

/// All differ, and none is the 0 that the destination starts with, so no misplaced item passes.
fn items_to_copy() -> Vec<u64> {
    const ODD_FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;
    (1..=u64::from(WORK_ITEMS)).map(|item| item.wrapping_mul(ODD_FACTOR)).collect()
}

/// Gives each pointer a new buffer, and the compiler's hidden arguments the shape of the launch.
fn pack_arguments(
    kernel: &Kernel,
    size: usize,
    workgroup_size: u32,
    mut new_buffer: impl FnMut() -> Result<u64, Gap>,
) -> Result<Vec<u8>, Gap> {
    let mut bytes = vec![0; size];
    for argument in &kernel.arguments {
        let value: u64 = match argument.kind.as_str() {
            "global_buffer" => new_buffer()?,
            "by_value" if argument.size <= 8 => SCALAR,
            "hidden_block_count_x" => (WORK_ITEMS / workgroup_size).into(),
            "hidden_group_size_x" => workgroup_size.into(),
            "hidden_block_count_y" | "hidden_block_count_z" | "hidden_grid_dims" => 1,
            "hidden_group_size_y" | "hidden_group_size_z" => 1,
            hidden if hidden.starts_with("hidden_") => continue,
            _ => {
                let cause = "the kernel takes more than pointers and numbers";
                return Err(GapKind::Unsupported.because(cause));
            }
        };
        let length = argument.size.min(8);
        let Some(field) = bytes.get_mut(argument.offset..argument.offset.saturating_add(length))
        else {
            return Err(GapKind::Error.because("the kernel's metadata contradicts its descriptor"));
        };
        field.copy_from_slice(&value.to_le_bytes()[..length]);
    }
    Ok(bytes)
}

impl KernelRunner {
    fn verify_copy(&self) -> Result<(), Gap> {
        let destination = self.buffers.last().ok_or(GapKind::Unsupported)?;
        let copied = destination.read()?;
        match items_to_copy().iter().zip(&copied).position(|(source, copy)| source != copy) {
            Some(item) => Err(GapKind::Error.because(format!(
                "the kernel did not copy its buffer: the first wrong item is at byte {}",
                item * BYTES_PER_ITEM
            ))),
            None => Ok(()),
        }
    }
}

impl Service for KernelRunner {
    type Request = Request;

    fn library(&self) -> String {
        self.gpu.library.display().to_string()
    }

    fn handle(&mut self, _: Target, request: Request) -> Reply {
        match request {
            Request::Waves(reply) => reply.with(Ok(self.waves)),
            Request::Dispatch(reply) => reply.with(self.kernel.dispatch(DISPATCH_TIMEOUT)),
            Request::VerifyCopy(reply) => reply.with(self.verify_copy()),
        }
    }
}
