//! A command cannot tell that it is wrapped: one probe runs bare and wrapped, and must fare alike.

use std::fs;
use std::io::Read;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use libc::{SIGCHLD, SIGCONT, SIGKILL, SIGSTOP, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU};

use crate::support::{
    BINARY, Machine, NOBODY, Pty, Run, children_of, installed, is_running, is_stopped, need_root,
    repository, wait_until,
};

const BARE: &str = "";
const WRAPPERS: [&str; 3] =
    ["stat --agent cpu --", "why --agent cpu --", "record /dev/null --agent cpu --"];

struct Probe {
    scratch: Machine,
    binary: PathBuf,
}

/// The probe, in a process group of its own, and ready for signals.
struct Running {
    child: Child,
    log: PathBuf,
}

impl Probe {
    fn new() -> Self {
        let (scratch, binary) = installed();
        let source = repository().join("tests/stand_ins/job_probe.c");
        let mut compiler = Command::new("cc");
        compiler.arg("-o").arg(scratch.path().join("probe")).arg(source);
        assert!(compiler.status().unwrap().success());
        Self { scratch, binary }
    }

    /// `setup` is the start of a line for bash, which the command completes.
    fn command(&self, setup: &str, wrapper: &str, action: &str) -> Command {
        let program = if wrapper == BARE { "".into() } else { self.binary.display().to_string() };
        let mut bash = Command::new("env");
        // A shell ignores SIGINT for the tests if it runs them in the background.
        bash.args(["--default-signal", "bash", "-c"])
            .arg(format!("{setup} {program} {wrapper} ./probe {action}"));
        bash.current_dir(self.scratch.path()).env("XDG_CONFIG_HOME", "/nonexistent");
        bash.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0);
        bash
    }

    /// What it reports, and its status.
    fn outcome(&self, setup: &str, wrapper: &str, action: &str) -> (Vec<String>, i32) {
        let output = self.command(setup, wrapper, action).output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        let report = text.lines().filter(|line| line.starts_with("job:")).map(String::from);
        (report.collect(), shell_status(output.status))
    }

    #[track_caller]
    fn assert_alike(&self, setup: &str, action: &str) {
        let bare = self.outcome(setup, BARE, action);
        assert!(!bare.0.is_empty(), "the probe did not run under {setup}");
        for wrapper in WRAPPERS {
            assert_eq!(self.outcome(setup, wrapper, action), bare, "{setup} {wrapper} {action}");
        }
    }

    fn start(&self, setup: &str, wrapper: &str, action: &str) -> Running {
        let log = self.scratch.path().join("signals");
        let _ = fs::remove_file(&log);
        let child = self.command(setup, wrapper, &format!("{action} signals")).spawn().unwrap();
        wait_until("the probe is ready", || log.exists());
        Running { child, log }
    }
}

impl Running {
    fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    fn child_named(&self, name: &str) -> u32 {
        let has_name = |pid: &u32| {
            fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|it| it.trim() == name)
        };
        let find = || children_of(self.child.id()).into_iter().find(has_name);
        wait_until(name, || find().is_some());
        find().unwrap()
    }

    fn logged(&self) -> Vec<String> {
        fs::read_to_string(&self.log).unwrap().lines().map(String::from).collect()
    }

    /// The signals that it got. The one that is sent last is forwarded after any others.
    fn all_signals(&self) -> Vec<String> {
        let last = format!("signal {} 0", libc::SIGRTMAX());
        let count = || self.logged().iter().filter(|line| **line == last).count();
        let before = count();
        kill(libc::SIGRTMAX(), self.pid());
        wait_until("the last signal has come", || count() > before);
        self.logged()
    }

    fn finish(mut self) -> i32 {
        fs::remove_file(&self.log).unwrap();
        self.wait()
    }

    fn wait(&mut self) -> i32 {
        self.child.stdout.take().unwrap().read_to_end(&mut Vec::new()).unwrap();
        shell_status(self.child.wait().unwrap())
    }
}

fn shell_status(status: ExitStatus) -> i32 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap()
}

/// A negative `target` is a process group.
fn kill(signal: i32, target: i32) {
    let line = format!("kill -{signal} -- {target}");
    assert!(Command::new("bash").args(["-c", &line]).status().unwrap().success());
}

/// All but the last, the two that cannot be caught, and the two that the C library keeps.
fn catchable_signals() -> impl Iterator<Item = i32> {
    (1..32).chain(libc::SIGRTMIN()..libc::SIGRTMAX()).filter(|it| ![SIGKILL, SIGSTOP].contains(it))
}

