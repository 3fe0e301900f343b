//! amdgpu's ioctl for reading a register.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

const AMDGPU_INFO: u32 = 0x4020_6445;
const READ_REGISTER: u32 = 0x15;
const ANY_INSTANCE: u32 = u32::MAX;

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

/// `register` is an offset in double words.
pub fn read_register(render_node: &File, register: u32) -> io::Result<u32> {
    let mut value = 0_u32;
    let request = Request {
        result: (&raw mut value).expose_provenance() as u64,
        result_bytes: 4,
        query: READ_REGISTER,
        register,
        count: 1,
        instance: ANY_INSTANCE,
        flags: 0,
    };
    // SAFETY: the request has the kernel's layout, and points at four bytes that outlive the call.
    match unsafe { libc::ioctl(render_node.as_raw_fd(), AMDGPU_INFO as _, &raw const request) } {
        0 => Ok(value),
        _ => Err(io::Error::last_os_error()),
    }
}
