//! `record`, `replay` and `export`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{BINARY, Machine, Pty, Run, repository, value, wait_until};

const FAST: &str = "--demo=faults --interval 10ms";

fn export(file: &Path, more: &str) -> Run {
    Run::new(&format!("export {} {more}", file.display()))
}

/// 130 frames of the demo's faults, a second apart from 2026-01-01 on. It stays as it is for good.
fn version_1() -> PathBuf {
    repository().join("tests/recordings/version-1.rec")
}

#[test]
fn an_export_equals_the_stream_that_was_recorded_in_every_format() {
    let scratch = TempDir::new().unwrap();
    for format in ["json", "csv", "text", "prometheus", "perfetto"] {
        let file = scratch.path().join(format);
        let live = Run::new(&format!(
            "{FAST} --preset roofline record {} --count 12 --format {format}",
            file.display()
        ))
        .text();
        assert!(
            live.len() > 50_000 && export(&file, &format!("--format {format}")).text() == live,
            "{format}"
        );
    }
}

#[test]
fn a_version_1_file_opens_whole() {
    let frames = export(&version_1(), "").json_lines();
    assert_eq!(frames.len(), 130);
    let kept = fs::read_to_string(version_1().with_extension("jsonl")).unwrap();
    for (expected, nth) in kept.lines().zip([51, 129]) {
        assert_holds(&frames[nth], &serde_json::from_str(expected).unwrap());
    }
    let events = frames.iter().flat_map(|frame| frame["events"].as_array().unwrap());
    assert_eq!(events.filter(|event| event["kind"] == "reset_begin").count(), 5);
}

/// Later versions may add fields.
fn assert_holds(found: &Value, expected: &Value) {
    match expected {
        Value::Object(fields) => {
            fields.iter().for_each(|(name, field)| assert_holds(&found[name], field))
        }
        Value::Array(items) if found.as_array().is_some_and(|own| own.len() == items.len()) => {
            items.iter().enumerate().for_each(|(nth, item)| assert_holds(&found[nth], item));
        }
        _ => assert_eq!(found, expected),
    }
}

#[test]
fn export_takes_a_time_range_and_some_agents() {
    let times = |more| {
        Value::from_iter(
            export(&version_1(), more)
                .json_lines()
                .iter()
                .map(|f| f["time"].as_str().unwrap()[14..19].to_owned()),
        )
    };
    assert_eq!(
        times("--from 00:00:59 --to 2026-01-01T00:01:01Z"),
        json!(["00:59", "01:00", "01:01"])
    );
    assert_eq!(
        [times("--from -1s"), times("--to 1s")],
        [json!(["02:08", "02:09"]), json!(["00:00", "00:01"])]
    );
    assert!(
        export(&version_1(), "--from 04:00")
            .error(2)
            .contains("runs from 2026-01-01 00:00:00.000 to")
    );
    assert!(export(&version_1(), "--agent gpu9").error(2).contains("unknown agent"));
    let one = export(&version_1(), "--agent gpu2 --from 29s --to 29s").json();
    assert_eq!(
        (one["agents"].as_array().unwrap().len(), &one["events"][0]["kind"]),
        (1, &json!("vm_fault"))
    );
}

#[test]
fn an_export_into_a_closed_pipe_ends_quietly_and_one_onto_a_full_disk_says_so() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut run = export(&version_1(), "");
    run.0.stdout(writer);
    assert_eq!(run.text(), "");
    assert!(export(&version_1(), "--output /dev/full").error(3).contains("No space left"));
}

#[test]
fn a_trace_has_counter_tracks_events_and_a_slice_for_each_gap() {
    let trace = export(&version_1(), "--format perfetto --agent gpu2 --from 20s --to 50s").json();
    let of = |phase: &str, name: &str| {
        Vec::from_iter(
            trace.as_array().unwrap().iter().filter(|e| e["ph"] == phase && e["name"] == name),
        )
    };
    let second = |entry: &Value| entry["ts"].as_u64().unwrap() / 1_000_000 % 86_400;
    assert_eq!(of("M", "process_name")[0]["args"]["name"], "node gpu2 (SIMULATED)");
    let frame = export(&version_1(), "--from 20s --to 20s").json();
    let first = of("C", "power.draw [watts]")[0];
    assert_eq!(
        (second(first), first["args"]["value"].as_f64()),
        (19, Some(value(&frame, "gpu2", "power.draw")))
    );
    assert_eq!(
        ["b", "e"].map(|phase| second(of(phase, "no value: power.draw [watts]")[0])),
        [29, 41]
    );
    assert_eq!(second(of("i", "vm_fault")[0]), 29);
}

