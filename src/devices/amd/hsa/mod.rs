//! Runs a kernel with a known answer, through the HSA runtime in a process of its own.

mod abi;
mod code_object;
mod ffi;
mod service;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use self::code_object::CodeObject;
pub use self::service::{COPY_KERNEL, WORK_ITEMS, load};
use self::service::{DISPATCH_TIMEOUT, Request};
use super::rocm::kfd_address;
use crate::model::Gap;
use crate::sampler::worker::{Launch, Target, Worker};

pub const SERVICE: &str = "hsa";

/// A kernel that is loaded, with its buffers, and ready to be dispatched.
pub struct Dispatcher {
    worker: Arc<Worker<Request>>,
    target: Target,
    /// How many waves one dispatch runs.
    pub waves: u32,
}

impl Dispatcher {
    /// `source` is the user's file or directory, if the kernel is not built in.
    /// Filling buffers runs kernels too, so this comes before any counting.
    pub fn prepare(
        target: Target,
        hip_index: u32,
        arch: &str,
        source: Option<&Path>,
        kernel: &str,
    ) -> Result<Self, Gap> {
        let address = kfd_address(target).to_string();
        let mut arguments = vec![SERVICE.into(), address, arch.into(), kernel.into()];
        arguments.extend(source.map(|path| path.display().to_string()));
        let worker = Worker::new(Launch {
            title: "the HSA runtime",
            arguments,
            environment: vec![
                ("ROCR_VISIBLE_DEVICES", Some(hip_index.to_string().into())),
                ("ROCP_TOOL_LIBRARIES", None),
                ("HSA_TOOLS_LIB", None),
            ],
            start_timeout: Duration::from_secs(30),
            call_timeout: DISPATCH_TIMEOUT * 2,
        });
        let waves = worker.call(target, Request::Waves)?;
        Ok(Self { worker, target, waves })
    }

    /// Returns when the kernel has finished.
    pub fn dispatch(&self) -> Result<(), Gap> {
        self.worker.call(self.target, Request::Dispatch)
    }

    /// Checks that the copy kernel's second buffer now holds what its first does.
    pub fn verify_copy(&self) -> Result<(), Gap> {
        self.worker.call(self.target, Request::VerifyCopy)
    }
}
