//! Formats, files and refusals, on the demo.

use std::fs;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::{Machine, Run, agent, assert_near, gap, value};

#[test]
fn a_counter_file_may_name_counters_that_this_chip_lacks() {
    let scratch = Machine::empty();
    let snapshot = |text: &str| {
        scratch.write("input.txt", text);
        Run::new("--demo snapshot --pmc-file").arg(scratch.path().join("input.txt"))
    };
    let output = snapshot("pmc: SQ_WAVES\npmc: CU_OCCUPANCY\n").output();
    let frame: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(value(&frame, "gpu0", "SQ_WAVES") > 0.0);
    assert!(String::from_utf8_lossy(&output.stderr).contains("no agent has them: CU_OCCUPANCY"));
    assert!(snapshot("pmc: SQ_WAVEZ\n").error(2).contains("SQ_WAVES"));
}

#[test]
fn a_frame_has_the_documented_shape() {
    let frame = Run::new("--demo snapshot").json();
    assert_eq!(
        [&frame["schema"], &frame["simulated"], &frame["events"][0]["kind"]],
        [&json!(1), &json!(true), &json!("throttle_begin")]
    );
    assert!(humantime::parse_rfc3339(frame["time"].as_str().unwrap()).is_ok());
    let gpu = agent(&frame, "gpu2");
    let identity =
        ["kind", "arch", "pci", "parent", "hip_index", "state"].map(|key| gpu[key].clone());
    assert_eq!(json!(identity), json!(["gpu", "gfx942", "0000:47:00.0", null, 2, "active"]));
    assert_eq!(
        gpu["metrics"]["temp.edge"],
        json!({"value": null, "unit": "celsius", "gap": "unsupported"})
    );
    assert_eq!(gpu["metrics"]["SQ_WAVES"]["coverage"], 1);
    assert_eq!(gpu["metrics"]["xgmi.tx"]["instances"][0]["at"], json!({"link": 1}));
}

#[test]
fn the_demo_repeats_for_a_seed_and_its_numbers_agree() {
    let agents = |arguments| Run::new(arguments).json()["agents"].take();
    assert_eq!(agents("--demo snapshot"), agents("snapshot --demo=training"));
    assert_ne!(agents("--demo snapshot"), agents("--demo --seed 1 snapshot"));

    let frame = Run::new("--demo=inference --pmc mem.total,GRBM_COUNT snapshot").json();
    let of = |metric| value(&frame, "gpu0", metric);
    assert_near(100.0 * of("mem.total") / 5.3248e12, of("mem.busy"), 0.03);
    assert_near(of("GRBM_COUNT"), of("clock.gfx"), 0.01);
    assert!(
        of("power.draw") > value(&frame, "gpu7", "power.draw")
            && of("power.draw") <= of("power.cap")
    );
}

#[test]
fn the_demos_other_scenarios_show_partitions_and_faults() {
    let split = Run::new("--demo=partitions snapshot").json();
    assert_eq!(split["agents"].as_array().unwrap().len(), 8 + 64);
    let faults = Run::new("--demo=faults snapshot").json();
    let states = ["gpu0", "gpu1", "gpu2", "gpu6"].map(|id| agent(&faults, id)["state"].clone());
    assert_eq!(states, ["active", "asleep", "unresponsive", "gone"]);
}

