//! Recordings of several hosts, through the stand-in for ssh and through Prometheus.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::cluster::{BUSY, Cluster, HOSTS};
use crate::support::{
    BINARY, Machine, Pty, Run, Server, answer_http, gap, need_program, skip, value, wait_until,
};

fn of_host(frames: &[Value], host: &str) -> Vec<Value> {
    frames.iter().filter(|frame| frame["host"] == host).cloned().collect()
}

fn event_kinds(frames: &[Value]) -> Vec<&str> {
    let events = frames.iter().flat_map(|frame| frame["events"].as_array().unwrap());
    events.map(|event| event["kind"].as_str().unwrap()).collect()
}

fn report_of(file: &Path) -> Value {
    Run::new("report --format json").arg(file).json()
}

#[test]
fn an_export_gives_each_host_as_it_was_streamed_in_order_of_time_and_in_each_format() {
    let cluster = Cluster::new();
    let live =
        cluster.record("--host node[1-3] --interval 50ms --count 12 --format json").json_lines();
    let frames = cluster.read("export").json_lines();
    assert!(frames.len() == 36 && frames.is_sorted_by_key(|frame| frame["time"].as_str()));
    let joined = cluster.read("export --interval 1h").json_lines();
    for (host, busy) in HOSTS.into_iter().zip(BUSY) {
        assert_eq!(of_host(&frames, host), of_host(&live, host));
        assert!(of_host(&joined, host).iter().all(|it| value(it, "gpu0", "gpu.busy") == busy));
        for format in ["csv", "wide-csv", "text", "compact", "prometheus", "perfetto"] {
            assert!(cluster.read(&format!("export --format {format}")).text().contains(host));
        }
    }
    assert!((3..12).contains(&joined.len()), "{}", joined.len());

    let [from, to] = [9, 26].map(|index| frames[index]["time"].as_str().unwrap());
    let is_within = |frame: &&Value| (from..=to).contains(&frame["time"].as_str().unwrap());
    let part = cluster.read(&format!("export --from {from} --to {to}")).json_lines();
    assert_eq!(part, Vec::from_iter(frames.iter().filter(is_within).cloned()));
    assert!(cluster.read("export --agent gpu9").error(2).contains("unknown agent"));
    assert!(cluster.read("why --recording").error(2).contains("holds 3 hosts"));

    // Each host's GPU keeps one value, and no other host's frame makes a gap in it.
    let trace = cluster.read("export --format perfetto").json();
    let of_busy = |entry: &&Value| entry["name"].as_str().unwrap().contains("gpu.busy");
    let begun = trace.as_array().unwrap().iter().filter(of_busy).filter(|it| it["ph"] == "C");
    let values = BTreeSet::from_iter(begun.map(|it| it["args"]["value"].as_f64().unwrap() as u8));
    assert_eq!(values, [41, 73, 95].into());
}

