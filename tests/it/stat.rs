//! `stat`, its expectations, and the library's API.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::{
    Machine, Rocm, Run, agent, assert_near, assert_total_covers_the_run, gap, need_perf_events,
    repository, skip, value, wait_until,
};

/// A program that touches as many pages as its argument says, half of them in a child.
fn toucher(scratch: &Machine) -> PathBuf {
    let program = scratch.path().join("touch_pages");
    let source = repository().join("tests/stand_ins/touch_pages.c");
    assert!(Command::new("cc").arg("-o").args([&program, &source]).status().unwrap().success());
    program
}

fn shell(run: Run, script: &str) -> Run {
    run.arg("--").arg("sh").arg("-c").arg(script)
}

/// A command that the stand-in SDK counts as one dispatch on its first GPU, and that then takes a while.
const DISPATCH: &str =
    r#"echo "$$ 0 16384 8388608 4194304" >> "$STAND_IN_DIR/dispatches"; sleep 0.4"#;

fn idle_mi300x() -> Rocm {
    let rocm = Rocm::mi300x(&[(5, &[8])]);
    rocm.machine.set(5, "gpu_busy_percent", "0\n");
    rocm
}

#[test]
fn page_faults_agree_with_perf_stat() {
    let Some(()) = need_perf_events() else { return };
    let scratch = Machine::empty();
    let program = toucher(&scratch);
    let Ok(perf) = Command::new("perf")
        .args(["stat", "-x,", "-e", "page-faults"])
        .arg(&program)
        .arg("40000")
        .output()
    else {
        return skip("perf is not installed").unwrap_or(());
    };
    let theirs: f64 =
        String::from_utf8(perf.stderr).unwrap().split(',').next().unwrap().trim().parse().unwrap();
    let frame = Run::new("stat --agent cpu --format json --").arg(&program).arg("40000").json();
    println!("perf stat: {theirs}, ours: {}", value(&frame, "cpu", "cpu.page_faults"));
    assert_near(value(&frame, "cpu", "cpu.page_faults"), theirs, 0.01);
    assert_near(theirs, 40_000.0, 0.01);
    let reading = &agent(&frame, "cpu")["metrics"]["cpu.page_faults"];
    assert_eq!([&reading["unit"], &reading["coverage"]], [&json!("count"), &json!(1)]);
}

#[test]
fn repeats_keep_the_events_of_every_run() {
    let run = Run::new("--demo stat --agent gpu0 --repeat 2 --alert power.draw>1 --format json");
    let frame = shell(run, "sleep 0.2").json();
    assert!(frame["events"].as_array().unwrap().iter().any(|event| event["kind"] == "alert"));
}

#[test]
fn repeats_give_the_mean_and_the_spread() {
    let rocm = idle_mi300x();
    let growing = r#"echo x >> "$STAND_IN_DIR/runs"; echo "$$ 0 $(wc -l < "$STAND_IN_DIR/runs")00 0 0" >> "$STAND_IN_DIR/dispatches""#;
    let frame =
        shell(rocm.run("stat --pmc SQ_WAVES --repeat 3 --format json"), growing).costly_json();
    let waves = &agent(&frame, "gpu0")["metrics"]["SQ_WAVES"];
    assert_eq!(json!([frame["runs"], waves["value"], waves["stddev"]]), json!([3, 200, 100]));
    rocm.assert_used_well();
}