#[test]
fn every_export_of_the_demo_is_labelled() {
    for command in ["snapshot", "stream --count 1 --interval 10ms", "list"] {
        for (format, label) in
            [("json", r#""simulated":true"#), ("csv", ",true,"), ("text", "SIMULATED")]
        {
            assert!(
                Run::new(&format!("--demo {command} --format {format}")).text().contains(label)
            );
        }
    }
}

#[test]
fn csv_and_text_carry_the_same_frame_as_json() {
    let frame = Run::new("--demo snapshot").json();
    let sheet = Run::new("--demo snapshot --format csv").text();
    let mut rows = csv::Reader::from_reader(sheet.as_bytes());
    let whole = rows.records().map(Result::unwrap).filter(|row| row[6].is_empty());
    let mut count = 0;
    let mut events = frame["events"].as_array().unwrap().iter();
    for row in whole {
        let own = agent(&frame, &row[3]);
        let reading = match row[5].split_once('.') {
            Some(("process", metric)) => &own["processes"][0]["metrics"][metric],
            Some(("event", kind)) => {
                let event = events.next().unwrap();
                assert_eq!([&event["kind"], &event["message"]], [kind, &row[11]]);
                continue;
            }
            _ => &own["metrics"][&row[5]],
        };
        assert_eq!(row[10], *reading["gap"].as_str().unwrap_or_default());
        assert_near(
            row[7].parse().unwrap_or(-1.0),
            reading["value"].as_f64().unwrap_or(-1.0),
            1e-12,
        );
        count += 1;
    }
    let size = |holder: &serde_json::Value| holder["metrics"].as_object().unwrap().len();
    let gpu = agent(&frame, "gpu0");
    assert_eq!((count, events.len()), (8 * (size(gpu) + size(&gpu["processes"][0])), 0));
    let power = format!("{} W  of 750 W", value(&frame, "gpu0", "power.draw"));
    assert!(Run::new("--demo --agent gpu0").text().contains(&power));
}

#[test]
fn a_window_of_zero_gives_gauges_only() {
    let frame = Run::new("--demo snapshot --window 0").json();
    let gaps = ["power.draw", "xgmi.tx", "SQ_WAVES"].map(|metric| gap(&frame, "gpu0", metric));
    assert_eq!(gaps, [None, Some("not_scheduled"), Some("not_scheduled")]);
}

#[test]
fn a_stream_ends_by_count_duration_signal_or_closed_pipe() {
    let stream =
        |more: &str| Run::new(&format!("--demo --agent gpu0 stream --interval 20ms {more}"));
    assert_eq!(stream("--count 3").json_lines().len(), 3);
    let windows =
        stream("--duration 100ms").json_lines().into_iter().map(|f| f["window"].as_f64().unwrap());
    assert!(windows.sum::<f64>() > 0.099);
    assert_eq!(stream("--count 3 --format csv").text().matches("time,host").count(), 1);

    let mut running = stream("").stream();
    running.frame();
    assert_eq!(running.terminate(), Some(0));

    let mut child = stream("").0.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty());
}

#[test]
fn list_gives_each_agents_catalogue() {
    let listing = Run::new("--demo --agent gpu1 list l2.h --format json").json();
    let [metric] = &agent(&listing, "gpu1")["metrics"].as_array().unwrap()[..] else {
        panic!("{listing}")
    };
    assert_eq!(
        [&metric["name"], &metric["unit"], &metric["block"]],
        ["l2.hit", "percent", "Caches"]
    );
    assert!(metric["expression"].as_str().unwrap().contains("TCC_MISS"));
    assert_eq!(
        Run::new("--demo list TCC_HIT --format json").json()["agents"][0]["metrics"][0]["instance_count"],
        128
    );
}

#[test]
fn an_output_file_is_not_replaced_unasked() {
    let scratch = Machine::empty();
    let path = scratch.path().join("out.json");
    for command in ["snapshot", "stream --count 1 --interval 10ms", "list --format json"] {
        let run = |more: &str| Run::new(&format!("--demo {command} {more} --output")).arg(&path);
        fs::write(&path, "precious").unwrap();
        assert!(run("").error(2).contains("out.json exists; --force"));
        assert_eq!(fs::read_to_string(&path).unwrap(), "precious");
        assert_eq!(run("--force").text(), "");
        assert!(
            serde_json::from_slice::<Value>(&fs::read(&path).unwrap()).unwrap()["agents"]
                .is_array()
        );
    }
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 1);
}

#[test]
fn a_write_that_fails_midway_leaves_only_whole_frames() {
    let scratch = Machine::empty();
    let limited = |blocks: u32, arguments: &str, file: &str| {
        let mut shell = Command::new("sh");
        shell.args([
            "-c",
            &format!(r#"ulimit -f {blocks}; exec "$0" "$@""#),
            env!("CARGO_BIN_EXE_rocount-top"),
        ]);
        Run::through(shell, &format!("--demo --agent gpu0 {arguments} --output"))
            .arg(scratch.path().join(file))
    };
    assert!(limited(1, "snapshot", "one.json").error(3).contains("cannot write"));
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);

    assert!(limited(40, "stream --interval 10ms", "many.json").error(3).contains("cannot write"));
    let written = fs::read_to_string(scratch.path().join("many.json")).unwrap();
    assert!(
        written.ends_with('\n')
            && written.lines().all(|line| serde_json::from_str::<Value>(line).is_ok())
    );
}

