//! Verdicts and the odd one out, from NVML's stand-in through to each format.

use serde_json::{Value, json};

use crate::support::{Machine, Nvidia, Run, agent, gap, value};

const SNAPSHOT: &str = "snapshot --window 300ms";
/// All four wait on memory, but for the third, which heat has slowed.
const ONE_IS_HOT: &str = "gpm10 90, throttle.2 0x20, clock_mhz.2 990";

fn kind<'f>(frame: &'f Value, id: &str) -> Option<&'f str> {
    agent(frame, id)["verdict"]["kind"].as_str()
}

fn odd_ones(frame: &Value) -> Vec<&Value> {
    let agents = frame["agents"].as_array().unwrap().iter();
    agents.filter(|agent| !agent["odd_one_out"].is_null()).map(|agent| &agent["id"]).collect()
}

fn configured(nvidia: &Nvidia, verdict_table: &str) -> Run {
    nvidia.machine.write("config.toml", format!("[verdict]\n{verdict_table}\n"));
    nvidia.run(&format!("{SNAPSHOT} --config")).arg(nvidia.machine.path().join("config.toml"))
}

#[test]
fn each_kind_of_load_gets_its_verdict_with_the_figures() {
    let nvidia = Nvidia::h100(1);
    for (changes, expected, evidence) in [
        ("busy 0", "idle", "0% busy"),
        ("gpm10 90", "memory_bound", "memory at 90% of peak"),
        ("gpm5 80, gpm10 65", "compute_bound", "matrix units 80% busy"),
        ("gpm11 70", "compute_bound", "vector units 70% busy"),
        ("gpm61 343323", "link_bound", "links at 80% of capacity"),
        ("gpm2 1, gpm5 0, gpm12 1, gpm10 0", "underused", "100% busy, 1% of compute units"),
        ("gpm10 90, throttle 0x20", "throttled", "too hot"),
        ("throttle 0x4, clock_mhz 495", "throttled", "clock at 25% of its top"),
        // A good matrix kernel reaches the power cap, and there is nothing to mend.
        ("gpm5 80, throttle 0x4", "compute_bound", "at its power limit"),
        ("", "mixed", "memory at 30% of peak"),
    ] {
        nvidia.set(changes);
        let frame = nvidia.run(SNAPSHOT).json();
        let verdict = &agent(&frame, "gpu0")["verdict"];
        assert_eq!(verdict["kind"], expected, "{changes}: {verdict}");
        assert!(verdict["evidence"].as_str().unwrap().contains(evidence), "{changes}: {verdict}");
        assert_eq!(kind(&frame, "cpu"), None);
    }
}

#[test]
fn a_gap_is_never_read_as_idle_or_underused() {
    let nvidia = Nvidia::h100(1);
    for values in ["gpm 1, gpm2 95, gpm10 90", "busy 100, memory_active 0, gpm 1"] {
        nvidia.set_only(values);
        assert_eq!(kind(&nvidia.run(SNAPSHOT).json(), "gpu0"), None, "{values}");
    }
}

#[test]
fn without_gpm_the_counters_can_show_that_memory_is_the_limit() {
    let nvidia = Nvidia::h100(1).with_cupti();
    nvidia.set("gpm 0");
    assert_eq!(kind(&nvidia.run(SNAPSHOT).json(), "gpu0"), None);
    // 3 TB/s, of the 3.35 that the bus's width and clock allow.
    let frame = nvidia.run(&format!("--pmc mem.total {SNAPSHOT}")).costly_json();
    assert_eq!(
        agent(&frame, "gpu0")["verdict"],
        json!({"kind": "memory_bound", "evidence": "memory at 89% of peak"})
    );
}

#[test]
fn an_amd_gpu_is_judged_by_the_same_rules() {
    let machine = Machine::empty();
    [3, 5].into_iter().for_each(|bus| machine.add_gpu(bus, 0x744c));
    machine.set(3, "gpu_busy_percent", "0\n");
    let frame = machine.run("snapshot").json();
    assert_eq!(["gpu0", "gpu1"].map(|id| kind(&frame, id)), [Some("idle"), None]);
}

#[test]
fn a_verdict_follows_the_load_and_does_not_outlive_its_figures() {
    let nvidia = Nvidia::h100(1);
    nvidia.set("gpm10 90");
    let mut stream = nvidia.run("stream --interval 100ms").stream();
    stream.until(|frame| kind(frame, "gpu0") == Some("memory_bound"));
    nvidia.set("gpm5 80");
    stream.until(|frame| kind(frame, "gpu0") == Some("compute_bound"));
    nvidia.set("gpm 0");
    let is_blind = |f: &Value| {
        ["matrix.busy", "vector.busy", "mem.busy"].iter().all(|name| gap(f, "gpu0", name).is_some())
    };
    assert_eq!(kind(&stream.until(is_blind), "gpu0"), None);
}

#[test]
fn thresholds_come_from_the_config_and_bad_ones_are_refused() {
    let nvidia = Nvidia::h100(1);
    assert_eq!(kind(&configured(&nvidia, "memory = 28").json(), "gpu0"), Some("memory_bound"));
    assert_eq!(kind(&configured(&nvidia, "compute = 22.5").json(), "gpu0"), Some("compute_bound"));
    for (table, key) in
        [("memory = 150", "memory"), ("memroy = 50", "memroy"), ("hold = true", "hold")]
    {
        let error = configured(&nvidia, table).error(2);
        assert!(error.contains("config.toml") && error.contains(key), "{error}");
    }
}

