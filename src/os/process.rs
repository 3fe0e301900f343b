//! Signals a process, and never another that has its pid.

use std::path::Path;

use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use super::sysfs::text;
use crate::model::ProcessInfo;

/// The field of `stat`, counted from the one after the command's name.
const START_TIME: usize = 19;

/// Those on offer, with their names and what they usually do.
pub const SIGNALS: [(Signal, &str, &str); 6] = [
    (Signal::TERM, "SIGTERM", "ask it to end"),
    (Signal::INT, "SIGINT", "as Ctrl-C does"),
    (Signal::USR1, "SIGUSR1", "whatever it makes of it; often a checkpoint"),
    (Signal::STOP, "SIGSTOP", "pause it"),
    (Signal::CONT, "SIGCONT", "let it go on"),
    (Signal::KILL, "SIGKILL", "end it at once"),
];

pub fn start_time(process: &Path) -> Option<u64> {
    stat_field(process, START_TIME)
}

pub fn stat_field(process: &Path, nth: usize) -> Option<u64> {
    text(process.join("stat"))?.rsplit_once(") ")?.1.split(' ').nth(nth)?.parse().ok()
}

pub fn send_signal(task: &ProcessInfo, signal: Signal) -> Result<(), String> {
    let refusal = |cause: &str| format!("No signal was sent to {}: {cause}", task.title());
    let failure = |errno| match errno {
        Errno::SRCH => refusal("it has ended"),
        Errno::PERM => refusal("it is another user's"),
        Errno::NOSYS => refusal("doing that safely needs Linux 5.3"),
        other => refusal(&other.to_string()),
    };
    let pid = task.started.and(task.pid.try_into().ok()).and_then(Pid::from_raw);
    let pid = pid.ok_or_else(|| refusal("its pid is not of this namespace"))?;
    // The handle stays with one process, so a check made after opening it cannot go out of date.
    let handle = pidfd_open(pid, PidfdFlags::empty()).map_err(failure)?;
    if start_time(&Path::new("/proc").join(task.pid.to_string())) != task.started {
        return Err(failure(Errno::SRCH));
    }
    pidfd_send_signal(handle, signal).map_err(failure)
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::Command;

    use super::*;

    #[test]
    fn only_the_very_process_is_signalled() {
        let mut child = Command::new("sleep").arg("60").spawn().unwrap();
        let task = ProcessInfo {
            started: start_time(Path::new(&format!("/proc/{}", child.id()))),
            ..ProcessInfo::unknown(child.id())
        };
        let earlier = ProcessInfo { started: task.started.map(|ticks| ticks - 1), ..task.clone() };
        assert!(send_signal(&earlier, Signal::KILL).unwrap_err().ends_with("it has ended"));
        let foreign = ProcessInfo { started: None, ..task.clone() };
        assert!(send_signal(&foreign, Signal::KILL).unwrap_err().contains("namespace"));

        assert_eq!(send_signal(&task, Signal::TERM), Ok(()));
        assert_eq!(child.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
    }
}
