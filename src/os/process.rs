//! Signals a process, without the risk of hitting another that has reused its pid.

use std::path::Path;
use std::str::FromStr;

use rustix::io::Errno;
use rustix::process::{
    Pid, PidfdFlags, Resource, Rlimit, Signal, getrlimit, pidfd_open, pidfd_send_signal, setrlimit,
};

use super::sysfs::text;
use crate::model::{Error, ProcessInfo};

const STATE_FIELD: usize = 0;
const PARENT_FIELD: usize = 1;
const MAX_ANCESTORS: usize = 64;
const START_TIME_FIELD: usize = 19;

/// The signals that the user can send, with their names and what they usually do.
pub const SIGNALS: [(Signal, &str, &str); 6] = [
    (Signal::TERM, "SIGTERM", "ask it to end"),
    (Signal::INT, "SIGINT", "as Ctrl-C does"),
    (Signal::USR1, "SIGUSR1", "defined by the program; often a checkpoint"),
    (Signal::STOP, "SIGSTOP", "pause it"),
    (Signal::CONT, "SIGCONT", "let it go on"),
    (Signal::KILL, "SIGKILL", "end it at once"),
];

/// In clock ticks since boot. `directory` is that of the process in `/proc`.
pub fn start_time(directory: &Path) -> Option<u64> {
    stat_field(directory, START_TIME_FIELD)
}

/// A field of `stat`, counted from the one after the command's name, which may hold any character.
pub fn stat_field<T: FromStr>(directory: &Path, index: usize) -> Option<T> {
    let stat = text(directory.join("stat"))?;
    let (_, fields) = stat.rsplit_once(") ")?;
    fields.split(' ').nth(index)?.parse().ok()
}

/// Its parent, that one's parent, and so on.
pub fn ancestors(proc: &Path, pid: u32) -> impl Iterator<Item = u32> {
    let parent = |pid: &u32| stat_field(&proc.join(pid.to_string()), PARENT_FIELD);
    std::iter::successors(Some(pid), parent).skip(1).take(MAX_ANCESTORS)
}

/// The letter for its main thread, as `ps` shows it.
pub fn state(pid: u32) -> Option<char> {
    stat_field(&Path::new("/proc").join(pid.to_string()), STATE_FIELD)
}

pub fn is_stopped(pid: u32) -> bool {
    state(pid) == Some('T')
}

/// A machine-wide perf event takes a descriptor on every core, which passes 1024 on a big node.
pub fn raise_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

pub fn send_signal(process: &ProcessInfo, signal: Signal) -> Result<(), Error> {
    let not_sent =
        |cause: &str| Error::Other(format!("No signal was sent to {}: {cause}", process.title()));
    let from_errno = |errno| match errno {
        Errno::SRCH => not_sent("it has ended"),
        Errno::PERM => not_sent("it is another user's"),
        Errno::NOSYS => not_sent("doing that safely needs Linux 5.3"),
        other => not_sent(&other.to_string()),
    };
    let pid = process.pid.try_into().ok().and_then(Pid::from_raw);
    let (Some(pid), Some(started)) = (pid, process.started) else {
        return Err(not_sent("its pid is of another namespace"));
    };
    // A pidfd always refers to the same process, so this check cannot go out of date.
    let pidfd = pidfd_open(pid, PidfdFlags::empty()).map_err(from_errno)?;
    if start_time(&Path::new("/proc").join(process.pid.to_string())) != Some(started) {
        return Err(from_errno(Errno::SRCH));
    }
    pidfd_send_signal(pidfd, signal).map_err(from_errno)
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::Command;

    use super::*;

    #[test]
    fn a_process_that_only_shares_the_pid_is_not_signalled() {
        let mut child = Command::new("sleep").arg("60").spawn().unwrap();
        let started = start_time(Path::new(&format!("/proc/{}", child.id())));
        let with_start = |started| ProcessInfo { started, ..ProcessInfo::unknown(child.id()) };
        let error =
            |started| send_signal(&with_start(started), Signal::KILL).unwrap_err().to_string();
        assert!(error(started.map(|ticks| ticks - 1)).ends_with("it has ended"));
        assert!(error(None).contains("namespace"));

        send_signal(&with_start(started), Signal::TERM).unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
    }
}
