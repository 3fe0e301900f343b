//! The C declarations of the HSA runtime that running a kernel needs.
//!
//! Agents, pools, signals and the like are structs of one `u64`, passed exactly like a `u64`.

use std::ffi::{c_char, c_void};

use crate::model::Gap;
use crate::os::library::Library;

pub type Status = u32;
pub type Pointer = *mut c_void;
pub type Visitor = unsafe extern "C" fn(u64, Pointer) -> Status;

pub const AGENT_QUEUE_MIN_SIZE: u32 = 13;
pub const AGENT_DEVICE: u32 = 17;
pub const AGENT_LOCATION: u32 = 0xa006;
pub const AGENT_DOMAIN: u32 = 0xa00f;
pub const DEVICE_CPU: u64 = 0;
pub const DEVICE_GPU: u64 = 1;

pub const POOL_SEGMENT: u32 = 0;
pub const POOL_FLAGS: u32 = 1;
pub const POOL_ALLOCATES: u32 = 5;
pub const SEGMENT_GLOBAL: u64 = 0;
pub const POOL_FOR_KERNARGS: u64 = 1;
pub const POOL_COARSE_GRAINED: u64 = 4;

pub const SYMBOL_KERNARG_SIZE: u32 = 11;
pub const SYMBOL_KERNARG_ALIGNMENT: u32 = 12;
pub const SYMBOL_GROUP_SIZE: u32 = 13;
pub const SYMBOL_PRIVATE_SIZE: u32 = 14;
pub const SYMBOL_KERNEL_OBJECT: u32 = 22;

pub const PROFILE_FULL: u32 = 1;
pub const ROUNDING_DEFAULT: u32 = 0;
pub const QUEUE_SINGLE_PRODUCER: u32 = 1;
pub const CONDITION_LESS: u32 = 2;
pub const WAIT_BLOCKED: u32 = 0;

/// The header of a kernel dispatch with a barrier and system-wide fences, and a grid of one dimension.
pub const HEADER_AND_SETUP: u32 = 2 | 1 << 8 | 2 << 9 | 2 << 11 | 1 << 16;

#[repr(C)]
pub struct Queue {
    _type_and_features: [u32; 2],
    pub packets: *mut Packet,
    pub doorbell: u64,
    pub size: u32,
}

#[repr(C)]
pub struct Packet {
    /// Written last and atomically, since it hands the packet to the GPU.
    pub header_and_setup: u32,
    pub body: PacketBody,
}

#[repr(C, packed(4))]
#[derive(Clone, Copy, Default)]
pub struct PacketBody {
    pub workgroup: [u16; 3],
    pub reserved: u16,
    pub grid: [u32; 3],
    pub private_segment_size: u32,
    pub group_segment_size: u32,
    pub kernel_object: u64,
    pub kernarg_address: u64,
    pub also_reserved: u64,
    pub completion_signal: u64,
}

const _: () = assert!(size_of::<Packet>() == 64);

/// Declares `Functions`, with a field for each symbol less its `hsa_`, and its `resolve`.
macro_rules! functions {
    ($($name:ident($($parameter:ty),*) -> $result:ty;)*) => {
        pub struct Functions {
            $(pub $name: unsafe extern "C" fn($($parameter),*) -> $result,)*
        }

        impl Functions {
            #[allow(unsafe_code)]
            pub fn resolve(library: &Library) -> Result<Self, Gap> {
                // SAFETY: each type follows `hsa.h` or `hsa_ext_amd.h`.
                unsafe { Ok(Self { $($name: library.function(concat!("hsa_", stringify!($name)))?,)* }) }
            }
        }
    };
}

functions! {
    init() -> Status;
    shut_down() -> Status;
    status_string(Status, *mut *const c_char) -> Status;
    iterate_agents(Visitor, Pointer) -> Status;
    agent_get_info(u64, u32, Pointer) -> Status;
    amd_agent_iterate_memory_pools(u64, Visitor, Pointer) -> Status;
    amd_memory_pool_get_info(u64, u32, Pointer) -> Status;
    amd_memory_pool_allocate(u64, usize, u32, *mut Pointer) -> Status;
    amd_memory_pool_free(Pointer) -> Status;
    amd_agents_allow_access(u32, *const u64, *const u32, Pointer) -> Status;
    amd_memory_fill(Pointer, u32, usize) -> Status;
    memory_copy(Pointer, Pointer, usize) -> Status;
    code_object_reader_create_from_memory(*const u8, usize, *mut u64) -> Status;
    code_object_reader_destroy(u64) -> Status;
    executable_create_alt(u32, u32, *const c_char, *mut u64) -> Status;
    executable_load_agent_code_object(u64, u64, u64, *const c_char, *mut u64) -> Status;
    executable_freeze(u64, *const c_char) -> Status;
    executable_get_symbol_by_name(u64, *const c_char, *const u64, *mut u64) -> Status;
    executable_symbol_get_info(u64, u32, Pointer) -> Status;
    executable_destroy(u64) -> Status;
    queue_create(u64, u32, u32, Pointer, Pointer, u32, u32, *mut *mut Queue) -> Status;
    queue_destroy(*mut Queue) -> Status;
    queue_add_write_index_relaxed(*const Queue, u64) -> u64;
    signal_create(i64, u32, *const u64, *mut u64) -> Status;
    signal_destroy(u64) -> Status;
    signal_store_screlease(u64, i64) -> ();
    signal_wait_scacquire(u64, u32, i64, u64, u32) -> i64;
}
