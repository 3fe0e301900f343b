//! Has the release write its recordings, a preset and both sides of an ssh session.
//! Only `tests/release/capture.sh` runs these.

use std::fs;
use std::path::PathBuf;

use super::machines::{self, GPU_ID};
use super::{Workspace, binary_to_capture, data, ssh, stdout};
use crate::support::{build_stand_in, wait_until};

/// Where to store a file. Only the release may write there.
fn destination(path: &str) -> PathBuf {
    assert!(binary_to_capture().is_some(), "run tests/release/capture.sh");
    data(path)
}

fn record(workspace: &Workspace, name: &str, arguments: &str) {
    let file = destination(&format!("recordings/{name}.rec"));
    stdout(workspace.run(&format!("record {arguments}")).arg(file));
}

#[test]
#[ignore = "writes tests/release"]
fn demo_recordings() {
    let workspace = Workspace::empty();
    let training = "--demo=training --agent gpu0,gpu4,gpu5,gpu6 --count 2 --interval 2s \
        --preset roofline --define per_joule=flops/power.draw --alert power.draw>1";
    record(&workspace, "training", training);
    record(&workspace, "inference", "--demo=inference --agent gpu0,gpu7 --interval 8s --count 3");
    record(&workspace, "partitions", "--demo=partitions --agent gpu0 --count 2");
    record(&workspace, "faults", "--demo=faults --interval 4s --count 4");

    let short = "--demo --agent gpu0 --interval 100ms --count 2";
    record(&workspace, "appended", short);
    record(&workspace, "appended", &format!("{short} --append --pmc l2.hit"));
}

#[test]
#[ignore = "writes tests/release"]
fn recordings_of_stand_ins() {
    let common = "--root . --all --interval 300ms --count 3";
    record(&machines::amd(), "amd", &format!("{common} --events --pmc SQ_WAVES,l2.hit,cu.busy"));
    record(&machines::amd_tables(), "amd_tables", "--root . --all --count 1");
    record(&machines::nvidia(), "nvidia", &format!("{common} --pmc mem.read,sm__inst_?.sum"));
}

#[test]
#[ignore = "writes tests/release"]
fn a_recording_of_events() {
    let workspace = machines::amd();
    let tree = &workspace.tree;
    tree.write("dev/kfd", "");
    tree.set(5, "ras/umc_err_count", "ue: 0\nce: 0\n");
    build_stand_in("kfd.c", &workspace.path("kfd.so"), &[]);
    let driver_lines = "1 1005:python3\n2 1:3\n3 1 job hang\n4 1\n6 1 -4101 @7f01(200) 0->500 1 0\n\
        7 1 -4101 @7f01(500) R\n7 2 -4101 @7f02(500) R\n9 1 -4101 500 2\na 2 -4101 500\n\
        b 3 -4101 @7f01(200) 500 0\nc 1005 python3\nd 1005 python3\n2f new\n";
    tree.write(format!("events.{GPU_ID}"), driver_lines);

    let arguments = "record --root . --agent gpu0,gpu1 --events --interval 1s --format json \
        --alert temp.junction>95";
    let run = workspace.run(arguments).arg(destination("recordings/events.rec"));
    let mut stream = run.env("LD_PRELOAD", workspace.path("kfd.so")).stream();
    stream.event("driver");
    tree.set(5, "hwmon/hwmon3/temp2_input", "97000");
    stream.event("alert");
    tree.set(5, "hwmon/hwmon3/temp2_input", "61500");
    stream.event("alert_end");
    tree.set(5, "ras/umc_err_count", "ue: 1\nce: 2\n");
    stream.event("ecc_uncorrected");
    tree.add_kfd_node(6, 2, 90402, 1);
    stream.event("repartition");
    assert_eq!(stream.terminate(), Some(0));
}

#[test]
#[ignore = "writes tests/release"]
fn a_recording_of_a_lost_host() {
    let workspace = Workspace::empty();
    let arguments = "record --host node7 --ssh ./ssh --demo --agent gpu0 --format json";
    let run = workspace.run(arguments).arg("--remote-command=timeout 2.5 ./host");
    let mut stream = run.arg(destination("recordings/lost_host.rec")).stream();
    stream.event("host_back");
    assert_eq!(stream.terminate(), Some(0));
}

#[test]
#[ignore = "writes tests/release"]
fn a_preset_and_a_recording_of_the_live_view() {
    let workspace = Workspace::empty();
    let mut view = workspace.view("--demo --agent gpu0 --interval 500ms --pmc SQ_WAVES");
    view.see(&["gpu0"]);
    view.press("Rc/l2hit ");
    view.see(&["[x] l2.hit", "%"]);
    view.press("wsaved\r");
    view.see(&["Saved", "saved.toml"]);
    view.press("q");
    view.finish();

    let preset = "rocount-top/presets/saved.toml";
    fs::copy(view.home().join(preset), destination("config").join(preset)).unwrap();
    let mut files = fs::read_dir(workspace.path("")).unwrap().map(|entry| entry.unwrap().path());
    let recording = files.find(|path| path.extension().is_some_and(|end| end == "rec")).unwrap();
    fs::copy(recording, destination("recordings/live_view.rec")).unwrap();
}

#[test]
#[ignore = "writes tests/release"]
fn what_a_host_sends() {
    for (name, workspace, plan) in ssh::sessions() {
        let run = workspace.run(&format!("{} {plan}", ssh::STREAM));
        stdout(run.arg("--remote-command=./host __remote | tee sent; :"));
        fs::copy(workspace.path("sent"), destination(&format!("ssh/{name}.host"))).unwrap();
    }
}

#[test]
#[ignore = "writes tests/release"]
fn what_a_client_sends() {
    let workspace = Workspace::empty();
    let arguments = format!("--host node7 --ssh ./ssh --interval 250ms {}", ssh::DEMO_PLAN);
    let mut view = workspace.view_with(&workspace.binary, &arguments, |command| {
        command.arg("--remote-command=tee sent | ./host");
    });
    view.see(&["gpu0"]);
    // Selects `l1.hit` on every GPU, then `icache.hit` on the first, and lengthens the interval.
    view.press("c/l1.hit ");
    view.see(&["[x] l1.hit", "%"]);
    view.press("a/icache.hit ");
    view.see(&["[x] icache.hit", "%"]);
    view.press("+");
    wait_until("a heartbeat follows", || {
        fs::read(workspace.path("sent")).unwrap().ends_with(b"Heartbeat")
    });
    view.press("q");
    view.finish();
    fs::copy(workspace.path("sent"), destination("ssh/live_view.client")).unwrap();
}
