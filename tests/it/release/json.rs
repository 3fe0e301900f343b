//! JSON fields, metric names and units, and every value that repeats from run to run.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::expected::{PROSE, assert_json, assert_lines, mask, repeatable, type_name};
use super::recordings::export;
use super::{Workspace, machines, parse, parse_lines, stdout, stdout_with_status};

pub const EVAL: &str = "eval data/inputs/counters.csv --arch gfx942 --xccs 8 --compute-units 304 \
    --defs data/inputs/counter_defs.yaml --define channels=reduce(TCC_HIT,sum)";

#[test]
fn snapshots_of_the_demo() {
    let workspace = Workspace::empty();
    let cases = [
        ("training", "--demo=training"),
        ("inference", "--demo=inference --seed 7 --agent gpu0,gpu7 --all"),
        ("partitions", "--demo=partitions --agent gpu3"),
        ("faults", "--demo=faults --alert power.draw>1"),
        ("no_window", "--demo --agent gpu0 --window 0"),
    ];
    for (name, flags) in cases {
        let frame = parse(&stdout(workspace.run(&format!("snapshot {flags}"))));
        assert_json(&format!("snapshot_{name}"), &repeatable(frame));
    }
}

#[test]
fn the_metrics_of_each_built_in_preset() {
    let workspace = Workspace::empty();
    let mut lines = BTreeSet::new();
    for preset in ["overview", "compute", "memory", "cache", "roofline"] {
        let frame =
            parse(&stdout(workspace.run("snapshot --demo --agent gpu0 --preset").arg(preset)));
        for (name, reading) in frame["agents"][0]["metrics"].as_object().unwrap() {
            lines.insert(format!("{preset} {name} {}", reading["unit"].as_str().unwrap()));
        }
    }
    assert_lines("presets", &lines);
}

#[test]
fn a_stream_of_the_demo() {
    let workspace = Workspace::empty();
    let frames = stdout(workspace.run("stream --demo --agent gpu5 --interval 500ms --count 2"));
    let frames = parse_lines(&frames);
    let time = frames[0]["time"].as_str().unwrap();
    assert_eq!(time.replace(|c: char| c.is_ascii_digit(), "0"), "0000-00-00T00:00:00.000Z");
    assert_json("stream", &repeatable(frames));
}

#[test]
fn the_sensors_of_each_vendor() {
    let cases = [
        ("amd", machines::amd(), "gpu0,gpu1"),
        ("amd_tables", machines::amd_tables(), "gpu0,gpu1,gpu2,gpu3"),
        ("nvidia", machines::nvidia(), "gpu0,gpu1"),
    ];
    for (name, workspace, agents) in cases {
        let run = workspace.run("snapshot --root . --all --window 0 --agent").arg(agents);
        let frame = mask(repeatable(parse(&stdout(run))), &["host"]);
        assert_json(&format!("snapshot_{name}"), &frame);
    }
}

/// Turns an array of objects into one object, so that entries may be added or reordered.
fn keyed_by(key: &str, entries: &Value) -> Value {
    let mut object = Map::new();
    for entry in entries.as_array().unwrap() {
        object.insert(entry[key].as_str().unwrap().into(), entry.clone());
    }
    object.into()
}

fn listing(workspace: &Workspace, flags: &str) -> Value {
    let mut listing = parse(&stdout(workspace.run(&format!("list --format json {flags}"))));
    for agent in listing["agents"].as_array_mut().unwrap() {
        agent["metrics"] = keyed_by("name", &agent["metrics"]);
    }
    // A formula may be rewritten. Its results are pinned by `eval` and the demo.
    mask(mask(listing, &PROSE), &["expression"])
}

#[test]
fn the_metrics_that_list_gives() {
    let cases = [
        ("demo", Workspace::empty(), "--demo --agent gpu0"),
        ("amd", machines::amd(), "--root . --agent gpu0,gpu1.0"),
        ("amd_tables", machines::amd_tables(), "--root . --agent gpu0,gpu1,gpu2,gpu3"),
        ("nvidia", machines::nvidia(), "--root . --agent gpu0"),
        ("defs", Workspace::empty(), "--arch gfx942 --defs data/inputs/counter_defs.yaml"),
    ];
    for (name, workspace, flags) in cases {
        assert_json(&format!("list_{name}"), &listing(&workspace, flags));
    }
}

/// Adds `AGENT METRIC UNIT` for each metric of the listing's only agent.
fn add_names_and_units(listing: &Value, lines: &mut BTreeSet<String>) {
    let agent = &listing["agents"][0];
    let id = agent["id"].as_str().unwrap();
    for (name, metric) in agent["metrics"].as_object().unwrap() {
        lines.insert(format!("{id} {name} {}", metric["unit"].as_str().unwrap()));
    }
}

