//! What happens to a child process when we die or are stopped.
#![allow(unsafe_code)]

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::io::Errno;
use rustix::process::{
    PTracer, Pid, Signal, getpid, getppid, set_parent_process_death_signal, set_ptracer,
};

use crate::model::FAILURE_STATUS;

/// The kernel kills the child once the thread that spawns it has ended, however that ends.
pub fn tether(command: &mut Command) -> &mut Command {
    let parent = getpid();
    // SAFETY: between fork and exec it makes only system calls, and allocates nothing.
    unsafe { command.pre_exec(move || die_with(parent)) }
}

/// Where Yama lets only its ancestors read a process, this lets `reader` and its children read the
/// child too. The child's own children do not inherit that.
pub fn allow_reader(command: &mut Command, reader: Pid) {
    let before_exec = move || {
        // Without Yama it fails, and is not needed.
        let _ = set_ptracer(PTracer::ProcessID(reader));
        Ok(())
    };
    // SAFETY: between fork and exec it makes one system call, and allocates nothing.
    unsafe { command.pre_exec(before_exec) };
}

pub enum Fork {
    Parent(Pid),
    Child,
}

/// Forks a child that is killed when we end. This must be the only thread of the process.
pub fn fork_tethered() -> io::Result<Fork> {
    let parent = getpid();
    // SAFETY: there is no other thread that could hold a lock which the child would then need.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 if die_with(parent).is_err() => std::process::exit(FAILURE_STATUS.into()),
        pid => Ok(Pid::from_raw(pid).map_or(Fork::Child, Fork::Parent)),
    }
}

fn die_with(parent: Pid) -> io::Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    // The parent may have died before that took effect.
    if getppid() == Some(parent) { Ok(()) } else { Err(Errno::SRCH.into()) }
}

/// The child cannot open our terminal, and its keys send the child no signal. So it runs on when
/// Ctrl-Z stops us, and can still pass on our last message.
pub fn without_terminal(command: &mut Command) -> &mut Command {
    let before_exec = || Ok(rustix::process::setsid().map(drop)?);
    // SAFETY: between fork and exec it makes one system call, and allocates nothing.
    unsafe { command.pre_exec(before_exec) }
}
