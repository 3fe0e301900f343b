//! What this process was started with and has changed since, so that a command can have it back.
#![allow(unsafe_code)]

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;

use libc::{SIG_DFL, SIG_IGN, SIGCHLD, SIGPIPE};

use crate::os::signal_queue::{Mask, is_ignored};

/// Before `main`, Rust's runtime ignores SIGPIPE and opens /dev/null for a closed standard stream.
#[derive(Clone, Copy, Default)]
struct BeforeRuntime {
    ignores_sigpipe: bool,
    is_closed: [bool; 3],
}

static BEFORE_RUNTIME: OnceLock<BeforeRuntime> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static RUN_BEFORE_RUNTIME: extern "C" fn() = look_before_runtime;

extern "C" fn look_before_runtime() {
    // SAFETY: F_GETFD only reads a flag, and fails for a descriptor that is not open.
    let is_closed = [0, 1, 2].map(|number| unsafe { libc::fcntl(number, libc::F_GETFD) } < 0);
    let _ = BEFORE_RUNTIME.set(BeforeRuntime { ignores_sigpipe: is_ignored(SIGPIPE), is_closed });
}

#[derive(Clone, Copy)]
pub struct Inherited {
    before_runtime: BeforeRuntime,
    mask: Mask,
    ignores_sigchld: bool,
}

impl Inherited {
    /// Blocks every signal, which leaves their dispositions as they are.
    pub fn take_over() -> Self {
        let inherited = Self {
            before_runtime: BEFORE_RUNTIME.get().copied().unwrap_or_default(),
            mask: Mask::block_all(),
            ignores_sigchld: is_ignored(SIGCHLD),
        };
        // While it is ignored, the kernel discards the status of every child.
        set_ignored(SIGCHLD, false);
        inherited
    }

    /// Whether `signal` would have no effect on a program that has just started.
    pub fn is_immune_to(&self, signal: i32) -> bool {
        is_ignored(signal) || self.mask.contains(signal)
    }

    pub fn pass_on_to(self, command: &mut Command) {
        let before_exec = move || {
            set_ignored(SIGPIPE, self.before_runtime.ignores_sigpipe);
            set_ignored(SIGCHLD, self.ignores_sigchld);
            for (number, is_closed) in (0..).zip(self.before_runtime.is_closed) {
                if is_closed {
                    // SAFETY: it is the runtime's /dev/null, which nothing uses before the exec.
                    unsafe { libc::close(number) };
                }
            }
            self.mask.restore();
            Ok(())
        };
        // SAFETY: between fork and exec it makes only system calls, and allocates nothing.
        unsafe { command.pre_exec(before_exec) };
    }
}

fn set_ignored(signal: i32, is_ignored: bool) {
    // SAFETY: it installs no handler.
    unsafe { libc::signal(signal, if is_ignored { SIG_IGN } else { SIG_DFL }) };
}
