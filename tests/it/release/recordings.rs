//! The release's recordings open, and the release opens ours.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::expected::{assert_json, assert_superset};
use super::{Workspace, data, machines, need_release_binary, parse_lines, stdout};
use crate::support::repository;

const RECORDINGS: [&str; 11] = [
    "amd",
    "amd_tables",
    "appended",
    "events",
    "faults",
    "inference",
    "live_view",
    "lost_host",
    "nvidia",
    "partitions",
    "training",
];

/// 130 frames of the demo's faults, a second apart from 2026-01-01 on.
pub fn long_recording() -> PathBuf {
    repository().join("tests/recordings/version-1.rec")
}

pub fn export(name: &str, flags: &str) -> String {
    Workspace::empty().run(&format!("export data/recordings/{name}.rec {flags}")).text()
}

#[test]
fn each_recording_exports_as_it_did() {
    for name in RECORDINGS {
        assert_json(&format!("export_{name}"), &parse_lines(&export(name, "")));
    }
}

#[test]
fn the_long_recording_keeps_every_event_and_the_frames_late_in_each_block() {
    let file = long_recording();
    let frames = Workspace::empty().run("export").arg(file).json_lines();
    let events: Vec<&Value> = frames.iter().map(|frame| &frame["events"]).collect();
    let kept = json!({"events_by_frame": events, "frames": [frames[58], frames[118]]});
    assert_json("export_version_1", &kept);
}

#[test]
fn each_recording_replays() {
    let workspace = Workspace::empty();
    for name in RECORDINGS {
        let mut view = workspace.view(&format!("replay data/recordings/{name}.rec --from 0s"));
        view.see(&["gpu0"]);
        view.press("q");
        view.finish();
    }
}

#[test]
fn a_recording_of_the_release_can_be_appended_to() {
    let workspace = Workspace::empty();
    fs::copy(data("recordings/appended.rec"), workspace.path("more.rec")).unwrap();
    stdout(workspace.run("record more.rec --append --demo --interval 50ms --count 1"));
    let frames = workspace.run("export more.rec").json_lines();
    assert_eq!(frames.len(), 5);
    assert_eq!(json!(frames[..4]), parse_lines(&export("appended", "")));
}

/// The release reads `file` without a warning, and finds nothing in it that we do not.
fn assert_both_read_alike(workspace: &Workspace, release: &Path, file: &Path) -> Vec<Value> {
    let theirs = workspace.run_with(release, "export").arg(file).json_lines();
    let mut ours = workspace.run("export").arg(file).json_lines();
    // The release takes an event's severity from its kind alone.
    let events = ours.iter_mut().flat_map(|frame| frame["events"].as_array_mut().unwrap());
    for event in events.filter(|event| event["kind"] == "throttle_begin") {
        event["severity"] = "warning".into();
    }
    assert_superset(&file.display().to_string(), &json!(theirs), &json!(ours));
    theirs
}

#[test]
fn the_real_release_reads_our_recordings() {
    let Some(release) = need_release_binary() else { return };
    let cases = [
        (Workspace::empty(), "--demo --preset roofline --define x=2*flops --alert power.draw>1"),
        (Workspace::empty(), "--demo=faults --all"),
        (Workspace::empty(), "--demo=partitions --agent gpu0"),
        (machines::amd(), "--root . --all --events --pmc SQ_WAVES,l2.hit"),
        (machines::amd_tables(), "--root . --all"),
        (machines::nvidia(), "--root . --all --pmc mem.read"),
    ];
    for (workspace, flags) in cases {
        stdout(workspace.run(&format!("record new.rec --interval 100ms --count 3 {flags}")));
        let frames = assert_both_read_alike(&workspace, &release, Path::new("new.rec"));
        assert_eq!(frames.len(), 3, "{flags}");
    }
}

#[test]
fn every_frame_of_the_long_recording_reads_as_in_the_real_release() {
    let Some(release) = need_release_binary() else { return };
    let file = long_recording();
    assert_eq!(assert_both_read_alike(&Workspace::empty(), &release, &file).len(), 130);
}