#[test]
fn sigkill_keeps_what_was_written_and_append_goes_on_after_it() {
    let scratch = TempDir::new().unwrap();
    let file = scratch.path().join("file");
    let command = |more: &str| format!("{FAST} record {} {more}", file.display());
    let mut live = Run::new(&command("--agent gpu0 --format json")).stream();
    let seen: Vec<_> = (0..150).map(|_| live.frame()).collect();
    // An export may warn, since it and the kill can come in the middle of a write.
    let exported = || -> Vec<Value> {
        let printed = export(&file, "").output().stdout;
        serde_json::Deserializer::from_slice(&printed).into_iter().map(Result::unwrap).collect()
    };
    wait_until("the frames are on disk", || exported().len() >= seen.len());
    drop(live);
    let kept = exported();
    assert!(kept.starts_with(&seen));

    let before = fs::read(&file).unwrap();
    assert!(Run::new(&command("--count 1")).error(2).contains("exists; --force replaces it"));
    assert!(
        export(&file, &format!("--force --output {}", file.display()))
            .error(2)
            .contains("the recording itself")
    );
    Run::new(&command("--count 3 --append")).text();
    assert!(fs::read(&file).unwrap().starts_with(&before));
    assert_eq!(
        export(&file, "").output().stdout.iter().filter(|&&byte| byte == b'\n').count(),
        kept.len() + 3
    );

    fs::write(&file, "notes").unwrap();
    assert!(Run::new(&command("--count 1 --append")).error(2).contains("not a recording"));
    assert_eq!(fs::read_to_string(&file).unwrap(), "notes");
}