#[test]
fn several_passes_are_an_estimate_or_with_rerun_exact() {
    let rocm = idle_mi300x();
    let frame = shell(rocm.run("stat --pmc SQ_WAVES,mem.total --rerun --format json"), DISPATCH)
        .costly_json();
    let total = &agent(&frame, "gpu0")["metrics"]["mem.total"];
    assert_eq!(
        json!([total["value"], total["unit"], total["coverage"]]),
        json!([12_582_912, "bytes", 1])
    );
    assert_eq!(value(&frame, "gpu0", "SQ_WAVES"), 16_384.0);
    assert_eq!(rocm.logged("start").len(), 2);
    assert!(agent(&frame, "gpu0")["notes"][0].as_str().unwrap().contains("device-wide"));

    rocm.machine.write("rates", "SQ_WAVE_CYCLES 1e6\nTCC_EA0_RDREQ 1e6\nTCC_EA0_WRREQ 2e6\n");
    let frame = assert_total_covers_the_run("mem.total", 128e6, || {
        shell(rocm.run("stat --pmc mem.total --format json"), "sleep 1").costly_json()
    });
    assert!(agent(&frame, "gpu0")["metrics"]["mem.total"]["coverage"].as_f64().unwrap() < 0.7);
    rocm.assert_used_well();
}

#[test]
fn energy_and_peak_memory_cover_the_run() {
    let machine = Machine::empty();
    machine.add_gpu(3, 0x744c);
    let used = machine.device(3).join("mem_info_vram_used");
    machine.set(3, "mem_info_vram_used", "5000000000\n");
    let script = format!("echo 1000 > {}; sleep 0.3", used.display());
    let frame = shell(machine.run("stat --format json"), &script).json();
    assert_eq!(value(&frame, "gpu0", "vram.peak"), 5e9);
    assert_near(value(&frame, "gpu0", "energy"), 120.0 * frame["window"].as_f64().unwrap(), 1e-6);
}

