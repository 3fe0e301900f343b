//! `record -- COMMAND`, `mark` and `report`.

mod manual;
mod page;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{BINARY, Machine, Node, Run, agent, assert_near, repository, value};

/// Records `script` on the demo.
fn recorded(scratch: &Machine, name: &str, flags: &str, script: &str) -> PathBuf {
    let file = scratch.path().join(name);
    let run =
        Run::new(&format!("{flags} record")).arg(&file).arg("--").arg("sh").arg("-c").arg(script);
    assert!(run.env("TOP", BINARY).output().status.success());
    file
}

fn report(flags: &str, file: &Path) -> Value {
    let report = Run::new(&format!("report --format json {flags}")).arg(file).json();
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("report.json", Run::new("schema report").json()).unwrap();
    let schema = compiler.compile("report.json", &mut schemas).unwrap();
    if let Err(error) = schemas.validate(&report, schema) {
        panic!("{error:#}");
    }
    report
}

fn planted(name: &str) -> PathBuf {
    repository().join(format!("tests/h100/planted/recordings/{name}.rec"))
}

#[test]
fn a_command_is_recorded_with_its_marks_and_its_status() {
    let scratch = Machine::empty();
    let script =
        "$TOP mark load; sleep 0.5; $TOP mark ' Train '; sleep 3.5; $TOP mark load; exit 7";
    let run =
        Run::new("--demo=problems --agent gpu0 --stacks record").arg(scratch.path().join("%j-%%h"));
    let output = run
        .arg("--")
        .arg("sh")
        .arg("-c")
        .arg(script)
        .env("TOP", BINARY)
        .env("SLURM_JOB_ID", "42")
        .output();
    assert_eq!(output.status.code(), Some(7));

    let file = scratch.path().join("42-%h");
    let whole = report("", &file);
    let marked =
        whole["phases"].as_array().unwrap().iter().filter(|phase| phase["kind"] == "marked");
    assert_eq!(
        json!(Vec::from_iter(marked.map(|it| [&it["name"], &it["count"]]))),
        json!([["load", 2], ["Train", 1]])
    );
    let first = &whole["findings"][0];
    assert_eq!(
        json!([whole["exit_status"], first["kind"], first["where"][0]["function"]]),
        json!([7, "input_starved", "load_batch"])
    );
    let seconds = |report: &Value| report["duration_seconds"].as_f64().unwrap();
    assert!((3.5..seconds(&whole) - 0.49).contains(&seconds(&report("--phase train", &file))));
    assert!(
        Run::new("report --phase trian").arg(&file).error(2).contains("the nearest is 'Train'")
    );
}

#[test]
fn elsewhere_a_mark_does_nothing_and_a_command_that_cannot_run_is_an_error() {
    assert_eq!(Run::new("mark train").text(), "");
    let scratch = Machine::empty();
    let file = scratch.path().join("%j.rec");
    let mut run = Run::new("--demo record").arg(&file).arg("--").arg("true");
    run.0.env_remove("SLURM_JOB_ID");
    assert!(run.error(2).contains("SLURM_JOB_ID is not set"));
    let run =
        Run::new("--demo record").arg(scratch.path().join("a")).arg("--").arg("/no/such/program");
    assert!(run.error(2).contains("cannot run"));
}

#[test]
fn only_the_commands_own_gpus_count() {
    let node = Node::new(60);
    node.machine.add_gpu(6, 0x74a1);
    node.machine.add_kfd_node(6, 0, 90402, 8);
    let other = node.start("sleeps");
    // The command lists itself on the second GPU, as the driver would.
    node.machine.add_kfd_process(999_999, 6 << 8, 1 << 30);
    let script = "exec 3< dev/kfd; mv listing sys/class/kfd/kfd/proc/$$; sleep 3";
    fs::rename(
        node.machine.path().join("sys/class/kfd/kfd/proc/999999"),
        node.machine.path().join("listing"),
    )
    .unwrap();
    let mut run = node.machine.run("record run.rec -- sh -c").arg(script);
    run.0.current_dir(node.machine.path());
    assert!(run.output().status.success());
    drop(other);
    let host = report("", &node.machine.path().join("run.rec"))["hosts"][0].take();
    assert_eq!(json!([host["agents"][0]["id"], host["agents"][1]]), json!(["gpu1", null]));
}

#[test]
fn stat_and_why_judge_only_the_phase_that_is_asked_for() {
    let script = "put() { echo $1 > new; mv new $DEVICE/gpu_busy_percent; }
        sleep 1; put 90; sleep 2; put 0; sleep 0.3; $TOP mark rest; sleep 0.5";
    let run = |command: &str| {
        let node = Node::new(0);
        let mut run = node.machine.run(&format!("{command} --format json -- sh -c")).arg(script);
        run.0.current_dir(node.machine.path());
        run.env("DEVICE", node.machine.device(5)).env("TOP", BINARY).output()
    };
    let json = |command| serde_json::from_slice::<Value>(&run(command).stdout).unwrap();
    assert_near(value(&json("stat --steady"), "gpu0", "gpu.busy"), 90.0, 0.01);
    let rest = json("stat --phase rest --expect gpu.busy==0");
    assert_eq!(rest["expectations"][0]["passed"], true, "{rest}");
    assert!(agent(&json("why --phase rest"), "gpu0")["steady"].is_null());
    assert!(json("stat")["events"].as_array().unwrap().iter().any(|it| it["kind"] == "mark"));
}

#[test]
fn stat_leads_with_a_row_for_each_of_several_gpus() {
    let text = Run::new("--demo stat -- sleep 0.3").text();
    assert!(
        text.starts_with("GPU ") && text.lines().nth(8).unwrap().starts_with("gpu7 "),
        "{text}"
    );
    assert!(!Run::new("--demo --agent gpu0 stat -- true").text().starts_with("GPU "));
}

