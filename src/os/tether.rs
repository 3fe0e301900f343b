//! What happens to a child process when we die or are stopped.
#![allow(unsafe_code)]

use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::io::Errno;
use rustix::process::{Signal, getpid, getppid, set_parent_process_death_signal};

/// The kernel kills the child once the thread that spawns it has ended, however that ends.
pub fn tether(command: &mut Command) -> &mut Command {
    let parent = getpid();
    let before_exec = move || {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        // The parent may have died before that took effect.
        if getppid() == Some(parent) { Ok(()) } else { Err(Errno::SRCH.into()) }
    };
    // SAFETY: between fork and exec it makes only system calls, and allocates nothing.
    unsafe { command.pre_exec(before_exec) }
}

/// The child runs on when Ctrl-Z stops us, so that it can still pass on our last message.
pub fn ignore_suspend(command: &mut Command) -> &mut Command {
    let before_exec = || {
        // SAFETY: it installs no handler, and `signal` may be called between fork and exec.
        unsafe { libc::signal(libc::SIGTSTP, libc::SIG_IGN) };
        Ok(())
    };
    // SAFETY: between fork and exec it makes one system call, and allocates nothing.
    unsafe { command.pre_exec(before_exec) }
}
