//! Python stacks, of real interpreters beside an AMD tree.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::privileges::grant;
use crate::support::{
    Node, Run, Stream, agent, as_nobody, children_of, free_port, installed, need_program,
    need_python, need_root, skip, wait_until,
};

fn line_of(code: &str) -> usize {
    let source = include_str!("../stand_ins/python_job.py");
    1 + source.lines().position(|line| line.contains(code)).unwrap()
}

/// Beside other tests a job may be found short of CPU, which blames the same lines, or too late.
fn first_finding(run: impl Fn() -> Run) -> Value {
    let mut seen = Vec::new();
    for _ in 0..5 {
        let frame = run().json();
        let gpu = agent(&frame, "gpu0");
        if gpu["findings"][0]["where"][0].is_object() {
            return gpu["findings"][0].clone();
        }
        seen.push(json!([gpu["findings"], gpu["unsure"], gpu["stacks_gap"]]));
    }
    panic!("no finding has a line: {}", json!(seen));
}

fn why(node: &Node) -> Value {
    first_finding(|| node.machine.run("why --stacks --duration 4s --format json"))
}

/// The first entry of a stream's `stacks` that has samples, or a gap that will last.
fn first_stacks(run: Run) -> Value {
    let is_settled = |frame: &Value| {
        let stacks = &frame["stacks"][0];
        stacks["samples"][0].is_object()
            || stacks["gap"].as_str().is_some_and(|it| it != "not_scheduled")
    };
    run.stream().until(is_settled)["stacks"][0].take()
}

const STREAM: &str = "stream --stacks --interval 200ms";

#[test]
fn on_every_python_the_computing_line_is_blamed_and_the_waiting_one_is_not() {
    for version in ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15"] {
        let Some(python) = need_python(version) else { return };
        let node = Node::new(40);
        let mut job = node.start_python(&python, "computes");
        let places = why(&node)["where"].take();
        let first = json!([places[0]["function"], places[0]["file"], places[0]["line"]]);
        assert_eq!(first, json!(["tokenise", "job.py", line_of("sum(range(2000))")]), "{version}");
        assert!(places[0]["share"].as_f64() > Some(0.6), "{version}: {places}");
        assert!(!places.to_string().contains("train_step"), "{version}: {places}");
        assert!(job.child.try_wait().unwrap().is_none(), "{version}: it was paused");
    }
}

#[test]
fn a_starved_job_gets_the_line_of_its_forked_worker_and_a_recording_keeps_it() {
    let Some(python) = need_program("python3") else { return };
    let node = Node::new(40);
    let _job = node.start_python(&python, "loads");
    assert_eq!(why(&node)["where"][0]["function"], "load_batch");

    let file = node.machine.path().join("run.rec");
    let record = "record --stacks --interval 200ms --duration 5s --format json";
    let live = node.machine.run(record).arg(&file).json_lines();
    assert_eq!(Run::new("export").arg(&file).json_lines(), live);
    let folded = Run::new("export --format folded").arg(&file).text();
    let of_worker = Vec::from_iter(folded.lines().filter(|line| line.contains(";worker;")));
    assert!(of_worker.iter().any(|line| line.contains(";load_batch (job.py:")), "{folded}");
    assert!(of_worker.iter().all(|line| !line.contains(";loads (")), "{folded}");
    assert!(folded.lines().all(|line| line.rsplit(' ').next().unwrap().parse::<u64>().is_ok()));
    assert!(!folded.contains(node.machine.path().to_str().unwrap()));
}

#[test]
fn a_hang_names_the_rank_that_has_not_joined() {
    let Some(python) = need_program("python3") else { return };
    let node = Node::new(100);
    let machine = &node.machine;
    let script = node.install_python_job();
    let start = |rank: u8| {
        let bus = 5 + rank;
        if rank > 0 {
            machine.add_gpu(bus, 0x74a1);
            machine.add_kfd_node(bus, 0, 90402, 8);
            machine.set(bus, "gpu_busy_percent", "100");
        }
        let mut command = Command::new(&python);
        command.arg(&script).arg(machine.path().join("dev/kfd")).env("RANK", rank.to_string());
        command.env("JOB_KIND", if rank == 0 { "save_checkpoint" } else { "reduces" });
        let mut job = Run::through(command, "").stream();
        job.line();
        machine.add_kfd_process(job.child.id(), u32::from(bus) << 8, 8 << 30);
        job
    };
    let _ranks: Vec<Stream> = (0..3).map(start).collect();
    machine.write("config.toml", "[finding]\nhung_seconds = 4\n");
    let run = machine.run(STREAM).arg("--config").arg(machine.path().join("config.toml"));
    let mut stream = run.stream();
    (0..12).for_each(|_| drop(stream.frame()));
    machine.set(5, "gpu_busy_percent", "0");
    let finding = |frame: &Value| agent(frame, "gpu0")["findings"][0].clone();
    let hang = finding(&stream.until(|frame| finding(frame)["kind"] == "hung"));
    let evidence = hang["evidence"].as_str().unwrap();
    assert!(
        evidence.ends_with("2 ranks are in all_reduce; rank 0 is in save_checkpoint"),
        "{hang}"
    );
    assert_eq!(hang["where"][0]["line"], line_of("time.sleep(600)"));
}

