//! Findings: on recordings of a real H100, on real processes beside an AMD tree, and on the demo.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{
    BINARY, Machine, Node, Pty, Run, agent, assert_near, need_root, repository, value,
};

fn kinds(agent: &Value) -> Vec<&str> {
    agent["findings"].as_array().unwrap().iter().map(|it| it["kind"].as_str().unwrap()).collect()
}

/// What `why` says of a job of this kind.
fn why(busy: u8, kind: &str) -> Value {
    let node = Node::new(busy);
    let job = node.start(kind);
    node.machine.write("config.toml", "[finding]\nidle_seconds = 3\n");
    let run =
        node.machine.run(&format!("why --duration 4s --format json --pid {}", job.child.id()));
    let said = run.arg("--config").arg(node.machine.path().join("config.toml")).json();
    let gpu = agent(&said, "gpu0").clone();
    assert!(gpu["findings"].as_array().unwrap().iter().all(|it| it["pid"] == job.child.id()));
    gpu
}

fn recordings() -> PathBuf {
    repository().join("tests/h100/planted/recordings")
}

fn judged(file: &Path) -> Value {
    Run::new("why --format json --recording").arg(file).json()["agents"][0].take()
}

#[test]
fn each_planted_job_of_the_h100_gets_its_finding_and_no_healthy_one_gets_any() {
    let own: Value =
        serde_json::from_slice(&fs::read(recordings().join("own.json")).unwrap()).unwrap();
    for (name, own) in own.as_object().unwrap() {
        let (planted, _) = name.split_once('-').unwrap();
        let mut gpu = judged(&recordings().join(format!("{name}.rec")));
        if planted == "cache_bound" {
            assert!(kinds(&gpu).is_empty() && gpu["unsure"].as_str().unwrap().contains("--deep"));
            gpu = judged(&recordings().join(format!("{name}.deep.rec")));
        }
        assert_eq!(
            kinds(&gpu),
            Vec::from_iter((planted != "healthy").then_some(planted)),
            "{name}"
        );
        // docs/findings.md says why these two are further off.
        let is_exact = planted != "launch_bound" && name != "cpu_starved-rivals";
        if let Some(lost) = gpu["findings"][0]["lost"].as_f64().filter(|_| is_exact) {
            assert!((lost - own["lost"].as_f64().unwrap()).abs() < 0.05, "{name}: {lost}");
        }
        if let Some(step) = gpu["step_seconds"].as_f64() {
            assert_near(step, own["step_seconds"].as_f64().unwrap(), 0.03);
        }
    }
    for name in ["host_bound-short", "host_bound-tokeniser"] {
        let deep = judged(&recordings().join(format!("{name}.deep.rec")));
        let [ours, own] = [&deep, &own[name]].map(|it| it["step_seconds"].as_f64().unwrap());
        assert_near(ours, own, 0.01);
    }
}

#[test]
fn the_jobs_that_were_scored_get_from_their_recordings_what_they_got_live() {
    let folder = recordings().with_file_name("scored");
    let own: Value = serde_json::from_slice(&fs::read(folder.join("own.json")).unwrap()).unwrap();
    let first_function = |gpu: &Value| gpu["findings"][0]["where"][0]["function"].clone();
    for (name, own) in own.as_object().unwrap() {
        let (gpu, live) = (judged(&folder.join(format!("{name}.rec"))), &own["why"]["agents"][0]);
        // The recordings have no counters, and the slow leak only begins in its last seconds.
        if name.starts_with("cache_bound") || name == "memory_growth-results" {
            assert!(kinds(&gpu).is_empty() && gpu["unsure"].is_string(), "{name}");
        } else {
            assert_eq!(kinds(&gpu), kinds(live), "{name}");
            assert_eq!(first_function(&gpu), first_function(live), "{name}");
        }
    }
}

#[test]
fn the_stacks_of_a_finding_add_up_to_its_functions_share() {
    let file = recordings().with_file_name("scored").join("stalls-large-checkpoint.rec");
    let share = judged(&file)["findings"][0]["where"][0]["share"].as_f64().unwrap();
    let folded = Run::new("why --format folded --recording").arg(&file).output().stdout;
    let lines = String::from_utf8(folded).unwrap();
    let milliseconds = |line: &str| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap();
    let in_save = lines.lines().filter(|line| line.contains(";save (jobs.py")).map(milliseconds);
    // It lost 43% of 10 s.
    assert_near(in_save.sum::<f64>() / 4300.0, share, 0.05);
}

