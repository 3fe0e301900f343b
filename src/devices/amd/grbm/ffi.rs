//! amdgpu's ioctl for reading a register.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

const DRM_IOCTL_AMDGPU_INFO: u32 = 0x4020_6445;
const AMDGPU_INFO_READ_MMR_REG: u32 = 0x15;
const ANY_INSTANCE: u32 = u32::MAX;

/// The kernel's `drm_amdgpu_info`, with the `read_mmr_reg` member of its union.
#[repr(C)]
struct Request {
    result: u64,
    result_bytes: u32,
    query: u32,
    register: u32,
    count: u32,
    instance: u32,
    flags: u32,
}

/// `register` is an offset in 32-bit words.
pub fn read_register(render_node: &File, register: u32) -> io::Result<u32> {
    let mut value = 0_u32;
    let request = Request {
        result: (&raw mut value).expose_provenance() as u64,
        result_bytes: 4,
        query: AMDGPU_INFO_READ_MMR_REG,
        register,
        count: 1,
        instance: ANY_INSTANCE,
        flags: 0,
    };
    let fd = render_node.as_raw_fd();
    // SAFETY: the request has the kernel's layout, and points at four bytes that outlive the call.
    let status = unsafe { libc::ioctl(fd, DRM_IOCTL_AMDGPU_INFO as _, &raw const request) };
    if status == 0 { Ok(value) } else { Err(io::Error::last_os_error()) }
}