#[test]
fn without_python_or_with_one_that_cannot_be_read_the_findings_still_come() {
    let Some(free_threaded) = need_python("3.14t") else { return };
    for (python, words) in [(None, "does not run Python"), (Some(free_threaded), "free-threaded")] {
        let node = Node::new(0);
        let _job = match python {
            Some(python) => node.start_python(&python, "save_checkpoint"),
            None => node.start("sleeps"),
        };
        node.machine.write("config.toml", "[finding]\nidle_seconds = 3\n");
        let run = node.machine.run("why --stacks --duration 4s --format json --config");
        let gpu = agent(&run.arg(node.machine.path().join("config.toml")).json(), "gpu0").clone();
        assert_eq!(gpu["findings"][0]["kind"], "idle_holding");
        assert!(gpu["stacks_gap"]["detail"].as_str().unwrap().contains(words), "{gpu}");
    }
}

#[test]
fn a_process_that_ends_and_a_pid_of_another_namespace_are_gaps() {
    let Some(python) = need_program("python3") else { return };
    let node = Node::new(40);
    let mut job = node.start_python(&python, "computes");
    let mut stream = node.machine.run(STREAM).stream();
    let frame = stream.until(|frame| frame["stacks"][0]["samples"][0].is_object());
    assert!(!frame.to_string().contains("a local variable"));
    job.child.kill().unwrap();
    stream
        .until(|frame| ["stale", "not_visible"].iter().any(|it| frame["stacks"][0]["gap"] == *it));

    let node = Node::new(40);
    node.machine.add_kfd_process(999_999, Node::GPU_ID, 8 << 30);
    let stacks = first_stacks(node.machine.run(STREAM));
    assert!(stacks["detail"].as_str().unwrap().contains("--pid=host"), "{stacks}");
}

#[test]
fn a_job_in_a_container_is_read_from_the_host() {
    let Some(python) = need_root().and(need_program("python3")) else { return };
    let node = Node::new(40);
    let mut container = Command::new("unshare");
    container.args(["--pid", "--kill-child", "--mount-proc"]).arg(python);
    container.arg(node.install_python_job()).arg(node.machine.path().join("dev/kfd"));
    let mut job = Run::through(container, "computes").stream();
    job.line();
    let pid = children_of(job.child.id())[0];
    node.machine.add_kfd_process(pid, Node::GPU_ID, 8 << 30);
    assert_eq!(why(&node)["where"][0]["function"], "tokenise");
}

/// A node, the binary and a Python that any user can use.
fn for_any_user() -> Option<(Node, PathBuf, &'static Path)> {
    need_root()?;
    let python = Path::new("/usr/bin/python3");
    python.exists().then_some(()).or_else(|| skip("/usr/bin/python3 is not installed"))?;
    let (machine, binary) = installed();
    Some((Node::in_tree(machine, 40), binary, python))
}

#[test]
fn a_privileged_binary_shows_no_stack_that_its_caller_could_not_read() {
    for privilege in [None, Some(false), Some(true)] {
        let Some((node, binary, python)) = for_any_user() else { return };
        privilege.into_iter().for_each(|is_setuid| grant(&binary, is_setuid));
        let _of_root = node.start_python(python, "computes");
        let run = Run::through(as_nobody(&binary), STREAM).arg("--root").arg(node.machine.path());
        let stacks = first_stacks(run);
        assert_eq!(stacks["samples"], json!([]));
        // Where pids are not known to be the host's, the process cannot even be identified.
        assert!(stacks["gap"] == "denied" || stacks["gap"] == "not_visible", "{stacks}");
    }
}

#[test]
fn an_ordinary_user_gets_the_lines_of_a_command() {
    let Some((node, binary, python)) = for_any_user() else { return };
    let root = node.machine.path();
    node.machine.write("pid", "");
    let everyone = std::os::unix::fs::PermissionsExt::from_mode(0o666);
    fs::set_permissions(root.join("pid"), everyone).unwrap();
    let script = "import os, runpy, sys, threading; open('pid', 'w').write(str(os.getpid())); \
                  threading.Timer(8, os._exit, [0]).start(); sys.argv = ['', 'dev/kfd', 'computes']; \
                  runpy.run_path('job.py', run_name='__main__')";
    node.install_python_job();
    let mut command = as_nobody(&binary);
    command.current_dir(root);
    let run = Run::through(command, "--root . why --stacks --format json --");
    let mut why = run.arg(python).arg("-c").arg(script).stream();
    let pid = || fs::read_to_string(root.join("pid")).unwrap().parse().ok();
    wait_until("the command has started", || pid().is_some());
    node.machine.add_kfd_process(pid().unwrap(), Node::GPU_ID, 8 << 30);
    let gpu = agent(&why.frame(), "gpu0").clone();
    let is_named = gpu["findings"][0]["where"][0]["function"] == "tokenise";
    assert!(gpu["stacks_gap"].is_null() && (is_named || gpu["unsure"].is_string()), "{gpu}");
}

#[test]
fn serve_samples_no_stack() {
    let Some(python) = need_program("python3") else { return };
    let node = Node::new(40);
    let _job = node.start_python(&python, "computes");
    let address = format!("127.0.0.1:{}", free_port());
    let mut run = node.machine.run(&format!("--stacks --interval 100ms serve --listen {address}"));
    run.0.stderr(Stdio::null());
    let server = run.stream();
    wait_until("the job's CPU time is served", || {
        let response = ureq::get(format!("http://{address}/metrics")).call();
        let page = response.and_then(|mut it| it.body_mut().read_to_string()).unwrap_or_default();
        page.contains("process_cpu_used")
    });
    let command = |pid| fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    assert!(!children_of(server.child.id()).into_iter().any(|pid| command(pid).contains("stacks")));
}