#[test]
fn a_recording_outlives_a_logout_and_its_reader_and_has_one_writer_and_one_machine() {
    let (scratch, mut nohup) = (TempDir::new().unwrap(), Command::new("nohup"));
    let file = scratch.path().join("file");
    let record = format!("{FAST} --agent gpu0 record {}", file.display());
    nohup.arg(BINARY);
    let mut live = Run::through(nohup, &format!("{record} --format json")).stream();
    live.frame();
    kill_process(Pid::from_child(&live.child), Signal::HUP).unwrap();
    // Nobody reads its output meanwhile, and a pipe holds far fewer frames than these.
    wait_until("the recording goes on", || {
        export(&file, "").output().stdout.iter().filter(|&&byte| byte == b'\n').count() > 100
    });
    for second in ["--append", "--force"] {
        assert!(Run::new(&format!("{record} {second}")).error(2).contains("is being written"));
    }
    assert_eq!(live.terminate(), Some(0));

    let before = fs::read(&file).unwrap();
    let real = format!("--interval 10ms record {} --append", file.display());
    assert!(Machine::empty().run(&real).error(2).contains("(simulated), so nothing of"));
    let onto_itself = format!("{record} --force --output {}", file.display());
    assert!(Run::new(&onto_itself).error(2).contains("the recording itself"));
    Run::new(&format!("{record} --force --output /proc/nowhere")).error(3);
    assert!(export(&file, "--alert gpu.busy>1").error(2).contains("to `record`"));
    assert!(fs::read(&file).unwrap() == before);

    let script = format!(r#""$0" {record} --force --count 40 --format json | head -c 1"#);
    let piped = Command::new("sh").args(["-c", &script, BINARY]).output().unwrap();
    assert!(String::from_utf8_lossy(&piped.stderr).contains("the recording goes on"));
    assert_eq!(export(&file, "").json_lines().len(), 40);
}

#[test]
fn record_says_what_it_could_not_measure() {
    let machine = Machine::empty();
    machine.add_gpu(5, 0x74a1);
    machine.add_kfd_node(5, 0, 90402, 1);
    let record =
        format!("record {}/file --force --interval 10ms --count 3", machine.path().display());
    let said = machine.run(&record).arg("--events").error(0);
    assert_eq!(said.matches("no driver events").count(), 1, "{said}");
    let said = Run::new(&format!("{record} --host dead --ssh false")).error(3);
    assert!(said.contains("nothing was measured on dead"), "{said}");
}

#[test]
fn a_full_disk_is_an_error_that_leaves_a_whole_recording() {
    let scratch = TempDir::new().unwrap();
    let (file, mut limited) = (scratch.path().join("file"), Command::new("sh"));
    limited.args(["-c", r#"ulimit -f 40; exec "$0" "$@""#, BINARY]);
    let error =
        Run::through(limited, &format!("{FAST} --agent gpu0 record {}", file.display())).error(3);
    assert!(error.contains("cannot write") && error.contains("File too large"), "{error}");
    assert!(!export(&file, "").json_lines().is_empty());
}

#[test]
fn a_damaged_block_costs_only_itself_with_a_warning() {
    let (scratch, mut bytes) = (TempDir::new().unwrap(), fs::read(version_1()).unwrap());
    bytes[100] ^= 1;
    fs::write(scratch.path().join("file"), bytes).unwrap();
    let output = export(&scratch.path().join("file"), "").output();
    assert!(
        output.status.success()
            && output.stdout == export(&version_1(), "--from 61s").output().stdout
    );
    let warning = String::from_utf8(output.stderr).unwrap();
    assert!(
        warning.contains("damaged bytes at the start, and 59 frames that built on them"),
        "{warning}"
    );
}

#[test]
fn replay_seeks_steps_changes_speed_and_jumps_to_events() {
    let mut pty =
        Pty::open(&format!("replay {} --from 00:01:10", version_1().display()), |_, _| ());
    pty.see(&["SIMULATED", "■ replay 00:01:10"]);
    pty.press("..,");
    pty.see(&["replay 00:01:11"]);
    pty.press("<");
    pty.see(&["replay 00:00:11"]);
    pty.see(&["gpu2", "unresponsive"]);
    pty.press("5/link_down\rn");
    pty.see(&["replay 00:00:51"]);
    pty.press("3");
    pty.see(&["gpu5", "down"]);
    pty.press("c");
    pty.see(&["cannot be changed in a replay"]);
    pty.press("++++++ ");
    pty.see(&["■ replay 00:02:09 UTC ×300"]);
    // A click on the left end of the seek bar.
    pty.press("\x1b[<0;22;29M\x1b[<0;22;29m");
    pty.see(&["replay 00:00:00"]);
    pty.press("q");
    pty.finish();
    assert!(
        Run::new(&format!("replay {}", version_1().display()))
            .error(2)
            .contains("needs a terminal")
    );
}

#[test]
fn the_key_records_the_history_already_held_and_what_follows() {
    let mut pty = Pty::open("--demo=faults --interval 50ms", |_, _| ());
    pty.press("5");
    pty.see(&["reset 1 began"]);
    pty.press("R");
    pty.see(&["● REC"]);
    pty.see(&["port 5 to gpu5 is down"]);
    pty.press("R");
    pty.see(&["Saved rocount-top-", ".rec"]);
    let file = fs::read_dir(pty.home()).unwrap().next().unwrap().unwrap().path();
    let text = export(&file, "").text();
    assert!(
        text.contains(r#""window":0,"#)
            && text.contains("reset 1 began")
            && text.contains("port 5 to gpu5 is down")
    );
}

#[test]
fn a_time_may_have_a_zone_and_a_bare_one_that_misses_hints_at_that() {
    let scratch = Machine::empty();
    let file = scratch.path().join("file");
    let record = "--demo --agent gpu0 record --interval 50ms --count 2 --format json";
    let live = Run::new(record).arg(&file).json_lines();
    let time: jiff::Timestamp = live[1]["time"].as_str().unwrap().parse().unwrap();
    let in_india =
        (time + jiff::SignedDuration::from_mins(330)).strftime("%H:%M:%S%.3f").to_string();
    let export =
        |from: String| Run::new("export").arg(&file).arg("--from").arg(from).env("TZ", "IST-5:30");
    for zone in ["+05:30", " local", " IST"] {
        assert_eq!(export(format!("{in_india}{zone}")).json_lines(), live[1..], "{zone}");
    }
    assert!(export(in_india).error(2).contains("is taken as UTC"));
}

#[test]
fn compact_and_wide_forms_have_a_line_for_each_gpu_and_no_number_for_a_gap() {
    let compact = Run::new("--demo=faults snapshot --format compact").text();
    let lines = Vec::from_iter(compact.lines());
    assert!(lines.len() == 8 && lines[0].starts_with("gpu0 busy=99% mem="), "{compact}");
    assert_eq!(
        lines[1],
        "gpu1 busy=- mem=- vram=- power=- temp=- verdict=asleep finding=- lost=- simulated"
    );

    let wide = Run::new("--demo=faults stream --interval 50ms --count 2 --format wide-csv").text();
    let mut reader = csv::Reader::from_reader(wide.as_bytes());
    let busy = reader.headers().unwrap().iter().position(|name| name == "gpu.busy").unwrap();
    let rows = Vec::from_iter(reader.records().map(Result::unwrap));
    assert_eq!((rows.len(), &rows[1][busy]), (16, ""));
    assert!(rows[8][busy].parse::<f64>().unwrap() > 90.0);
}