#[test]
fn totals_in_an_export_for_prometheus_are_each_hosts_own() {
    let cluster = Cluster::new();
    let record = "--demo --agent gpu0 --host node[1-3] --interval 50ms --count 4 --format json";
    let frames = of_host(&cluster.record(record).json_lines(), "node2");
    let joules =
        frames.iter().map(|it| value(it, "gpu0", "power.draw") * it["window"].as_f64().unwrap());
    let pages = cluster.read("export --format prometheus").text();
    let total =
        pages.lines().rfind(|it| it.starts_with(r#"rocount_energy_joules_total{host="node2""#));
    let total: f64 = total.unwrap().rsplit(' ').next().unwrap().parse().unwrap();
    assert!(total > 0.0 && total <= 1.01 * joules.sum::<f64>(), "{total}");
}

#[test]
fn a_command_is_recorded_on_every_host_and_reported_as_one_job() {
    let cluster = Cluster::new();
    cluster.machines[2].write("down", "");
    let script = r#""$0" mark train; sleep 1.5; exit 7"#;
    let record =
        cluster.record("--host node[1-3] --interval 50ms -- sh -c").arg(script).arg(BINARY);
    let said = record.error(7);
    assert!(said.contains("node3: the host is lost") && said.contains("no route"), "{said}");
    let frames = cluster.read("export").json_lines();
    for host in HOSTS {
        let frames = of_host(&frames, host);
        let mut kinds = event_kinds(&frames);
        kinds.retain(|kind| kind.starts_with("command") || *kind == "mark");
        assert_eq!(kinds, ["command_start", "mark", "command_end"], "{host}");
    }

    let report = report_of(&cluster.file());
    let hosts = report["hosts"].as_array().unwrap();
    let each = hosts
        .iter()
        .map(|it| json!([it["host"], it["exit_status"], it["agents"].as_array().unwrap().len()]));
    assert_eq!(Value::from_iter(each), json!([["node1", 7, 1], ["node2", 7, 1], ["node3", 7, 0]]));
    let text = cluster.read("report --phase train").text();
    assert!(text.contains("3 hosts") && text.contains("no route to node3"), "{text}");
}

#[test]
fn a_job_has_no_energy_if_a_host_answers_late_or_never() {
    let cluster = Cluster::new();
    let energy_with = |script: &str| {
        let record = "--demo --agent gpu0 --host node[1-2] --interval 100ms --force -- sh -c";
        let down = cluster.machines[1].path().join("down");
        assert!(cluster.record(record).arg(script).arg(down).output().status.success());
        let report = report_of(&cluster.file());
        let gpus = report["hosts"][1]["agents"].as_array().unwrap().len();
        (report["energy_joules"].is_number(), gpus)
    };
    assert_eq!(energy_with("sleep 1"), (true, 1));
    cluster.machines[1].write("down", "");
    assert_eq!(energy_with("sleep 1"), (false, 0));
    let back = r#"sleep 2; rm "$0" "${0%down}pid"; until [ -e "${0%down}pid" ]; do sleep 0.1; done; sleep 2"#;
    assert_eq!(energy_with(back), (false, 1));
}

#[test]
fn a_host_that_is_lost_for_a_while_is_a_gap_and_the_others_go_on() {
    let cluster = Cluster::new();
    let mut live = cluster.record("--host node[1-2] --interval 100ms --format json").stream();
    live.until(|frame| frame["host"] == "node2");
    cluster.machines[1].write("down", "");
    let pid = fs::read_to_string(cluster.machines[1].path().join("pid")).unwrap();
    kill_process(Pid::from_raw(pid.trim().parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    live.event("host_lost");
    live.until(|frame| frame["host"] == "node2");
    fs::remove_file(cluster.machines[1].path().join("down")).unwrap();
    live.event("host_back");
    assert_eq!(live.terminate(), Some(0));

    let frames = cluster.read("export").json_lines();
    let gaps = |host| {
        let frames = of_host(&frames, host);
        let is_lost = |frame: &Value| frame["agents"][0]["state"] == "unresponsive";
        let mut gaps = Vec::from_iter(
            frames.iter().map(|it| is_lost(it) && gap(it, "gpu0", "gpu.busy") == Some("stale")),
        );
        gaps.dedup();
        gaps
    };
    assert_eq!((gaps("node1"), gaps("node2")), (vec![false], vec![false, true, false]));

    let lost = frames.iter().rfind(|frame| frame["agents"][0]["state"] == "unresponsive").unwrap();
    let replay =
        format!("replay {} --from {}", cluster.file().display(), lost["time"].as_str().unwrap());
    let mut pty = Pty::open(&replay, |_, _| ());
    pty.see(&["node1", "41%"]);
    pty.see(&["node2", "! lost", "no route to node2"]);
    pty.press(">");
    pty.see(&["node2", "73%"]);
    pty.press("j\r");
    pty.see(&["node2", "■ replay"]);
    pty.see(&["gpu0", "73%"]);
    pty.press("5");
    pty.see(&["the host is back"]);
    pty.press("0k\r1");
    pty.see(&["gpu0", "41%"]);
    pty.press("< ");
    pty.see(&["The recording ends here"]);
    pty.press("q");
    pty.finish();
}

#[test]
fn hosts_can_be_appended_only_to_a_recording_of_several() {
    let cluster = Cluster::new();
    let record = |more: &str| cluster.record(&format!("--interval 20ms --count 2 {more}"));
    record("--host node1").text();
    let of_one = fs::read(cluster.file()).unwrap();
    assert!(record("--host node[1-2] --append").error(2).contains("a recording of one host"));
    assert!(fs::read(cluster.file()).unwrap() == of_one);

    record("--host node[1-2] --force").text();
    record("--host node[2-3] --append").text();
    record("--host node3 --append").text();
    let frames = cluster.read("export").json_lines();
    assert_eq!(HOSTS.map(|host| of_host(&frames, host).len()), [2, 4, 4]);
    let demo = record("--demo --host node2 --append");
    assert!(demo.error(2).contains("nothing of node2 (simulated) is appended"));
}

#[test]
fn the_release_reads_one_host_and_refuses_several() {
    let release = std::env::var_os("ROCOUNT_TOP_RELEASE");
    let Some(release) = release.or_else(|| skip("ROCOUNT_TOP_RELEASE is not set")) else { return };
    let cluster = Cluster::new();
    let export =
        || Run::through(std::process::Command::new(&release), "export").arg(cluster.file());
    cluster.record("--host node1 --interval 20ms --count 2").text();
    assert_eq!(value(&export().json_lines()[1], "gpu0", "gpu.busy"), 41.0);

    cluster.record("--host node[1-2] --interval 20ms --count 2 --force").text();
    assert!(export().error(2).contains("version 2 is of a newer rocount-top"));
    let mut bytes = fs::read(cluster.file()).unwrap();
    bytes[0] ^= 1;
    fs::write(cluster.file(), bytes).unwrap();
    assert!(export().error(2).contains("not a recording"));
}

#[test]
fn the_key_records_every_host_with_its_history() {
    let cluster = Cluster::new();
    let mut pty =
        Pty::open("--host node[1-3] --interval 50ms", |_, command| command.args(cluster.flags()));
    for busy in ["41%", "73%", "95%"] {
        pty.see(&["node", busy]);
    }
    cluster.machines[2].set(5, "gpu_busy_percent", "12");
    pty.see(&["node3", "12%"]);
    pty.press("R");
    pty.see(&["● REC"]);
    cluster.machines[1].set(5, "gpu_busy_percent", "34");
    pty.see(&["node2", "34%"]);
    pty.press("R");
    pty.see(&["Saved rocount-top-", ".rec"]);
    let file = fs::read_dir(pty.home()).unwrap().next().unwrap().unwrap().path();
    let frames = Run::new("export").arg(file).json_lines();
    let ends = HOSTS.map(|host| {
        let frames = of_host(&frames, host);
        let busy = |frame: &Value| frame["agents"][0]["metrics"]["gpu.busy"]["value"].as_f64();
        let values = Vec::from_iter(frames.iter().filter_map(busy));
        (values[0], values[values.len() - 1])
    });
    assert_eq!(ends, [(41.0, 41.0), (73.0, 34.0), (95.0, 12.0)]);
}

#[test]
fn through_prometheus_each_scrape_is_recorded_once() {
    let Some(program) = need_program("prometheus") else { return };
    let scratch = Machine::empty();
    let targets = [("a", 100), ("b", 200)].map(|(host, watts)| {
        let labels =
            format!(r#"gpu="0",UUID="GPU-{host}",modelName="NVIDIA H100",Hostname="{host}""#);
        answer_http(move |_| {
            format!(
                "DCGM_FI_DEV_FB_USED{{{labels}}} 1\nDCGM_FI_DEV_POWER_USAGE{{{labels}}} {watts}\n"
            )
        })
    });
    let server = Server::prometheus(&program, scratch.path(), &targets);
    let run = |command: &str| {
        Run::new(&format!("--prometheus {} {command}", server.address()))
            .env("NO_PROXY", "127.0.0.1")
    };
    wait_until("both are scraped", || {
        String::from_utf8_lossy(&run("snapshot").output().stdout).matches("power.draw").count() >= 2
    });
    let file = scratch.path().join("job.rec");
    run(&format!("record {} --interval 250ms -- sleep 2", file.display())).text();
    let frames = Run::new("export").arg(&file).json_lines();
    for (host, watts) in [("a", 100.0), ("b", 200.0)] {
        let mut frames = of_host(&frames, host);
        assert!(event_kinds(&frames).contains(&"command_end"));
        frames.retain(|frame| frame["window"] != 0);
        assert!(frames.is_sorted_by(|a, b| a["time"].as_str() < b["time"].as_str()));
        assert!(frames.iter().all(|frame| value(frame, "gpu0", "power.draw") == watts));
    }
    let report = report_of(&file);
    assert!(
        report["hosts"].as_array().unwrap().len() == 2
            && !report.to_string().contains("stepped back")
    );
}
