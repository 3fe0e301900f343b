//! Asks KFD for the profiler ioctl, without which counters miss other processes' waves.
//!
//! The SDK asks too, but goes on in silence if there is none.
#![allow(unsafe_code)]

use std::fs::File;
use std::os::fd::AsRawFd;

use crate::devices::amd::kfd::DEVICE_FILE;
use crate::model::{Gap, GapKind};

const GET_VERSION: u32 = 0x8008_4b01;
/// As numbered in AMD's own driver.
const PROFILER: u32 = 0xc028_4b86;
/// Needs no capability, and locks nothing.
const PROFILER_GET_VERSION: u32 = 2;
/// From this version of KFD on, the kernel's own driver has the ioctl, under another number.
const FIRST_MAINLINE_KFD: (u32, u32) = (1, 23);
/// Earlier versions do not know that number.
const FIRST_MAINLINE_SDK: (u32, u32) = (1, 2);

/// `None` if it cannot be told.
pub fn profiler_support(sdk_version: (u32, u32)) -> Option<Result<(), Gap>> {
    let kfd = File::options().read(true).write(true).open(DEVICE_FILE).ok()?;
    if ioctl(&kfd, PROFILER, PROFILER_GET_VERSION).is_some() {
        return Some(Ok(()));
    }
    let [major, minor, ..] = ioctl(&kfd, GET_VERSION, 0)?;
    let (cause, fix) = if (major, minor) < FIRST_MAINLINE_KFD {
        ("the driver has no profiler ioctl", "install AMD's own driver, amdgpu-dkms")
    } else if sdk_version < FIRST_MAINLINE_SDK {
        ("this ROCm does not know the driver's profiler ioctl", "install a newer ROCm")
    } else {
        return None;
    };
    let cause = format!("{cause}, so counters cannot see the waves of other processes");
    Some(Err(GapKind::NotVisible.because(cause).with_fix(fix)))
}

fn ioctl(kfd: &File, request: u32, first_word: u32) -> Option<[u32; 10]> {
    let mut words = [0; 10];
    words[0] = first_word;
    // SAFETY: neither request reads or writes more than these 40 bytes, which outlive the call.
    let status = unsafe { libc::ioctl(kfd.as_raw_fd(), request as _, &raw mut words) };
    (status == 0).then_some(words)
}
