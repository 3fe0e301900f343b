//! Lends the terminal to a command that has made a process group of its own, as `timeout` does.
//!
//! Alone, that command would have led its group already, and so have stayed in the foreground.

use std::io::{self, IsTerminal};
use std::time::Duration;

use rustix::fs::{FileType, fstat};
use rustix::process::{Pid, Signal, getpgid, getpgrp, getpid, kill_process_group};
use rustix::termios::{tcgetpgrp, tcsetpgrp};

/// Nothing tells a parent of a change of group, so it is looked for, ever less often.
pub const FIRST_LOOK: Duration = Duration::from_millis(2);
pub const MAX_TIME_BETWEEN_LOOKS: Duration = Duration::from_secs(1);

/// The rest of a pipeline is in our group, and may need the terminal itself.
pub fn may_lend() -> bool {
    let is_piped =
        fstat(io::stdout()).is_ok_and(|it| FileType::from_raw_mode(it.st_mode).is_fifo());
    getpgrp() == getpid() && io::stdin().is_terminal() && !is_piped
}

pub fn leads_a_group(command: Pid) -> bool {
    getpgid(Some(command)) == Ok(command)
}

pub fn lend_to(command: Pid) {
    let is_ours = tcgetpgrp(io::stdin()) == Ok(getpgrp());
    if is_ours && leads_a_group(command) && tcsetpgrp(io::stdin(), command).is_ok() {
        // Whatever has touched the terminal meanwhile was stopped for it.
        let _ = kill_process_group(command, Signal::CONT);
    }
}

/// Returns whether `command` had it.
pub fn take_back_from(command: Pid) -> bool {
    tcgetpgrp(io::stdin()) == Ok(command) && tcsetpgrp(io::stdin(), getpgrp()).is_ok()
}