#[test]
fn the_metrics_of_each_architecture() {
    let workspace = Workspace::empty();
    let mut lines = BTreeSet::new();
    for arch in [
        "gfx908", "gfx940", "gfx1151", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100",
        "gfx1201",
    ] {
        add_names_and_units(&listing(&workspace, &format!("--arch {arch}")), &mut lines);
    }
    assert_lines("list_architectures", &lines);
}

/// The rest of the CPU's listing depends on the machine that runs the test.
#[test]
fn the_names_and_units_of_the_cpus_metrics() {
    let mut lines = BTreeSet::new();
    add_names_and_units(&listing(&machines::amd(), "--root . --agent cpu"), &mut lines);
    assert_lines("list_cpu", &lines);
}

#[test]
fn eval() {
    let dispatches = parse_lines(&stdout(Workspace::empty().run(EVAL)));
    assert_json("eval", &mask(dispatches, &PROSE));
}

/// A mean weighted by time differs in its last digits from run to run.
fn round_numbers(value: &mut Value) {
    match value {
        Value::Number(number) => *value = json!((number.as_f64().unwrap() * 1e3).round() / 1e3),
        Value::Array(entries) => entries.iter_mut().for_each(round_numbers),
        Value::Object(fields) => fields.values_mut().for_each(round_numbers),
        _ => {}
    }
}

#[test]
fn stat() {
    let workspace = machines::amd();
    let arguments = "stat --root . --agent gpu0 --format json --repeat 2 --rerun \
        --expect-file data/inputs/expectations.txt --expect power.draw>500 --expect temp.edge>1 \
        -- sleep 0.3";
    let mut frame = repeatable(parse(&stdout_with_status(workspace.run(arguments), &[1])));
    round_numbers(&mut frame);
    // Energy depends on how long the command took.
    let metrics = &mut frame["agents"][0]["metrics"];
    metrics["energy"] = mask(metrics["energy"].take(), &["value"]);
    assert_json("stat", &mask(frame, &["host", "window", "stddev"]));
}

/// Whether a check passes depends on the machine, so only names and types are pinned.
#[test]
fn doctor_and_selftest() {
    let mut lines = BTreeSet::new();
    for (vendor, workspace) in [("amd", machines::amd()), ("nvidia", machines::nvidia())] {
        for command in ["doctor", "selftest"] {
            let output = workspace.run("--root . --format json").arg(command).output();
            let report: Value = serde_json::from_slice(&output.stdout).unwrap();
            assert_eq!(report["schema"], 1);
            assert!(report["version"].is_string() && report["kernel"].is_string(), "{report}");
            let passed = report["passed"].as_bool().unwrap();
            assert_eq!(output.status.code(), Some(if passed { 0 } else { 1 }));
            for check in report["checks"].as_array().unwrap() {
                assert_check_fields(check);
                if check["agent"] == "gpu0" {
                    lines.insert(format!("{vendor} {command} {}", check["name"].as_str().unwrap()));
                }
            }
        }
    }
    assert_lines("checks", &lines);
}

fn assert_check_fields(check: &Value) {
    let status = check["status"].as_str().unwrap();
    assert!(["pass", "warning", "fail", "skipped"].contains(&status), "{check}");
    assert!(check["name"].is_string() && check["detail"].is_string(), "{check}");
    for field in ["agent", "fix"] {
        let found = check.get(field).map(type_name);
        assert!(matches!(found, Some("<string>" | "<null>")), "{field} in {check}");
    }
}

#[test]
fn junit_elements_and_attributes() {
    let arguments = "stat --root . --agent gpu0 --format junit --expect vram.used==1073741824 \
        --expect gpu.busy==1 -- true";
    let xml = stdout_with_status(machines::amd().run(arguments), &[1]);
    for part in [
        "<testsuites>",
        r#"<testsuite name="rocount-top stat" tests="2" failures="1" skipped="0""#,
        r#"<testcase classname="gpu0" name="vram.used==1073741824""#,
        "<system-out>",
        "<failure message=",
    ] {
        assert!(xml.contains(part), "no {part} in {xml}");
    }
}

#[test]
fn perfetto_traces() {
    for name in ["inference", "lost_host"] {
        let entries = mask(parse(&export(name, "--format perfetto")), &PROSE);
        assert_json(&format!("perfetto_{name}"), &json!({"rows": entries}));
    }
}
