//! CUPTI's parameter structs, from the headers of CUDA 13.0.

use std::ffi::{c_char, c_void};

pub type Object = *mut c_void;
pub type Text = *const c_char;

pub const PM_SAMPLING: u32 = 1;
pub const TRIGGER_BY_TIME: u32 = 1;
pub const DECODED_UNTIL_FULL: u32 = 1;

/// The struct of one call.
pub trait Parameters: Default {
    const FUNCTION: &str;

    /// Fills in the size, which CUPTI wants up to the end of the last field, without padding.
    fn sized(self) -> Self;
}

macro_rules! parameters {
    ($($name:ident = $function:literal { $($field:ident: $kind:ty),* })*) => {$(
        #[repr(C)]
        #[derive(Default)]
        pub struct $name {
            pub size: usize,
            pub private: usize,
            $(pub $field: $kind,)*
        }

        impl Parameters for $name {
            const FUNCTION: &str = $function;

            fn sized(self) -> Self {
                let ends = [16 $(, std::mem::offset_of!(Self, $field) + size_of::<$kind>())*];
                Self { size: ends[ends.len() - 1], ..self }
            }
        }
    )*};
}

parameters! {
    Initialize = "cuptiProfilerInitialize" {}
    ChipName = "cuptiDeviceGetChipName" { device: usize, name: Text }
    Availability = "cuptiPmSamplingGetCounterAvailability" { device: usize, bytes: usize, image: *mut u8 }
    HostInitialize = "cuptiProfilerHostInitialize" { kind: u32, chip: Text, availability: *const u8, host: Object }
    HostDeinitialize = "cuptiProfilerHostDeinitialize" { host: Object }
    BaseMetrics = "cuptiProfilerHostGetBaseMetrics" { host: Object, kind: u32, names: *const Text, count: usize }
    Properties = "cuptiProfilerHostGetMetricProperties" {
        host: Object, name: Text, description: Text, hardware_unit: Text, unit: Text, kind: u32
    }
    AddMetrics = "cuptiProfilerHostConfigAddMetrics" { host: Object, names: *const Text, count: usize }
    ConfigSize = "cuptiProfilerHostGetConfigImageSize" { host: Object, bytes: usize }
    ConfigImage = "cuptiProfilerHostGetConfigImage" { host: Object, bytes: usize, image: *mut u8 }
    PassCount = "cuptiProfilerHostGetNumOfPasses" { bytes: usize, image: *const u8, passes: usize }
    Evaluate = "cuptiProfilerHostEvaluateToGpuValues" {
        host: Object, data: *const u8, bytes: usize, sample: usize, names: *const Text, count: usize, values: *mut f64
    }
    Enable = "cuptiPmSamplingEnable" { device: usize, sampler: Object }
    Disable = "cuptiPmSamplingDisable" { sampler: Object }
    SetConfig = "cuptiPmSamplingSetConfig" {
        sampler: Object, bytes: usize, image: *const u8, buffer_bytes: usize, interval: u64, trigger: u32, append_mode: u32
    }
    DataSize = "cuptiPmSamplingGetCounterDataSize" { sampler: Object, names: *const Text, count: usize, samples: u32, bytes: usize }
    DataInitialize = "cuptiPmSamplingCounterDataImageInitialize" { sampler: Object, bytes: usize, data: *mut u8 }
    Start = "cuptiPmSamplingStart" { sampler: Object }
    Stop = "cuptiPmSamplingStop" { sampler: Object }
    Decode = "cuptiPmSamplingDecodeData" { sampler: Object, data: *mut u8, bytes: usize, stop_reason: u32, overflow: u8 }
    DataInfo = "cuptiPmSamplingGetCounterDataInfo" { data: *const u8, bytes: usize, total: usize, populated: usize, completed: usize }
    SampleInfo = "cuptiPmSamplingCounterDataGetSampleInfo" {
        sampler: Object, data: *const u8, bytes: usize, sample: usize, start: u64, end: u64
    }
}