#[test]
fn one_of_four_is_odd_only_if_it_is_far_from_peers_that_agree() {
    let nvidia = Nvidia::h100(4);
    nvidia.set(ONE_IS_HOT);
    let frame = nvidia.run(SNAPSHOT).json();
    assert_eq!(odd_ones(&frame), ["gpu2"]);
    assert_eq!(
        agent(&frame, "gpu2")["odd_one_out"],
        json!({"metric": "clock.gfx", "value": 990_000_000, "typical": 1_755_000_000})
    );
    assert!(odd_ones(&configured(&nvidia, "odd = 60").json()).is_empty());

    for changes in ["busy.2 90", "busy.0 10, busy.1 10", "busy.0 10, busy.1 40, busy.2 70"] {
        nvidia.set(changes);
        assert!(odd_ones(&nvidia.run(SNAPSHOT).json()).is_empty(), "{changes}");
    }
}

#[test]
fn seven_that_spin_in_a_collective_are_doing_little_and_the_eighth_is_odd() {
    let nvidia = Nvidia::h100(8);
    let spinning = "milliwatts 110000, gpm2 2, gpm3 0, gpm4 0, gpm5 0, gpm10 0, gpm12 0, gpm13 0";
    nvidia.set(&format!("{spinning}, milliwatts.5 690000, gpm2.5 98, gpm5.5 80"));
    let frame = nvidia.run(SNAPSHOT).json();
    assert_eq!(
        ["gpu0", "gpu5", "gpu7"].map(|id| kind(&frame, id).unwrap()),
        ["underused", "compute_bound", "underused"]
    );
    assert!(
        agent(&frame, "gpu0")["verdict"]["evidence"]
            .as_str()
            .unwrap()
            .starts_with("100% busy, 2% of compute units")
    );
    assert_eq!(odd_ones(&frame), ["gpu5"]);
}

#[test]
fn a_gap_makes_no_gpu_odd_and_neither_does_having_one_peer() {
    let nvidia = Nvidia::h100(4);
    nvidia.set("gpm.1 0");
    assert!(odd_ones(&nvidia.run(SNAPSHOT).json()).is_empty());
    nvidia.set(ONE_IS_HOT);
    assert!(odd_ones(&nvidia.run(&format!("--agent gpu1,gpu2 {SNAPSHOT}")).json()).is_empty());
}

#[test]
fn csv_and_text_carry_the_verdict_and_the_odd_one() {
    let nvidia = Nvidia::h100(4);
    nvidia.set(ONE_IS_HOT);
    let csv = nvidia.run(&format!("{SNAPSHOT} --format csv")).text();
    for (row, ending) in [
        ("time,host,", ",verdict,evidence,odd_metric"),
        (",gpu0,", r#",memory_bound,"memory at 90% of peak, vector units 25% busy","#),
        (",gpu2,", r#",throttled,"too hot 100% of the time, clock at 50% of its top",clock.gfx"#),
        (",cpu,", ",,,,,,,,,"),
    ] {
        let rows: Vec<_> = csv.lines().filter(|line| line.contains(row)).collect();
        assert!(
            !rows.is_empty() && rows.iter().all(|line| line.contains(&format!("{ending},"))),
            "{rows:#?}"
        );
    }

    let text = nvidia.run(&format!("{SNAPSHOT} --format text")).text();
    assert_eq!(text.matches("verdict: memory bound: memory at 90% of peak").count(), 3, "{text}");
    let hot = text.split("\n\n").find(|part| part.starts_with("gpu2")).unwrap();
    assert!(hot.contains("verdict: throttled: too hot"), "{hot}");
    assert!(hot.contains("odd one out: clock.gfx is 990 MHz against 1755 MHz"), "{hot}");
}

#[test]
fn stat_judges_the_run_as_a_whole() {
    let nvidia = Nvidia::h100(4);
    nvidia.set(ONE_IS_HOT);
    let frame = nvidia.run("stat --format json -- sleep 0.5").json();
    assert_eq!(
        ["gpu0", "gpu2"].map(|id| kind(&frame, id)),
        [Some("memory_bound"), Some("throttled")]
    );
    assert_eq!(odd_ones(&frame), ["gpu2"]);
    assert!(nvidia.run("stat -- sleep 0.5").text().contains("verdict: memory bound"));
}

#[test]
fn stat_keeps_the_limits_that_a_verdict_needs() {
    let nvidia = Nvidia::h100(1);
    nvidia.set("gpm61 343323");
    let frame = nvidia.run("stat --format json -- sleep 0.5").json();
    assert_eq!(kind(&frame, "gpu0"), Some("link_bound"));
}

#[test]
fn a_gpu_without_a_junction_sensor_can_be_odd_by_its_heat() {
    let nvidia = Nvidia::h100(4);
    nvidia.set("celsius 55, celsius.3 88");
    assert_eq!(agent(&nvidia.run(SNAPSHOT).json(), "gpu3")["odd_one_out"]["metric"], "temp.edge");
}

#[test]
fn an_amd_gpu_that_mostly_waits_is_not_compute_bound_whatever_it_does_while_busy() {
    let frame = Run::new("--demo=problems snapshot --window 1s").json();
    assert!(
        value(&frame, "gpu5", "gpu.busy") < 50.0 && value(&frame, "gpu5", "matrix.busy") > 60.0
    );
    let verdicts = ["gpu5", "gpu2"].map(|id| &agent(&frame, id)["verdict"]["kind"]);
    assert_eq!(verdicts, ["mixed", "compute_bound"]);
}