#[test]
fn a_gpu_is_still_mine_once_my_job_has_left_it() {
    let node = Node::new(50);
    let job = node.start("computes");
    let on_gpu = node.machine.path().join(format!("sys/class/kfd/kfd/proc/{}", job.child.id()));
    let run = node.machine.run("why --mine --format json -- sh -c");
    let output = run.arg("sleep 2 && rm -r $0 && sleep 2").arg(on_gpu).output();
    let said: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(said["agents"][0]["id"], "gpu0");
}

#[test]
fn a_job_and_its_workers_are_measured_on_the_host() {
    let node = Node::new(50);
    let job = node.start("crowds");
    let mut stream = node.machine.run("stream --interval 500ms").stream();
    let of_job = |frame: &Value, name: &str| {
        agent(frame, "gpu0")["processes"][0]["metrics"][name]["value"].as_f64()
    };
    let frame = stream.until(|frame| of_job(frame, "workers.wait") > Some(150.0));
    assert_eq!(agent(&frame, "gpu0")["processes"][0]["pid"], job.child.id());
    let exact =
        ["workers.count", "cpu.allowed", "cpu.used", "net.serves"].map(|it| of_job(&frame, it));
    assert_eq!(exact, [3.0, 1.0, 0.0, 0.0].map(Some));
    assert!((1.0..110.0).contains(&of_job(&frame, "workers.cpu").unwrap()));
    assert!(of_job(&frame, "ram.used") > Some(1e5) && value(&frame, "cpu", "net.rx") >= 0.0);
}

#[test]
fn on_amd_sensors_and_the_host_tell_what_the_gpu_waits_for() {
    let gpu = why(40, "fetches");
    assert_eq!((kinds(&gpu), &gpu["findings"][0]["lost"]), (vec!["input_starved"], &json!(0.6)));
    assert_eq!(kinds(&why(40, "crowds")), ["cpu_starved"]);
    for (kind, expected) in [("loads", "input_starved"), ("computes", "host_bound")] {
        let gpu = why(40, kind);
        // Beside other tests it may truly be short of CPU, or be somewhere between the two.
        let is_crowded = kinds(&gpu) == ["cpu_starved"] || gpu["unsure"].is_string();
        assert!(kinds(&gpu) == [expected] || is_crowded, "{gpu}");
    }
}

#[test]
fn a_server_may_idle_and_a_job_that_only_holds_memory_may_not() {
    assert_eq!(kinds(&why(0, "sleeps")), ["idle_holding"]);
    for busy in [0, 30] {
        let gpu = why(busy, "serves");
        assert!(kinds(&gpu).is_empty(), "{gpu}");
        assert!(gpu["unsure"].as_str().unwrap().contains("listens on a port"), "{gpu}");
    }
}

#[test]
fn a_hang_and_its_end_are_events_that_can_raise_an_alert() {
    let node = Node::new(100);
    let _job = node.start("sleeps");
    node.machine.write("config.toml", "[finding]\nhung_seconds = 4\n");
    let run = node
        .machine
        .run("stream --interval 200ms --config")
        .arg(node.machine.path().join("config.toml"));
    let mut stream =
        run.arg("--alert").arg("hung and vram.used > 5% or temp.junction > 200C").stream();
    (0..12).for_each(|_| drop(stream.frame()));
    node.machine.set(5, "gpu_busy_percent", "0");
    let frame = stream.until(|frame| kinds(agent(frame, "gpu0")) == ["hung"]);
    let events = frame["events"].as_array().unwrap().iter().map(|event| &event["kind"]);
    assert_eq!(Vec::from_iter(events), ["finding", "alert"]);
    node.machine.set(5, "gpu_busy_percent", "100");
    assert_eq!(stream.event("finding_end")["message"], "no longer hung");
}

#[test]
fn in_a_container_the_job_is_found_where_that_is_unambiguous() {
    let Some(()) = need_root() else { return };
    let node = Node::new(40);
    node.build_host_job();
    node.machine.add_kfd_process(999_999, Node::GPU_ID, 8 << 30);
    let process_with = |jobs: usize| {
        let start = "./host_job dev/kfd fetches | { read line; : > ready$n; cat; } &";
        let script = format!(
            "for n in $(seq {jobs}); do rm -f ready$n; {start} until [ -e ready$n ]; do sleep 0.01; done; done; \
             {BINARY} --root . snapshot --window 400ms"
        );
        let mut container = Command::new("unshare");
        container
            .args(["--pid", "--fork", "--mount-proc", "sh", "-c", &script])
            .current_dir(node.machine.path());
        Run::through(container, "").json()["agents"][0]["processes"][0].take()
    };
    let found = process_with(1);
    assert_eq!(
        json!([found["name"], found["metrics"]["workers.count"]["value"]]),
        json!(["host_job", 1])
    );
    let unknown = process_with(2);
    let why = unknown["metrics"]["cpu.used"]["detail"].as_str().unwrap();
    assert!(
        unknown["pid"] == 999_999 && why.contains("for 2 processes of this container"),
        "{unknown}"
    );
}