#[test]
fn it_inherits_the_same_dispositions_mask_and_descriptors() {
    let probe = Probe::new();
    for setup in [
        "exec",
        "exec nohup",
        "exec env --ignore-signal=PIPE,CHLD,INT,XFSZ,TSTP,RTMIN",
        "exec env --ignore-signal",
        "exec env --block-signal=TERM,USR1,CHLD",
        "exec 7</dev/zero 9>/dev/null; exec",
        "exec <&- 2>&-; exec",
        "umask 077; exec nice -n 7",
    ] {
        probe.assert_alike(setup, "exit 7");
    }
}

#[test]
fn it_starts_under_every_limit_that_it_could_start_under() {
    let probe = Probe::new();
    let descriptors = (4..20).map(|count| format!("-n {count}"));
    let others = ["-Sn 100", "-f 0", "-v 60000", "-d 4000", "-s 2048", "-t 100", "-i 0", "-c 0"];
    for limit in descriptors.chain(others.map(String::from)) {
        for action in ["exit 0", "exit 7"] {
            probe.assert_alike(&format!("ulimit {limit}; exec"), action);
        }
    }
}

#[test]
fn it_starts_when_no_process_or_thread_is_left_for_us() {
    let Some(()) = need_root() else { return };
    let probe = Probe::new();
    // A user that no other test has, since the limit counts all of a user's threads.
    let user = NOBODY - 1;
    for count in 1..10 {
        let setup = format!("exec prlimit --nproc={count} setpriv --reuid {user}");
        probe.assert_alike(&setup, "exit 7");
    }
}

#[test]
fn each_signal_reaches_it_once_whether_sent_to_us_or_to_the_group() {
    let probe = Probe::new();
    let signals_seen = |wrapper, sign: i32| {
        let running = probe.start("exec", wrapper, "handle");
        for signal in catchable_signals() {
            kill(signal, sign * running.pid());
            // A stop signal and SIGCONT discard each other while they are pending.
            running.all_signals();
        }
        let signals = running.logged();
        assert_eq!(running.finish(), 0);
        signals
    };
    let bare = signals_seen(BARE, 1);
    for wrapper in WRAPPERS {
        assert_eq!(signals_seen(wrapper, 1), bare);
        assert_eq!(signals_seen(wrapper, -1), bare);
    }
}

#[test]
fn a_signal_to_each_process_in_turn_reaches_it_once() {
    let probe = Probe::new();
    let running = probe.start("exec", WRAPPERS[0], "handle");
    let others = children_of(running.child.id()).into_iter().map(|pid| pid as i32);
    for pid in others.chain([running.pid()]) {
        let pid = rustix::process::Pid::from_raw(pid).unwrap();
        rustix::process::kill_process(pid, rustix::process::Signal::TERM).unwrap();
    }
    assert_eq!(running.all_signals().len(), 2);
    assert_eq!(running.finish(), 0);
}

#[test]
fn a_signal_that_it_does_not_handle_has_the_same_effect() {
    let probe = Probe::new();
    let harmless = [SIGCHLD, SIGCONT, libc::SIGURG, libc::SIGWINCH, SIGTSTP, SIGTTIN, SIGTTOU];
    for signal in catchable_signals().filter(|it| !harmless.contains(it) && *it < 36) {
        for wrapper in [BARE, WRAPPERS[0]] {
            let mut running = probe.start("ulimit -c 0; exec", wrapper, "wait");
            kill(signal, running.pid());
            assert_eq!(running.wait(), 128 + signal, "{wrapper}");
        }
    }
    probe.assert_alike("exec", "raise 9");
}

#[test]
fn under_nohup_it_survives_the_logout() {
    let probe = Probe::new();
    for wrapper in WRAPPERS {
        let running = probe.start("exec nohup", wrapper, "wait");
        kill(libc::SIGHUP, -running.pid());
        kill(libc::SIGHUP, running.pid());
        assert_eq!(running.finish(), 0);
    }
}

#[test]
fn we_stop_and_go_on_when_it_does() {
    let probe = Probe::new();
    let running = probe.start("exec", WRAPPERS[0], "wait");
    let job = running.child_named("probe");
    let [us, group] = [running.pid(), -running.pid()];
    for (signal, target) in
        [(SIGTSTP, us), (SIGTSTP, group), (SIGTTIN, group), (SIGSTOP, job as i32)]
    {
        kill(signal, target);
        wait_until("both are stopped", || is_stopped(job) && is_stopped(us as u32));
        kill(SIGCONT, target);
        wait_until("both go on", || !is_stopped(job) && !is_stopped(us as u32));
        // A stop that comes while we still pass on SIGCONT is undone by it: see measuring.md.
        std::thread::sleep(std::time::Duration::from_millis(500));
    }
    assert_eq!(running.finish(), 0);
}

