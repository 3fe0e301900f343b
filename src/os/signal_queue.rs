//! Takes blocked signals from the kernel's queue, with their senders, and sends them on.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd};
use std::time::Duration;
use std::{mem, ptr};

use libc::{SIG_BLOCK, SIG_SETMASK, SIG_UNBLOCK, sigset_t};
use rustix::process::Pid;

/// The signals that a thread has blocked.
#[derive(Clone, Copy)]
pub struct Mask(sigset_t);

impl Mask {
    /// Returns the mask that the calling thread had.
    pub fn block_all() -> Self {
        change_mask(SIG_BLOCK, &all_signals())
    }

    pub fn restore(&self) {
        change_mask(SIG_SETMASK, &self.0);
    }

    pub fn contains(&self, signal: i32) -> bool {
        // SAFETY: the set is initialised.
        unsafe { libc::sigismember(&self.0, signal) == 1 }
    }
}

/// One signal, as it was received.
#[derive(Debug, Clone, Copy)]
pub struct Delivery {
    pub signal: i32,
    /// 0 for the kernel, and for a process of another namespace.
    pub sender: u32,
    code: i32,
    value: u64,
}

impl Delivery {
    pub fn is_from_kernel(&self) -> bool {
        self.code > 0
    }

    pub fn forward_to_group(&self, leader: Pid) {
        // SAFETY: it takes only numbers.
        unsafe { libc::killpg(leader.as_raw_pid(), self.signal) };
    }

    /// With the value that `sigqueue` gave it, if any. A failure means that `pid` has ended.
    pub fn forward_to(&self, pid: Pid) {
        let value = libc::sigval { sival_ptr: ptr::without_provenance_mut(self.value as usize) };
        // SAFETY: both calls take only numbers; the value is never used as a pointer.
        unsafe {
            match self.code {
                libc::SI_QUEUE => libc::sigqueue(pid.as_raw_pid(), self.signal, value),
                _ => libc::kill(pid.as_raw_pid(), self.signal),
            }
        };
    }
}

/// A descriptor that is readable while any blocked signal is pending.
pub struct SignalQueue(File);

impl SignalQueue {
    pub fn open() -> io::Result<Self> {
        let flags = libc::SFD_CLOEXEC | libc::SFD_NONBLOCK;
        // SAFETY: the set is initialised, and outlives the call.
        match unsafe { libc::signalfd(-1, &all_signals(), flags) } {
            -1 => Err(io::Error::last_os_error()),
            // SAFETY: the descriptor is new, so nothing else owns it.
            descriptor => Ok(Self(unsafe { File::from_raw_fd(descriptor) })),
        }
    }

    pub fn take(&mut self) -> Option<Delivery> {
        let mut bytes = [0; size_of::<libc::signalfd_siginfo>()];
        self.0.read_exact(&mut bytes).ok()?;
        // SAFETY: the structure holds only integers, so any bytes are valid for it.
        let info: libc::signalfd_siginfo = unsafe { mem::transmute(bytes) };
        Some(Delivery {
            signal: info.ssi_signo as i32,
            sender: info.ssi_pid,
            code: info.ssi_code,
            value: info.ssi_ptr,
        })
    }
}

impl AsFd for SignalQueue {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Takes one pending `signal`, which must be blocked, and returns its sender.
pub fn take_sender_of(signal: i32, timeout: Duration) -> Option<u32> {
    let timeout =
        libc::timespec { tv_sec: timeout.as_secs() as _, tv_nsec: timeout.subsec_nanos().into() };
    // SAFETY: all zeros are a valid `siginfo_t`, and every pointer outlives the call.
    unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        let is_taken = libc::sigtimedwait(&only(signal), &mut info, &timeout) == signal;
        is_taken.then(|| info.si_pid() as u32)
    }
}

/// Lets a blocked `signal` have its usual effect on this process, once.
pub fn raise_unblocked(signal: i32) {
    let _ = signal_hook::low_level::raise(signal);
    change_mask(SIG_UNBLOCK, &only(signal)).restore();
}

pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and without a new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

fn change_mask(how: i32, set: &sigset_t) -> Mask {
    let mut before = no_signals();
    // SAFETY: both sets are initialised, and outlive the call.
    unsafe { libc::pthread_sigmask(how, set, &mut before) };
    Mask(before)
}

fn no_signals() -> sigset_t {
    // SAFETY: on Linux, all zeros are the empty set.
    unsafe { mem::zeroed() }
}

fn all_signals() -> sigset_t {
    let mut set = no_signals();
    // SAFETY: the set is initialised.
    unsafe { libc::sigfillset(&mut set) };
    set
}

fn only(signal: i32) -> sigset_t {
    let mut set = no_signals();
    // SAFETY: the set is initialised, and a number that is no signal is refused.
    unsafe { libc::sigaddset(&mut set, signal) };
    set
}
