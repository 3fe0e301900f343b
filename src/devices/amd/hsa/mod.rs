//! Runs a kernel with a known answer, through the HSA runtime in a process of its own.

mod abi;
mod code_object;
mod ffi;
mod job;

use std::path::Path;
use std::time::Duration;

pub use self::code_object::{CodeObject, Kernel};
pub use self::job::{WORK_ITEMS, load};
use crate::model::Gap;
use crate::sampler::worker::{Launch, Target, Worker};

/// The worker's argument for this vendor.
pub const WORKER: &str = "hsa";
const DISPATCH_LIMIT: Duration = Duration::from_secs(5);

/// A kernel that is loaded, with its buffers, and ready to be dispatched.
pub struct Dispatcher {
    worker: Worker,
    target: Target,
}

impl Dispatcher {
    /// `source` is the user's file or directory, if the kernel is not one of ours.
    /// Filling buffers runs kernels too, so this comes before any counting.
    pub fn prepare(
        target: Target,
        hip_index: u32,
        arch: &str,
        source: Option<&Path>,
        kernel: &str,
    ) -> Result<Self, Gap> {
        let arguments = [WORKER, &target.kfd_address().to_string(), arch, kernel].map(String::from);
        let worker = Worker::new(Launch {
            title: "the HSA runtime",
            arguments: arguments
                .into_iter()
                .chain(source.map(|path| path.display().to_string()))
                .collect(),
            environment: vec![
                ("ROCR_VISIBLE_DEVICES", Some(hip_index.to_string().into())),
                ("ROCP_TOOL_LIBRARIES", None),
                ("HSA_TOOLS_LIB", None),
            ],
            start_limit: Duration::from_secs(30),
            call_limit: DISPATCH_LIMIT * 2,
        });
        worker.about(target).map(|_| Self { worker, target })
    }

    /// Returns when the kernel has finished.
    pub fn dispatch(&self) -> Result<(), Gap> {
        self.worker.perform(self.target, job::DISPATCH)
    }

    /// Checks that the copy kernel's second buffer now holds what its first does.
    pub fn verify_copy(&self) -> Result<(), Gap> {
        self.worker.perform(self.target, job::VERIFY)
    }
}