#[test]
fn it_has_the_terminal_and_gets_its_keys_once() {
    let probe = Probe::new();
    let [program, log] = ["probe", "signals"].map(|name| probe.scratch.path().join(name));
    let arguments = format!("{} {} handle {}", WRAPPERS[0], program.display(), log.display());
    let mut pty = Pty::open(&arguments, |_, _| ());
    pty.see(&["job: in the foreground"]);
    wait_until("the probe is ready", || log.exists());
    let logged = || fs::read_to_string(&log).unwrap();
    for (key, line) in [("\x03", "signal 2 0"), ("\x1c", "signal 3 0"), ("\x1a", "signal 20 0")] {
        pty.type_unseen(key);
        wait_until(line, || logged().contains(line));
    }
    kill(libc::SIGRTMAX(), pty.pid() as i32);
    wait_until("the last signal has come", || logged().contains("signal 64"));
    assert_eq!(logged().lines().count(), 4, "{}", logged());
    fs::remove_file(log).unwrap();
    pty.finish();
}

#[test]
fn it_outlives_a_crash_of_the_monitor_and_its_status_is_still_ours() {
    let probe = Probe::new();
    let with_expectation = "stat --agent cpu --expect 'cpu.page_faults>0' --";
    for (wrapper, status) in [(WRAPPERS[0], 0), (with_expectation, 3)] {
        let running = probe.start("exec", wrapper, "handle");
        for name in ["rocount-monitor", "signal-witness"] {
            let pid = running.child_named(name);
            kill(SIGKILL, pid as i32);
            wait_until("it is dead", || !is_running(pid));
        }
        kill(SIGTERM, running.pid());
        assert_eq!(running.all_signals().len(), 2);
        assert_eq!(running.finish(), status);
    }
}

#[test]
fn nothing_survives_a_sigkill_of_the_runner() {
    let probe = Probe::new();
    let running = probe.start("exec", WRAPPERS[0], "wait");
    let children = children_of(running.child.id());
    assert_eq!(children.len(), 3);
    kill(SIGKILL, running.pid());
    wait_until("they have ended", || !children.iter().copied().any(is_running));
    assert_eq!(running.finish(), 128 + SIGKILL);
}

#[test]
fn a_full_disk_loses_neither_the_totals_nor_the_status() {
    for (script, status) in [("exit 7", 7), ("exit 0", 3)] {
        let said = Run::new("--demo stat --output /dev/full -- sh -c").arg(script).error(status);
        assert!(said.contains("No space left") && said.contains("power.draw"), "{said}");
    }
}

#[test]
fn it_starts_on_a_node_with_more_gpu_processes_than_descriptors() {
    let machine = Machine::empty();
    machine.add_gpu(5, 0x74a1);
    machine.add_kfd_node(5, 0, 90402, 8);
    (1000..1100).for_each(|pid| machine.add_kfd_process(pid, 1280, 4096));
    let mut launcher = Command::new("prlimit");
    launcher.args(["--nofile=64", BINARY, "--root"]).arg(machine.path());
    let frame = Run::through(launcher, "stat --format json -- sleep 0.2").json();
    let processes = frame["agents"][0]["processes"].as_array().unwrap();
    assert_eq!(processes.len(), 100);
    assert!(processes.iter().all(|process| process["metrics"]["vram.used"]["value"] == 4096));
}

#[test]
fn it_keeps_the_terminal_if_it_makes_a_group_of_its_own() {
    let mut pty = Pty::open("stat --agent cpu -- timeout 100 sh -c", |_, command| {
        command.arg("echo ready; read word; echo got $word");
    });
    pty.see(&["ready"]);
    pty.type_unseen("hello\n");
    pty.see(&["got hello"]);
    pty.finish();
}

#[test]
fn a_signal_to_its_parent_goes_to_ours_and_its_crash_is_named() {
    let job = "kill -USR1 $PPID; until [ -e told ]; do sleep 0.01; done; kill -SEGV $$";
    let line =
        format!("trap 'touch told' USR1; {BINARY} {} sh -c '{job}' & wait; wait $!", WRAPPERS[0]);
    let scratch = Machine::empty();
    let output =
        Command::new("bash").args(["-c", &line]).current_dir(scratch.path()).output().unwrap();
    assert_eq!(output.status.code(), Some(128 + libc::SIGSEGV));
    assert!(String::from_utf8_lossy(&output.stderr).contains("the command died of SIGSEGV"));
}