#[test]
fn an_unknown_name_is_refused_with_the_nearest_match() {
    let scratch = Machine::empty();
    scratch.write("rocount-top/config.toml", "intreval = '1s'");
    scratch.write("keys.toml", "[keys]\nquiet = 'x'");
    let keys = format!("--config {}/keys.toml", scratch.path().display());
    let cases = [
        ("--pmc SQ_WAVS", "metric 'SQ_WAVS'; the nearest is 'SQ_WAVES'"),
        ("--pmc energy", "only a whole run has 'energy'"),
        ("--agent gpu0,gup3", "agent 'gup3'; the nearest is 'gpu3'"),
        ("--theme drak", "theme 'drak'; the nearest is 'dark'"),
        ("--preset rooflin", "preset 'rooflin'; the nearest is 'roofline'"),
        (&keys, "action 'quiet'; the nearest is 'quit'"),
    ];
    for (arguments, expected) in cases {
        let error = Run::new(&format!("--demo snapshot {arguments}")).error(2);
        assert!(error.contains(expected), "{error}");
    }
    let error = Run::new("--demo list").env("XDG_CONFIG_HOME", scratch.path()).error(2);
    assert!(error.contains("config.toml: unknown key 'intreval'; the nearest is 'interval'"));
    assert!(Run::new("--root /nonexistent").error(2).contains("not a directory"));
    assert!(Run::new("--interval 1ms stream").error(2).contains("10ms"));
}

#[test]
fn the_log_names_devices_and_gaps_once_and_is_appended_to() {
    let machine = Machine::empty();
    machine.add_gpu(3, 0x744c);
    machine.set(3, "product_name", "Odd \x1b[31mcard\n");
    let log = machine.path().join("log.txt");
    let run = |arguments: &str| machine.run(arguments).arg("--log").arg(&log);
    assert_eq!(run("stream --interval 20ms --count 5").json_lines().len(), 5);
    assert!(run("snapshot --pmc gpu.bsuy").error(2).contains("gpu.busy"));

    let text = std::fs::read_to_string(&log).unwrap();
    let (first, second) = text.rsplit_once(" started ").unwrap();
    assert!(first.contains("opening a device agent=gpu0") && !text.contains('\x1b'), "{text}");
    assert_eq!(first.matches("no value agent=gpu0 metric=\"xgmi.tx\"").count(), 1, "{text}");
    assert!(second.contains("unknown metric 'gpu.bsuy'"), "{text}");
    assert!(run("record --force --count 1").arg(&log).error(2).contains("the recording itself"));
    assert!(run("export").arg(&log).error(2).contains("the recording itself"));
    assert_eq!(std::fs::read_to_string(&log).unwrap(), text);
    assert!(
        machine.run("snapshot --log /nonexistent/log").error(2).contains("--log: cannot write")
    );
}

#[test]
fn a_flag_that_has_no_effect_gets_a_warning_and_no_place_in_the_help() {
    for (arguments, warning) in [
        ("--demo snapshot --interval 5s", "--interval has no effect on snapshot; see --window"),
        ("--demo --theme mono list", "--theme has no effect on list"),
        ("snapshot --agent cpu --seed 3", "--seed has no effect without --demo"),
        ("--demo snapshot --force", "--force has no effect without --output"),
        (
            "--demo stream --count 1 --interval 10ms --metric-names amd",
            "--metric-names has no effect without --format prometheus",
        ),
        ("schema --format csv", "--format has no effect on schema"),
    ] {
        let output = Run::new(arguments).output();
        assert!(output.status.success());
        assert_eq!(String::from_utf8_lossy(&output.stderr), format!("rocount-top: {warning}\n"));
    }
    let help = Run::new("export --help").text();
    assert!(help.contains("--format") && help.contains("--from") && !help.contains("--pmc"));
    assert!(Run::new("stream --help").text().contains("--pmc"));
}

#[test]
fn messages_name_nothing_internal() {
    assert!(!Run::new("remote").error(2).contains("__"));
    for flag in ["--alert", "--expect"] {
        let said = Run::new(&format!("--demo stat {flag} gpu.bsuy>1 true")).error(2);
        assert!(said.starts_with("rocount-top: 'gpu.bsuy>1': column 1: unknown name"), "{said}");
    }
}

#[test]
fn the_guides_example_preset_works_on_the_demo() {
    let guide =
        std::fs::read_to_string(crate::support::repository().join("docs/guide.md")).unwrap();
    let (_, after) = guide.split_once("`presets/NAME.toml`").unwrap();
    let home = Machine::empty();
    home.write(
        "rocount-top/presets/mine.toml",
        after.split("```").nth(1).unwrap().trim_start_matches("toml"),
    );
    let output =
        Run::new("--demo snapshot --preset mine").env("XDG_CONFIG_HOME", home.path()).output();
    assert!(String::from_utf8_lossy(&output.stdout).contains("l2.hit"), "{output:?}");
}
