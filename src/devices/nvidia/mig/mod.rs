//! Multi-Instance GPU (MIG). Each GPU instance is a partition, numbered as the driver numbers it.
//!
//! NVML has a handle, a "MIG device", for each compute instance. There is usually one in each GPU
//! instance. Where there are more, they share its memory and its counters.

mod ffi;
mod sensors;

use std::collections::BTreeMap;
use std::sync::Arc;

use nvml_wrapper::Device;
use nvml_wrapper::error::NvmlError;

pub use self::sensors::InstanceSensors;
use crate::model::display::printable;
use crate::model::{Gap, GapKind, Identity};

#[derive(Clone)]
pub struct Instance {
    pub id: u8,
    pub identity: Identity,
    /// Never empty. The first has the instance's UUID.
    pub devices: Vec<Arc<Device<'static>>>,
}

/// The gap of what only a GPU that is not split has.
pub fn split_gap() -> Gap {
    GapKind::Unsupported.because("the GPU is split by MIG")
}

/// The instances that this user may see, or `None` unless MIG is on. `whole` describes the GPU.
pub fn instances(
    gpu: &Device<'static>,
    whole: &Identity,
) -> Result<Option<Vec<Instance>>, NvmlError> {
    match gpu.mig_mode() {
        Ok(mode) if mode.current != 0 => {}
        Ok(_) | Err(NvmlError::NotSupported | NvmlError::FailedToLoadSymbol(_)) => return Ok(None),
        Err(error) => return Err(error),
    }
    // A GPU has as many slices as it can have instances.
    let slices = gpu.mig_device_count()?.min(u8::MAX.into());
    let mut by_id = BTreeMap::<u8, Instance>::new();
    for index in 0..slices {
        let device = match gpu.mig_device_by_index(index) {
            Err(NvmlError::NotFound | NvmlError::NoPermission) => continue,
            device => Arc::new(device?),
        };
        let Ok(id) = ffi::gpu_instance_id(&device)?.try_into() else { continue };
        let attributes = device.attributes()?;
        let identity = Identity {
            name: printable(&device.name()?).into(),
            uuid: Some(printable(&device.uuid()?).into()),
            partition: Some(id),
            gpu_share: Some(f64::from(attributes.gpu_instance_slice_count) / f64::from(slices)),
            ..whole.clone()
        };
        by_id
            .entry(id)
            .or_insert(Instance { id, identity, devices: Vec::new() })
            .devices
            .push(device);
    }
    Ok(Some(by_id.into_values().collect()))
}
