//! What NVML's errors mean for the user.

use nvml_wrapper::error::NvmlError;

use crate::model::{Gap, GapKind};

#[derive(Debug, Clone, PartialEq)]
pub enum Failure {
    /// The whole GPU is gone, whichever call found that out.
    GpuLost,
    DriverNotLoaded,
    Other(Gap),
}

impl From<NvmlError> for Failure {
    fn from(error: NvmlError) -> Self {
        Self::Other(match error {
            NvmlError::GpuLost => return Self::GpuLost,
            NvmlError::NotSupported
            | NvmlError::FailedToLoadSymbol(_)
            | NvmlError::FunctionNotFound => GapKind::Unsupported.into(),
            NvmlError::LibloadingError(_) => GapKind::Unsupported
                .because("libnvidia-ml.so.1 was not found")
                .with_fix("install the driver's utilities, or run the container with `--gpus all`"),
            NvmlError::DriverNotLoaded => return Self::DriverNotLoaded,
            NvmlError::NoPermission => GapKind::Denied
                .because("NVML refuses this user")
                .with_fix("check the permissions of /dev/nvidia*"),
            other => GapKind::Error.because(format!("NVML failed: {other}")),
        })
    }
}

impl From<Gap> for Failure {
    fn from(gap: Gap) -> Self {
        Self::Other(gap)
    }
}

impl From<Failure> for Gap {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::GpuLost => GapKind::Error.because("the GPU has fallen off the bus"),
            Failure::DriverNotLoaded => GapKind::Unsupported
                .because("NVIDIA's driver is not loaded")
                .with_fix("run `sudo modprobe nvidia`"),
            Failure::Other(gap) => gap,
        }
    }
}
