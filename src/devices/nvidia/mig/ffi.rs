//! The one call about MIG that nvml-wrapper lacks.
#![allow(unsafe_code)]

use nvml_wrapper::Device;
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};

pub fn gpu_instance_id(device: &Device) -> Result<u32, NvmlError> {
    let get_id = nvml_sym(device.nvml().lib().nvmlDeviceGetGpuInstanceId.as_ref())?;
    let mut id = 0;
    // SAFETY: NVML gave out this handle and checks it, and `id` outlives the call.
    nvml_try(unsafe { get_id(device.handle(), &raw mut id) })?;
    Ok(id)
}
