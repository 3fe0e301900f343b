//! The timeline: the driver's stream, what the sampler notices, and alerts.

use std::fs::{self, OpenOptions};
use std::io::Write;

use serde_json::{Value, json};

use crate::support::{
    Machine, Pty, Run, Stream, agent, build_stand_in, is_running, value, wait_until,
};

const STREAM: &str = "stream --interval 20ms";

/// One MI300X on bus 5, whose `gpu_id` is 1280, with the stand-in for KFD built.
fn with_kfd() -> Machine {
    let machine = Machine::empty();
    machine.add_gpu(5, 0x74a1);
    machine.add_kfd_node(5, 0, 90402, 8);
    machine.write("dev/kfd", "");
    build_stand_in("kfd.c", &machine.path().join("kfd.so"), &[]);
    machine
}

fn preloaded(machine: &Machine, arguments: &str) -> Run {
    machine
        .run(arguments)
        .env("LD_PRELOAD", machine.path().join("kfd.so"))
        .env("STAND_IN_DIR", machine.path())
}

fn emit(machine: &Machine, lines: &str) {
    let file =
        OpenOptions::new().append(true).create(true).open(machine.path().join("events.1280"));
    file.unwrap().write_all(lines.as_bytes()).unwrap();
}

/// The events of a stream, until `is_enough`.
fn gather(stream: &mut Stream, is_enough: impl Fn(&[Value]) -> bool) -> Vec<Value> {
    let mut events = Vec::new();
    while !is_enough(&events) {
        let frame = stream.until(|frame| frame["events"] != json!([]));
        events.extend_from_slice(frame["events"].as_array().unwrap());
    }
    events
}

#[test]
fn the_drivers_events_arrive_with_floods_summed_and_odd_lines_kept() {
    let machine = with_kfd();
    let mut stream = preloaded(&machine, &format!("{STREAM} --events")).stream();
    stream.event("listening");
    emit(&machine, &"7 1 -4101 @7f01(500) R\n".repeat(300));
    emit(&machine, "3 1 job hang\na 2 -4101 500 \0\n2f new\n");
    let count = |events: &[Value], kind: &str| -> u64 {
        events
            .iter()
            .filter(|event| event["kind"] == kind)
            .map(|event| event["count"].as_u64().unwrap())
            .sum()
    };
    let kinds = ["page_fault", "reset_begin", "queue_restore", "driver"];
    let events =
        gather(&mut stream, |events| kinds.map(|kind| count(events, kind)) == [300, 1, 1, 1]);
    assert!(events.len() < 50 && events.iter().all(|event| event["agent"] == "gpu0"), "{events:?}");
    let reset = events.iter().find(|event| event["kind"] == "reset_begin").unwrap();
    assert_eq!(
        json!([reset["severity"], reset["message"]]),
        json!(["error", "reset 1 began: job hang"])
    );

    let mut masks = Vec::from_iter(
        machine.logged("listen").iter().map(|line| line.split(' ').nth(1).unwrap().to_owned()),
    );
    masks.sort();
    assert_eq!(masks, ["80000000000000f0", "ffffffffffffff0f"]);
    assert_eq!(machine.logged("violation"), [""; 0]);
}

#[test]
fn a_stream_that_cannot_be_had_says_why() {
    let machine = with_kfd();
    let note =
        || agent(&preloaded(&machine, "snapshot --events").json(), "gpu0")["notes"].to_string();
    machine.write("fault", "old_kfd");
    assert!(note().contains("no driver events: this driver has no event stream"));
    fs::remove_file(machine.path().join("dev/kfd")).unwrap();
    assert!(note().contains("dev/kfd does not exist"));
}