#[test]
fn stat_and_why_judge_a_commands_steady_phase_and_not_its_start() {
    let script = "put() { echo $1 > new; mv new $DEVICE/$2; }
        load() { put $1 gpu_busy_percent; put $2 mem_busy_percent; }
        sleep 3; load 99 80; sleep 1.5; load 0 0; sleep 0.3; exit 7";
    for command in ["stat", "why"] {
        let node = Node::new(0);
        let run = node.machine.run(&format!("{command} --format json -- sh -c"));
        let mut run = run.arg(script).env("DEVICE", node.machine.device(5));
        run.0.current_dir(node.machine.path());
        let output = run.output();
        let said: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(
            (output.status.code(), &agent(&said, "gpu0")["verdict"]["kind"]),
            (Some(7), &json!("memory_bound"))
        );
    }
}

#[test]
fn expectations_take_findings_logic_and_units() {
    let expectations = [
        ("gpu0: input_starved", true),
        ("gpu0: not input_starved", false),
        ("gpu0: input_starved > 40% and input_starved < 0.6", true),
        ("gpu1: hung or (vram.peak > 70GiB and vram.used < 80%)", true),
        ("gpu1: power.draw < 0.1kW or gpu0: gpu.busy > 90%", false),
        ("gpu1: temp.junction < 1GiB", false),
        ("gpu1: vram.used / vram.total < 50%", false),
        // The run is too short to rule these out.
        ("gpu2: not memory_growth", false),
        ("gpu3: not idle_holding", false),
    ];
    let run = expectations
        .iter()
        .fold(Run::new("--demo=problems stat --format json"), |run, (text, _)| {
            run.arg("--expect").arg(text)
        });
    let frame: Value =
        serde_json::from_slice(&run.arg("sleep").arg("3.5").output().stdout).unwrap();
    let outcomes = frame["expectations"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(outcomes.iter().map(|it| &it["passed"])),
        Vec::from_iter(&expectations.map(|it| it.1))
    );
    assert_eq!(outcomes[5]["detail"], "temp.junction is in celsius, not bytes");
    assert!(Run::new("--demo snapshot --alert input_starvd").error(2).contains("'input_starved'"));
    assert!(Run::new("--demo snapshot --alert stalls>10").error(2).contains("such as 10%"));
    assert!(Run::new("--demo snapshot --alert temp.junction>1GiB").error(2).contains("in celsius"));
}

#[test]
fn findings_reach_every_export_and_a_replay() {
    let scratch = Machine::empty();
    let file = scratch.path().join("file");
    let record = "--demo=problems --agent gpu0 record --interval 500ms --count 14 --format json";
    let live = Run::new(record).arg(&file).json_lines();
    assert_eq!(kinds(agent(live.last().unwrap(), "gpu0")), ["input_starved"]);
    assert_eq!(Run::new("export").arg(&file).json_lines(), live);
    for (format, words) in [
        ("prometheus", "rocount_finding_lost_ratio{"),
        ("csv", ",finding.input_starved,"),
        ("text", "finding: waiting for input"),
        ("perfetto", "input_starved: the GPU idles"),
    ] {
        assert!(
            Run::new(&format!("export --format {format}")).arg(&file).text().contains(words),
            "{format}"
        );
    }
    let mut pty = Pty::open(&format!("replay --from 6.5s {}", file.display()), |_, _| ());
    pty.see(&["Waiting for input", "% lost"]);
    pty.press("6");
    pty.see(&["gpu0", "waiting for input", "the GPU idles"]);
    pty.see(&["Add loader workers"]);
}

#[test]
fn why_shows_its_progress_and_names_a_pid_that_it_cannot_find() {
    let mut pty = Pty::open("--demo=problems why --duration 4s --pid 61053", |_, _| ());
    pty.see(&["watched", "of 4 seconds"]);
    pty.see(&["Waiting for the host"]);
    assert!(!pty.screen().contents().contains("gpu0"));
    pty.finish();
    assert!(Run::new("--demo why --pid 4194999").error(2).contains("there is no process"));
    assert!(
        Run::new("--demo why --pid 1 --duration 200ms").error(2).contains("not seen on any GPU")
    );
}