#[test]
fn the_text_of_eight_gpus_fits_one_screen_and_a_release_recording_says_what_it_lacks() {
    let text = Run::new("report").arg(repository().join("tests/recordings/version-1.rec")).text();
    assert!(
        text.lines().count() <= 40 && text.lines().all(|it| it.chars().count() <= 80),
        "{text}"
    );
    assert!(text.contains("no figures of the job's CPU") && text.contains("stacks"), "{text}");
}

/// Each pair was recorded at once, at 100 ms and at 10 ms, so only the sampling differs.
#[test]
fn no_steady_job_of_the_h100_differs_from_itself() {
    for name in ["cache_bound-gather", "cache_bound-transposed", "host_bound-short"] {
        let against = report(
            &format!("--against {}", planted(name).display()),
            &planted(&format!("{name}.deep")),
        );
        assert_eq!(against["against"]["changed"], false, "{name}: {}", against["against"]);
    }
    let base = format!("--against {}", planted("input_starved-workers").display());
    let fixed = report(&base, &planted("healthy-fed-by-workers"))["against"].take();
    assert_eq!(fixed["findings_went"][0]["kind"], "input_starved");
    // Neither is of a whole command, so their lengths say nothing.
    assert!(fixed["figures"]["duration"]["not_judged"].is_string() && fixed["speed_up"].is_null());
}

#[test]
fn a_hang_is_wasted_time_whether_the_gpu_spins_or_idles() {
    for name in ["hung-collective", "hung-deadlock"] {
        let text = Run::new("report --expect wasted>85%").arg(planted(name)).output();
        assert!(text.status.success() && String::from_utf8_lossy(&text.stdout).contains("hung 3"));
        assert!(Run::new("report --steady").arg(planted(name)).output().status.success());
    }
}

/// The speed-ups are those of the script's own clock. It ran on a slower host in `before-first`.
#[test]
fn runs_of_a_script_on_the_h100_differ_as_its_own_clock_says() {
    let folder = repository().join("tests/h100/planted/against");
    let file = |name: &str| folder.join(format!("{name}.rec"));
    for (base, new, own) in [
        ("after-first", "after", 1.004),
        ("before-first", "before", 1.158),
        ("before-first", "after-first", 2.588),
        ("before", "after", 2.245),
    ] {
        let run = || Run::new("report --against").arg(file(base)).arg(file(new));
        let against = run().arg("--format=json").json()["against"].take();
        let steady = |side: &str| against["figures"]["steady_time"][side].as_f64().unwrap();
        assert_near(steady("base") / steady("new"), own, 0.02);
        assert_eq!(against["changed"], own > 1.1, "{base}, {new}");
        let gate = ["--expect=change.steady_time<-20%", "--expect=change.energy<-10%"];
        for part in [None, Some("--steady")] {
            let gated = gate.into_iter().chain(part).fold(run(), Run::arg);
            assert_eq!(gated.output().status.success(), own > 2.0, "{base}, {new}, {part:?}");
        }
        let text = String::from_utf8(run().output().stdout).unwrap();
        assert_eq!(text.contains("Both runs wait for the host"), new == "before", "{text}");
    }
}

#[test]
fn expectations_gate_on_totals_findings_and_changes() {
    let scratch = Machine::empty();
    let flags = "--demo=problems --agent gpu0,gpu1";
    let base = recorded(&scratch, "base", flags, "sleep 3.5");
    let slower = recorded(&scratch, "slower", flags, "sleep 7");
    let expectations = [
        ("duration > 6s and duration < 1h and exit_status == 0", true),
        ("gpu0: vram.peak < 70GiB", false),
        ("gpu1: not input_starved", true),
        ("findings == 0", false),
        ("wasted < 10%", false),
        ("change.duration < 5%", false),
        ("change.peak_memory < 1% and change.findings == 0", true),
        ("change.step_time < 5%", false),
    ];
    let run = |format: &str| {
        let run = Run::new(&format!("report --format {format} --against")).arg(&base).arg(&slower);
        expectations.iter().fold(run, |run, (text, _)| run.arg("--expect").arg(text)).output()
    };
    let said: Value = serde_json::from_slice(&run("json").stdout).unwrap();
    let passed = said["expectations"].as_array().unwrap().iter().map(|it| &it["passed"]);
    assert_eq!(Vec::from_iter(passed), Vec::from_iter(&expectations.map(|it| it.1)));
    let junit = run("junit");
    assert!(
        junit.status.code() == Some(1)
            && String::from_utf8_lossy(&junit.stdout).contains("failures=\"5\"")
    );
    let same = Run::new("report --expect change.peak_memory<-5% --against").arg(&base).arg(&base);
    assert!(String::from_utf8_lossy(&same.output().stdout).contains("-5%  no real change"));
    assert!(
        Run::new("report --expect change.duration<5%").arg(&base).error(2).contains("--against")
    );
    assert!(
        Run::new("report --force --output").arg(&base).arg(&base).error(2).contains("overwrite")
    );
}

#[test]
fn export_joins_frames_to_an_interval() {
    let file = planted("stalls-checkpoint");
    let totals = |frames: Vec<Value>| {
        let weighted = frames
            .iter()
            .map(|it| value(it, "gpu0", "power.draw") * it["window"].as_f64().unwrap());
        (frames.len(), weighted.sum::<f64>())
    };
    let (_, energy) = totals(Run::new("export").arg(&file).json_lines());
    let (count, joined) = totals(Run::new("export --interval 2s").arg(&file).json_lines());
    assert_eq!(count, 5);
    assert_near(joined, energy, 1e-9);
}