#[test]
fn kfd_is_opened_only_on_request_by_a_process_that_release_ends() {
    let machine = with_kfd();
    let mut pty =
        Pty::open(&format!("--root {} --interval 20ms", machine.path().display()), |_, command| {
            command.env("LD_PRELOAD", machine.path().join("kfd.so"));
            command.env("STAND_IN_DIR", machine.path());
        });
    let has_kfd_open = |pid: u32| {
        let mut files = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
        files.any(|file| file.path().read_link().is_ok_and(|to| to.ends_with("dev/kfd")))
    };
    pty.press("5");
    pty.see(&["Driver events are off"]);
    assert_eq!(machine.logged("listen"), [""; 0]);

    pty.press("e");
    emit(&machine, "1 1005:my\x1b[2Jjob\n");
    pty.see(&["gpu0", "my?[2Jjob (4101) touched unmapped GPU memory"]);
    let worker = machine.logged("listen")[0].rsplit(' ').next().unwrap().parse().unwrap();
    assert!(has_kfd_open(worker) && !has_kfd_open(pty.pid()));

    pty.press("x");
    wait_until("the worker has ended", || !is_running(worker));
    machine.add_kfd_node(5, 1, 90402, 4);
    pty.see(&["gpu0", "repartitioned from 1 to 2 partitions"]);
    pty.press("1");
    pty.see(&["gpu0.1"]);
}

#[test]
fn a_gpu_that_is_removed_and_restored_is_gone_and_then_recovers() {
    let machine = Machine::empty();
    [5, 6].into_iter().for_each(|bus| machine.add_gpu(bus, 0x74a1));
    let mut stream = machine.run(STREAM).stream();
    stream.frame();
    fs::rename(machine.device(5), machine.path().join("away")).unwrap();
    let gone = stream.until(|frame| agent(frame, "gpu0")["state"] == "gone");
    assert_eq!(
        json!([gone["events"][0]["kind"], gone["events"][0]["agent"]]),
        json!(["agent_gone", "gpu0"])
    );
    assert_eq!(value(&gone, "gpu1", "gpu.busy"), 40.0);

    fs::rename(machine.path().join("away"), machine.device(5)).unwrap();
    assert_eq!(stream.event("agent_back")["agent"], "gpu0");
    assert_eq!(value(&stream.frame(), "gpu0", "gpu.busy"), 40.0);
}

#[test]
fn an_alert_is_raised_and_ended_and_its_sensor_is_collected() {
    let machine = Machine::empty();
    machine.add_gpu(5, 0x74a1);
    machine.set(5, "hwmon/hwmon3/temp2_crit", "100000");
    let mut stream = machine
        .run(STREAM)
        .arg("--alert")
        .arg("temp.junction > temp.junction.limit - 5 for 100ms")
        .stream();
    assert_eq!(stream.frame()["events"], json!([]));
    machine.set(5, "hwmon/hwmon3/temp2_input", "97000");
    assert!(stream.event("alert")["message"].as_str().unwrap().ends_with("for 100ms: now 97°C"));
    machine.set(5, "hwmon/hwmon3/temp2_input", "80000");
    assert_eq!(stream.event("alert_end")["agent"], "gpu0");
}

#[test]
fn an_alert_may_start_a_counter_and_is_in_every_export() {
    let run = |format| {
        Run::new(&format!("--demo snapshot --format {format} --alert"))
            .arg("gpu3: l2.hit > 1")
            .text()
    };
    assert!(run("json").contains(r#""agent":"gpu3","kind":"alert","severity":"warning""#));
    assert!(run("csv").contains(",gpu3,active,event.alert,,1,count,,,gpu3: l2.hit > 1: now"));
    assert!(run("text").contains("gpu3: gpu3: l2.hit > 1: now"));
}

#[test]
fn a_bad_alert_is_refused_with_its_cause() {
    let error = |alert| Run::new("--demo snapshot --alert").arg(alert).error(2);
    assert!(error("temp.juncton > 95").contains("the nearest is 'temp.junction'"));
    assert!(error("temp.junction > 95 for ever").contains("after 'for', expected a time"));
    assert!(error("temp.junction").contains("has no ==, !="));
    assert!(error("gpu9: gpu.busy > 1").contains("names no agent"));
}
