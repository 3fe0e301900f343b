//! `--host`, through the real ssh and sshd.

use std::path::PathBuf;

use rustix::process::Signal;
use tempfile::TempDir;

use crate::support::{
    BINARY, Machine, Pty, Run, Server, agent, children_of, gap, is_running, need_program, value,
    wait_until,
};

/// `node1` and `node2`, whose GPUs are 41% and 73% busy.
struct Cluster {
    machines: [Machine; 2],
    servers: [Server; 2],
    config: PathBuf,
    _scratch: TempDir,
}

impl Cluster {
    fn start() -> Option<Self> {
        let (sshd, scratch) =
            (need_program("ssh").and(need_program("sshd"))?, TempDir::new().unwrap());
        let machines = ["41", "73"].map(|busy| {
            let machine = Machine::empty();
            machine.add_gpu(5, 0x74a1);
            machine.set(5, "gpu_busy_percent", busy);
            machine.set(5, "mem_info_vis_vram_used", "3145728");
            machine
        });
        let [(first, config), (second, _)] = [0, 1].map(|n| {
            Server::sshd(&sshd, scratch.path(), &format!("node{}", n + 1), machines[n].path())
        });
        // As for users who have their logins start tmux.
        let entries = std::fs::read_to_string(&config).unwrap();
        std::fs::write(&config, entries + "Host *\nRemoteCommand false\n").unwrap();
        Some(Self { machines, servers: [first, second], config, _scratch: scratch })
    }

    /// The far shell prints a line first, as many start-up files do.
    fn flags(&self) -> [String; 3] {
        [
            format!("--ssh=ssh -F {}", self.config.display()),
            format!("--remote-command=echo Welcome; cd $MACHINE; exec {BINARY}"),
            "--root=.".into(),
        ]
    }

    fn run(&self, arguments: &str) -> Run {
        self.flags().into_iter().fold(Run::new(arguments), Run::arg)
    }
}

#[test]
fn each_host_gives_its_own_values_and_a_failure_names_its_cause() {
    let Some(mut cluster) = Cluster::start() else { return };
    let frames = cluster.run("snapshot --host node[1-2] --define double=2*gpu.busy").json_lines();
    let found = frames
        .iter()
        .map(|frame| (frame["host"].as_str().unwrap(), value(frame, "gpu0", "double")));
    assert_eq!(Vec::from_iter(found), [("node1", 82.0), ("node2", 146.0)]);
    assert_eq!(
        cluster.run("stream --host node1,node2 --interval 20ms --count 3").json_lines().len(),
        6
    );

    let complaint = |run: Run| {
        let output = run.output();
        assert_eq!(output.status.code(), Some(3));
        String::from_utf8(output.stderr).unwrap()
    };
    assert!(
        complaint(cluster.run("snapshot --host node1 --pmc gpu.bsy"))
            .contains("node1: unknown metric 'gpu.bsy'")
    );
    let missing =
        Run::new("snapshot --host node1 --remote-command no-such-program").arg(&cluster.flags()[0]);
    assert!(complaint(missing).contains("not found"));
    cluster.servers[1].kill();
    assert!(
        complaint(cluster.run("snapshot --host node1,node2"))
            .contains("node2: ssh: connect to host 127.0.0.1")
    );
    assert!(cluster.run("list --host node1").error(2).contains("only for the live view"));
}

#[test]
fn the_picker_works_remotely_and_a_lost_host_comes_back_with_its_choice() {
    let Some(mut cluster) = Cluster::start() else { return };
    let mut pty =
        Pty::open("--host node[1-2] --interval 100ms", |_, command| command.args(cluster.flags()));
    pty.see(&["node1", "41%"]);
    pty.see(&["node2", "73%"]);
    pty.press("j\r/vram.visible_used ");
    pty.see(&["[x] vram.visible_used", "3.00 MiB"]);
    pty.press("c2");

    cluster.servers[1].kill();
    pty.see(&["node2 is lost"]);
    pty.see(&["vram.visible_used", "stale"]);
    cluster.machines[1].set(5, "mem_info_vis_vram_used", "5242880");
    cluster.servers[1].restart();
    pty.see(&["vram.visible_used", "5.00 MiB"]);
    pty.press("5");
    pty.see(&["the host is back"]);
    pty.press("q");
    pty.finish();
    wait_until("nothing is left on the hosts", || {
        cluster.servers.iter().all(|server| server.processes().len() == 1)
    });
}

#[test]
fn a_host_that_falls_silent_shows_no_old_value_and_nothing_outlives_a_killed_client() {
    let Some(cluster) = Cluster::start() else { return };
    let mut stream = cluster.run("stream --host node1 --interval 50ms").stream();
    assert_eq!(value(&stream.frame(), "gpu0", "gpu.busy"), 41.0);
    cluster.servers[0].signal(Signal::STOP);
    let silent = stream.until(|frame| agent(frame, "gpu0")["state"] == "unresponsive");
    assert_eq!(
        (gap(&silent, "gpu0", "gpu.busy"), silent["events"][0]["kind"].as_str()),
        (Some("stale"), Some("host_lost"))
    );
    cluster.servers[0].signal(Signal::CONT);
    stream.event("host_back");

    let started =
        [children_of(stream.child.id()), cluster.servers[0].processes().split_off(1)].concat();
    drop(stream);
    wait_until("ssh and the far end have gone", || {
        started.len() >= 3 && !started.iter().any(|&pid| is_running(pid))
    });
}

#[test]
fn frames_that_a_host_drops_get_a_warning() {
    let scratch = Machine::empty();
    let ssh = crate::support::repository().join("tests/stand_ins/ssh");
    let said = std::fs::File::create(scratch.path().join("said")).unwrap();
    let mut run = Run::new("--demo stream --host far --interval 10ms --remote-command").arg(BINARY);
    run.0.arg("--ssh").arg(ssh).stderr(said);
    let mut stream = run.stream();
    stream.frame();
    // Long enough to fill every queue and pipe on the way.
    std::thread::sleep(std::time::Duration::from_secs(6));
    let said = || std::fs::read_to_string(scratch.path().join("said")).unwrap();
    stream.until(|_| said().contains("the output of far is not being read fast enough; dropped"));
}

#[test]
fn ssh_has_no_terminal_takes_shell_words_and_logs_in_to_few_hosts_at_a_time() {
    let scratch = TempDir::new().unwrap();
    let ssh = scratch.path().join("my ssh");
    let script = r#"cd "$(dirname "$0")"; touch "login.$$"; sleep 0.3
        echo "$(ls login.* | wc -l) $(($(cut -d ' ' -f 6 /proc/$$/stat) == $$)) $1" >>log; rm "login.$$"
        while [ "$1" != -- ]; do shift; done; shift 2; exec "$@""#;
    std::fs::write(&ssh, script).unwrap();
    let run = Run::new("snapshot --demo --host n[1-20] --remote-command").arg(BINARY);
    let frames = run.arg(format!("--ssh=sh '{}' \"a b\"", ssh.display())).json_lines();
    let log = std::fs::read_to_string(scratch.path().join("log")).unwrap();
    assert_eq!((frames.len(), log.lines().count()), (20, 20));
    for line in log.lines() {
        let (logins, rest) = line.split_once(' ').unwrap();
        assert!(logins.parse::<u32>().unwrap() < 10 && rest == "1 a b", "{line}");
    }
}