#[test]
fn expectations_decide_the_exit_status_in_every_format() {
    let rocm = idle_mi300x();
    rocm.machine.write("checks.txt", "\u{feff}# Waves\r\nSQ_WAVES == 16384\r\n\r\n gpu0: mem.read/SQ_WAVES > 520 +- 2% # bytes\r\nTCC_HIT\r\n");
    let stat = |format: &str, more: &str| {
        let run = rocm
            .run(&format!("stat --format {format} --expect-file"))
            .arg(rocm.machine.path().join("checks.txt"));
        let output =
            shell(run.arg("--expect").arg(more), &format!("echo noise; {DISPATCH}")).output();
        (output.status.code(), String::from_utf8(output.stdout).unwrap())
    };
    let (status, text) = stat("text", "energy > 0");
    assert_eq!(status, Some(0), "{text}");
    assert!(
        text.contains("SQ_WAVES == 16384")
            && text.contains("expected 520, measured 512")
            && text.contains("TCC_HIT")
    );

    let (status, text) = stat("json", "fan.speed < 1");
    let last = serde_json::from_str::<Value>(&text).unwrap()["expectations"][2].take();
    assert_eq!(
        json!([status, last["passed"], last["gap"], last["expected"]]),
        json!([1, false, "unsupported", 1])
    );

    let (status, xml) = stat("junit", "SQ_WAVES < 5");
    assert_eq!(status, Some(1));
    assert!(xml.starts_with("<?xml") && xml.contains(r#"tests="3" failures="1""#));
    assert!(
        xml.contains(r#"name="SQ_WAVES &lt; 5"><failure message="expected 5, measured 16384"/>"#)
    );
}

#[test]
fn a_bad_expectation_is_refused_before_the_command_runs() {
    for (text, cause) in [
        ("SQ_WAVS > 0", "the nearest is 'SQ_WAVES'"),
        ("SQ_WAVES = 1", "expected =="),
        ("1 > (2", "column 3"),
    ] {
        let error = shell(Run::new("--demo stat --expect").arg(text), "echo ran").error(2);
        assert!(error.contains(cause), "{error}");
    }
    assert!(
        Run::new("--demo stat -- /no/such/program")
            .error(2)
            .contains("cannot run /no/such/program")
    );
}

#[test]
fn the_commands_failure_is_passed_on_and_signals_reach_it() {
    assert_eq!(
        shell(Run::new("--demo stat --repeat 5 --expect 1>2"), "exit 7").output().status.code(),
        Some(7)
    );

    let rocm = idle_mi300x();
    let script = r#"touch "$STAND_IN_DIR/ready"; exec sleep 600"#;
    let Run(mut command) = shell(rocm.run("stat --pmc SQ_WAVES --repeat 9 --format json"), script);
    let child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the command runs", || fs::exists(rocm.machine.path().join("ready")).unwrap());
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(128 + 15));
    assert_eq!(gap(&serde_json::from_slice(&output.stdout).unwrap(), "gpu0", "SQ_WAVES"), None);
    rocm.assert_used_well();
}

#[test]
fn link_counters_are_totalled_too() {
    let Some(machine) = need_perf_events().and_then(|()| Machine::captured("mi50-2-softpmu"))
    else {
        return;
    };
    assert_total_covers_the_run("xgmi.tx", 32e9, || {
        shell(machine.run("stat --agent gpu0 --format json"), "sleep 1").json()
    });
}

#[test]
fn the_api_counts_around_a_closure() {
    let Some(()) = need_perf_events() else { return };
    let scratch = Machine::empty();
    let (machine, program) = (rocount_top::Machine::at_root(scratch.path()), toucher(&scratch));
    assert!(
        machine.agents().unwrap()[0].metrics.iter().any(|metric| metric.name == "cpu.page_faults")
    );

    let work = || Command::new(&program).arg("40000").status().unwrap();
    let (status, counts) = machine.collect(&["cpu.page_faults"], work).unwrap();
    assert!(status.success());
    assert_near(counts["cpu"]["cpu.page_faults"].clone().unwrap(), 40_000.0, 0.01);
    assert!(
        machine
            .collect(&["cpu.page_fault"], || ())
            .unwrap_err()
            .to_string()
            .contains("the nearest is")
    );
}

/// The test runs itself again, as a host program that is not our binary and has its own variables.
#[test]
fn the_api_finds_a_worker_for_gpu_counters() {
    if let Some(root) = std::env::var_os("STAND_IN_DIR") {
        let work = || Command::new("sh").args(["-c", DISPATCH]).status().unwrap();
        let (_, counts) = rocount_top::Machine::at_root(root)
            .only(&["gpu0"])
            .collect(&["SQ_WAVES"], work)
            .unwrap();
        return println!(
            "counted {:?}",
            counts["gpu0"]["SQ_WAVES"].as_ref().map_err(ToString::to_string)
        );
    }
    let rocm = idle_mi300x();
    let host = |worker: &str| {
        let mut host = Command::new(std::env::current_exe().unwrap());
        host.args(["the_api_finds_a_worker", "--nocapture"]).env("ROCOUNT_TOP_WORKER", worker);
        host.envs(["STAND_IN_DIR", "ROCM_PATH"].map(|name| (name, rocm.machine.path())));
        String::from_utf8(host.output().unwrap().stdout).unwrap()
    };
    assert!(host(env!("CARGO_BIN_EXE_rocount-top")).contains("counted Ok(16384.0)"));
    assert!(host("/nonexistent").contains("needs the program rocount-top"));
}

#[test]
fn alerts_are_checked_before_the_run_and_its_events_are_all_kept() {
    let stat = |alert| {
        Run::new("--demo stat --format json --alert").arg(alert).arg("--").arg("sleep").arg("0.3")
    };
    assert!(stat("gpu.bsuy > 1").error(2).contains("the nearest is 'gpu.busy'"));
    let frame = stat("gpu0: power.draw > 1").json();
    let alerts =
        frame["events"].as_array().unwrap().iter().filter(|event| event["kind"] == "alert");
    assert_eq!(alerts.count(), 1, "{}", frame["events"]);
}

#[tokio::test]
async fn the_library_works_inside_an_async_runtime() {
    let machine = rocount_top::Machine::local().only(&["cpu"]);
    assert_eq!(machine.agents().unwrap()[0].id, "cpu");
    let (answer, counts) = machine.collect(&["cpu.page_faults"], || 42).unwrap();
    assert!(answer == 42 && counts["cpu"].contains_key("cpu.page_faults"));
}
