//! KFD's ioctls for its stream of events.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};

use rustix::io::{FdFlags, fcntl_setfd};

const GET_VERSION: u32 = 0x8008_4b01;
const SMI_EVENTS: u32 = 0xc008_4b1f;

/// Both requests take two 32-bit words.
fn ioctl(kfd: &File, request: u32, mut words: [u32; 2]) -> io::Result<[u32; 2]> {
    // SAFETY: the kernel reads and writes eight bytes, which `words` has and which outlive the call.
    match unsafe { libc::ioctl(kfd.as_raw_fd(), request as _, &raw mut words) } {
        0 => Ok(words),
        _ => Err(io::Error::last_os_error()),
    }
}

/// The major and minor version of KFD's interface.
pub fn version(kfd: &File) -> io::Result<[u32; 2]> {
    ioctl(kfd, GET_VERSION, [0; 2])
}

pub fn open_queue(kfd: &File, gpu_id: u32) -> io::Result<File> {
    let [_, descriptor] = ioctl(kfd, SMI_EVENTS, [gpu_id, u32::MAX])?;
    let descriptor =
        i32::try_from(descriptor).map_err(|_| io::Error::other("it returned no descriptor"))?;
    // SAFETY: the kernel has just made this descriptor for us, and nothing else owns it.
    let queue = unsafe { File::from_raw_fd(descriptor) };
    fcntl_setfd(&queue, FdFlags::CLOEXEC)?;
    Ok(queue)
}
