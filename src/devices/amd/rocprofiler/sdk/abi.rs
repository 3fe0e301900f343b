//! The C declarations of rocprofiler-sdk 0.6 (ROCm 6.4) and 1.x (ROCm 7), on 64-bit Linux.
//!
//! Every id is a struct of one `u64`, which is passed exactly like a `u64`.

use std::ffi::{c_char, c_void};

pub type Status = u32;
pub type Data = *mut c_void;

pub const SUCCESS: Status = 0;
pub const OUT_OF_RESOURCES: Status = 29;
pub const EXCEEDS_HW_LIMIT: Status = 38;
pub const ARCH_NOT_SUPPORTED: Status = 39;
pub const PERMISSION_DENIED: Status = 40;

/// Selects the structs that AMD calls "v0", the only ones that are the same in every version.
pub const STRUCT_VERSION: u32 = 1;
pub const AGENT_IS_GPU: u32 = 2;
pub const COUNTER_IS_CONSTANT: u8 = 1;

/// The part of the agent that every version has.
#[repr(C)]
pub struct Agent {
    _size: u64,
    pub id: u64,
    pub kind: u32,
    _topology: [u32; 22],
    pub location_id: u32,
    pub domain: u32,
    _rest: [u32; 45],
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Record {
    pub id: u64,
    pub value: f64,
    _dispatch_user_agent: [u64; 3],
}

impl Record {
    /// In some versions a counter's id also encodes its agent, but these 16 bits always match.
    pub fn belongs_to(&self, counter: u64) -> bool {
        self.id >> 48 == counter & 0xffff
    }
}

#[repr(C)]
#[derive(Default)]
pub struct CounterInfo {
    _id: u64,
    pub name: *const c_char,
    pub description: *const c_char,
    pub block: *const c_char,
    pub expression: *const c_char,
    pub flags: u8,
}

#[repr(C)]
pub struct DimensionInfo {
    pub name: *const c_char,
    pub extent: usize,
    pub id: u64,
}

#[repr(C)]
pub struct ConfigureResult {
    pub size: usize,
    pub initialize: extern "C" fn(Data, Data) -> i32,
    pub finalize: extern "C" fn(Data),
    pub tool_data: usize,
}

const _: () = {
    assert!(size_of::<Agent>() == 296 && std::mem::offset_of!(Agent, location_id) == 108);
    assert!(size_of::<Record>() == 40 && size_of::<CounterInfo>() == 48);
    assert!(size_of::<DimensionInfo>() == 24 && size_of::<ConfigureResult>() == 32);
};

pub type Configure = extern "C" fn(u32, *const c_char, u32, Data) -> *const ConfigureResult;
pub type SetConfig = unsafe extern "C" fn(u64, u64) -> Status;
pub type Service = extern "C" fn(u64, u64, SetConfig, Data);
/// The callbacks that hand over an array: after an id or a version come its start and length.
pub type Visitor<Key, Item> = unsafe extern "C" fn(Key, *const Item, usize, Data) -> Status;

pub type GetVersion = unsafe extern "C" fn(*mut u32, *mut u32, *mut u32) -> Status;
pub type HsaInit = unsafe extern "C" fn() -> u32;

#[derive(Clone, Copy)]
pub struct Functions {
    pub status_string: unsafe extern "C" fn(Status) -> *const c_char,
    pub force_configure: unsafe extern "C" fn(Configure) -> Status,
    pub query_agents: unsafe extern "C" fn(u32, Visitor<u32, *const Agent>, usize, Data) -> Status,
    pub create_context: unsafe extern "C" fn(*mut u64) -> Status,
    pub configure_service: unsafe extern "C" fn(u64, u64, u64, Service, Data) -> Status,
    pub iterate_counters: unsafe extern "C" fn(u64, Visitor<u64, u64>, Data) -> Status,
    pub counter_info: unsafe extern "C" fn(u64, u32, *mut CounterInfo) -> Status,
    pub iterate_dimensions:
        Option<unsafe extern "C" fn(u64, Visitor<u64, DimensionInfo>, Data) -> Status>,
    pub instance_count: Option<unsafe extern "C" fn(u64, u64, *mut usize) -> Status>,
    pub create_config: unsafe extern "C" fn(u64, *mut u64, usize, *mut u64) -> Status,
    pub start_context: unsafe extern "C" fn(u64) -> Status,
    pub stop_context: unsafe extern "C" fn(u64) -> Status,
    pub sample: unsafe extern "C" fn(u64, u64, u32, *mut Record, *mut usize) -> Status,
    pub dimension_position: unsafe extern "C" fn(u64, u64, *mut usize) -> Status,
}
