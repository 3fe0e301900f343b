//! NVIDIA's sensors and counters, against the stand-ins for NVML and CUPTI.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{
    Nvidia, agent, assert_near, assert_total_covers_the_run, gap, is_running, skip, value,
    wait_until,
};

const SNAPSHOT: &str = "snapshot --window 300ms";
const STREAM: &str = "stream --interval 100ms";
const MEBIBYTE: f64 = 1_048_576.0;

fn reading<'f>(frame: &'f Value, metric: &str) -> &'f Value {
    &agent(frame, "gpu0")["metrics"][metric]
}

#[track_caller]
fn assert_gap(frame: &Value, metric: &str, kind: &str, words: &str) {
    let reading = reading(frame, metric);
    assert_eq!(gap(frame, "gpu0", metric), Some(kind), "{reading}");
    assert!(reading["detail"].as_str().unwrap_or_default().contains(words), "{reading}");
}

#[track_caller]
fn assert_no_values(frame: &Value, id: &str) {
    let metrics = agent(frame, id)["metrics"].as_object().unwrap();
    assert!(metrics.contains_key("gpu.busy"), "{frame}");
    assert!(metrics.keys().all(|name| gap(frame, id, name).is_some()), "{frame}");
}

/// The check of this name has `status`, and `words` in its detail or its fix.
#[track_caller]
fn assert_doctor(nvidia: &Nvidia, name: &str, status: &str, (field, words): (&str, &str)) {
    let output = nvidia.run("doctor --format json").output();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(output.status.code(), Some((status == "fail").into()), "{report}");
    let mut checks = report["checks"].as_array().unwrap().iter();
    let check = checks.find(|check| check["name"] == name).unwrap_or(&report);
    assert_eq!([&check["agent"], &check["status"]], ["gpu0", status], "{check}");
    assert!(check[field].as_str().unwrap_or_default().contains(words), "{check}");
}

/// A library that is really installed would be found in place of a missing stand-in.
fn need_no_real_libraries() -> Option<()> {
    let cache = Command::new("/sbin/ldconfig").arg("-p").output().map(|output| output.stdout);
    let cache = String::from_utf8_lossy(&cache.unwrap_or_default()).into_owned();
    let is_installed = Path::new("/usr/local/cuda").exists()
        || ["libnvidia-ml.", "libcuda.", "libcupti."].iter().any(|name| cache.contains(name));
    if is_installed { skip("NVIDIA's own libraries are installed") } else { Some(()) }
}

#[test]
fn sensors_come_in_base_units_with_their_limits() {
    let nvidia = Nvidia::h100(1);
    let frame = nvidia.run("snapshot --all").json();
    for (name, expected) in [
        ("gpu.busy", json!([100, "percent", null])),
        ("mem.active", json!([45, "percent", null])),
        ("vram.used", json!([1_u64 << 30, "bytes", 80_u64 << 30])),
        ("power.draw", json!([350.5, "watts", 700])),
        ("temp.edge", json!([55, "celsius", 89])),
        ("temp.memory", json!([61, "celsius", null])),
        ("clock.gfx", json!([1_755_000_000, "hertz", 1_980_000_000])),
        ("clock.memory", json!([2_619_000_000_u64, "hertz", null])),
        ("ecc.corrected", json!([3, "count", null])),
        ("ecc.uncorrected", json!([0, "count", null])),
    ] {
        let found = reading(&frame, name);
        assert_eq!(json!([found["value"], found["unit"], found["limit"]]), expected, "{name}");
    }
    nvidia.assert_used_well();
}

#[test]
fn each_gpu_has_its_own_identity_and_values() {
    // The eleventh has a letter in its address, which NVML writes as a capital.
    let nvidia = Nvidia::h100(11);
    nvidia.set("celsius.10 70");
    let frame = nvidia.run("snapshot").json();
    let last = agent(&frame, "gpu10");
    assert_eq!(
        [&last["name"], &last["arch"], &last["pci"]],
        ["NVIDIA H100 80GB HBM3", "sm_90", "0000:1a:00.0"]
    );
    assert_eq!(["gpu9", "gpu10"].map(|id| value(&frame, id, "temp.edge")), [55.0, 70.0]);

    let frame = nvidia.run("snapshot --agent GPU-0000000a-0000-0000-0000-000000000000").json();
    assert_eq!(frame["agents"].as_array().unwrap().len(), 1);
    assert_eq!(value(&frame, "gpu10", "temp.edge"), 70.0);
}

#[test]
fn gpm_gives_shares_and_link_rates() {
    let nvidia = Nvidia::h100(1);
    let frame = nvidia.run(SNAPSHOT).json();
    let of = |name| value(&frame, "gpu0", name);
    assert_eq!(
        ["cu.busy", "occupancy", "matrix.busy", "vector.busy", "mem.busy"].map(of),
        [95.0, 40.0, 10.0, 25.0, 30.0]
    );
    assert_eq!(
        ["pcie.tx", "pcie.rx", "nvlink.rx", "nvlink.tx"].map(|name| of(name) / MEBIBYTE),
        [100.0, 200.0, 1000.0, 2000.0]
    );
    assert_eq!(reading(&frame, "nvlink.tx")["limit"], 450e9);
    assert_near(reading(&frame, "pcie.rx")["limit"].as_f64().unwrap(), 63e9, 0.01);
}

#[test]
fn fast_frames_do_not_sample_gpm_faster_than_it_allows() {
    let nvidia = Nvidia::h100(1);
    let frames = nvidia.run("stream --interval 10ms --count 30").json_lines();
    assert_eq!(value(&frames[29], "gpu0", "cu.busy"), 95.0);
    nvidia.assert_used_well();
}

#[test]
fn a_share_may_overshoot_a_little_but_nonsense_is_a_gap() {
    let nvidia = Nvidia::h100(1);
    nvidia.set("gpm2 102, gpm3 4000, gpm5 nan, memory_celsius 0");
    let frame = nvidia.run(SNAPSHOT).json();
    assert_eq!(value(&frame, "gpu0", "cu.busy"), 100.0);
    assert_gap(&frame, "occupancy", "error", "4000%");
    assert_gap(&frame, "matrix.busy", "reset", "no value");
    assert_gap(&frame, "temp.memory", "unsupported", "");
}

#[test]
fn only_power_and_heat_count_as_throttling() {
    // Idleness with a clock setting; the power cap; the power brake; heat, by software and hardware.
    let nvidia = Nvidia::h100(5);
    nvidia.set("throttle.0 0x3, throttle.1 0x4, throttle.2 0x88, throttle.3 0x20, throttle.4 0x48");
    let frame = nvidia.run("snapshot").json();
    let flags = |name| [0, 1, 2, 3, 4].map(|gpu| value(&frame, &format!("gpu{gpu}"), name));
    assert_eq!(flags("throttled.power"), [0.0, 1.0, 1.0, 0.0, 0.0]);
    assert_eq!(flags("throttled.thermal"), [0.0, 0.0, 0.0, 1.0, 1.0]);
}

#[test]
fn processes_are_listed_with_their_names_and_memory() {
    let nvidia = Nvidia::h100(3);
    nvidia.set("pid.0 4242, pid_memory.0 1048576, pid_busy.0 64, pid.1 77");
    nvidia.machine.write("proc/4242/comm", "train\x1b[2J\n");
    let files = nvidia.machine.path().join("proc/4242/fd");
    fs::create_dir(&files).unwrap();
    symlink("/dev/nvidiactl", files.join("5")).unwrap();

    let frame = nvidia.run("snapshot").json();
    let used = json!({"vram.used": {"value": 1_048_576, "unit": "bytes"}, "engine.compute": {"value": 64, "unit": "percent"}});
    let known = &agent(&frame, "gpu0")["processes"][0];
    assert_eq!(
        json!([known["pid"], known["name"], known["metrics"]]),
        json!([4242, "train?[2J", used])
    );
    let unknown = &agent(&frame, "gpu1")["processes"][0];
    let memory = &unknown["metrics"]["vram.used"];
    assert_eq!(
        json!([unknown["pid"], unknown["name"], memory["value"], memory["gap"]]),
        json!([77, null, null, "unsupported"])
    );
    assert_eq!(agent(&frame, "gpu2")["processes"], json!([]));
    assert!(
        nvidia
            .run("snapshot --format text")
            .text()
            .contains("4242  train?[2J\n    vram.used 1.00 MiB")
    );
}

#[test]
fn unsupported_queries_are_gaps_beside_those_that_work() {
    let nvidia = Nvidia::h100(1);
    nvidia.set_only("celsius 55");
    let frame = nvidia.run(SNAPSHOT).json();
    for name in agent(&frame, "gpu0")["metrics"].as_object().unwrap().keys() {
        let expected = (name != "temp.edge").then_some("unsupported");
        assert_eq!(gap(&frame, "gpu0", name), expected, "{name}");
    }
    assert!(reading(&frame, "temp.edge")["limit"].is_null());
    assert_gap(&frame, "mem.busy", "unsupported", "--pmc mem.total");
    assert_doctor(&nvidia, "GPM", "warning", ("fix", "--pmc mem.total"));
}

#[test]
fn a_gpu_that_falls_off_the_bus_is_gone_and_the_others_go_on() {
    let nvidia = Nvidia::h100(2);
    let mut stream = nvidia.run(STREAM).stream();
    stream.until(|frame| gap(frame, "gpu0", "cu.busy").is_none());

    nvidia.set("lost.0 1");
    let frame = stream.until(|frame| agent(frame, "gpu0")["state"] == "gone");
    assert_no_values(&frame, "gpu0");
    assert!(agent(&frame, "gpu0")["verdict"].is_null());
    assert_eq!(value(&frame, "gpu1", "gpu.busy"), 100.0);
}

#[test]
fn without_a_driver_the_gpu_is_shown_with_the_fix() {
    let nvidia = Nvidia::h100(1);
    nvidia.set("no_driver 1");
    let frame = nvidia.run("snapshot").json();
    assert_eq!(agent(&frame, "gpu0")["pci"], "0000:10:00.0");
    assert_no_values(&frame, "gpu0");
    assert_gap(&frame, "gpu.busy", "unsupported", "modprobe nvidia");
    assert_doctor(&nvidia, "NVML", "fail", ("fix", "modprobe nvidia"));
    nvidia.assert_used_well();
}

#[test]
fn each_missing_library_is_named_with_its_fix() {
    let Some(()) = need_no_real_libraries() else { return };
    let nvidia = Nvidia::bare(1);
    let frame = nvidia.run("snapshot").json();
    assert_no_values(&frame, "gpu0");
    assert_gap(&frame, "gpu.busy", "unsupported", "libnvidia-ml.so.1 was not found");
    assert_doctor(&nvidia, "NVML", "fail", ("fix", "--gpus all"));

    let nvidia = Nvidia::h100(1).with_cupti();
    for (library, fix) in [("libcupti.so.13", "CUDA_HOME"), ("libcuda.so.1", "NVIDIA's driver")] {
        fs::remove_file(nvidia.machine.path().join("lib").join(library)).unwrap();
        let frame = nvidia.run(&format!("--pmc mem.total {SNAPSHOT}")).json();
        assert_gap(&frame, "mem.total", "unsupported", fix);
        assert_eq!(value(&frame, "gpu0", "gpu.busy"), 100.0);
        assert_doctor(&nvidia, "CUPTI", "warning", ("fix", fix));
    }
}

#[test]
fn nvml_is_not_started_for_a_sleeping_gpu_or_another_machines_tree() {
    let nvidia = Nvidia::h100(1);
    nvidia.machine.write("sys/bus/pci/devices/0000:10:00.0/power/runtime_status", "suspended\n");
    let frame = nvidia.run("snapshot").json();
    assert_eq!(agent(&frame, "gpu0")["state"], "asleep");
    assert_no_values(&frame, "gpu0");

    fs::remove_dir_all(nvidia.machine.path().join("sys/bus/pci/drivers")).unwrap();
    assert_eq!(nvidia.run("snapshot").json()["agents"][0]["id"], "cpu");
    assert!(nvidia.logged("nvml_init").is_empty());
}

#[test]
fn cupti_is_not_loaded_unasked_and_listing_holds_no_counters() {
    let nvidia = Nvidia::h100(2).with_cupti();
    nvidia.run("snapshot --all").text();
    nvidia.run("stat -- true").text();
    assert!(nvidia.logged("pid").is_empty());

    let listing = nvidia.run("list --format json").json();
    let metrics = agent(&listing, "gpu1")["metrics"].as_array().unwrap();
    let named = |name| metrics.iter().find(|metric| metric["name"] == name);
    for (name, unit, block) in [
        ("dram__bytes_read.sum", "bytes_per_second", "dram"),
        ("sm__cycles_active.avg", "per_second", "sm"),
        ("l1tex__t_sector_hit_rate.pct", "percent", "l1tex"),
        ("mem.total", "bytes_per_second", "Memory"),
    ] {
        let metric = named(name).unwrap();
        assert_eq!([&metric["unit"], &metric["block"]], [unit, block]);
    }
    assert_eq!(nvidia.logged("pid").len(), 1, "one model is listed once");

    assert_doctor(&nvidia, "NVML", "pass", ("detail", "580.1"));
    assert_doctor(&nvidia, "CUPTI", "pass", ("detail", "libcupti.so.13"));
    assert!(nvidia.logged("enable").is_empty());
    nvidia.assert_used_well();
}

/// The first sample holds 100 samples' worth, so keeping it would spoil the first frame.
#[test]
fn counters_give_their_rates_from_the_first_frame_on() {
    let nvidia = Nvidia::h100(1).with_cupti();
    let run = nvidia.run(
        "--pmc mem.read,mem.write,mem.total,sm__cycles_active.avg,l1tex* stream --interval 300ms --count 3",
    );
    for frame in run.costly_json_lines() {
        for (name, rate) in [
            ("mem.read", 2e12),
            ("mem.write", 1e12),
            ("mem.total", 3e12),
            ("sm__cycles_active.avg", 1.5e9),
            ("l1tex__t_sector_hit_rate.pct", 40.0),
        ] {
            assert_near(value(&frame, "gpu0", name), rate, 1e-6);
        }
    }
    assert_eq!(nvidia.logged("start").len(), 1, "one pass is never restarted");
    nvidia.assert_used_well();
}

#[test]
fn only_a_watched_gpu_is_sampled_whatever_the_user_has_made_visible() {
    let nvidia = Nvidia::h100(2).with_cupti();
    let run = nvidia.run(&format!("--agent gpu1 --pmc mem.read {SNAPSHOT}"));
    let frame = run.env("CUDA_VISIBLE_DEVICES", "0").costly_json();
    assert_near(value(&frame, "gpu1", "mem.read"), 2e12, 1e-6);
    assert_eq!(nvidia.logged("visible").last().unwrap(), &agent(&frame, "gpu1")["uuid"]);
    assert_eq!(nvidia.logged("enable").len(), 1);
}

/// Every start has a first sample to drop.
#[test]
fn passes_rotate_with_the_right_rates_and_what_fits_no_pass_is_a_gap() {
    let nvidia = Nvidia::h100(1).with_cupti();
    let run = nvidia.run("--pmc sm__inst_?.sum,sm__throughput* stream --interval 4s --count 2");
    for frame in run.costly_json_lines() {
        for (name, rate) in
            [("sm__inst_a.sum", 1e9), ("sm__inst_b.sum", 2e9), ("sm__inst_c.sum", 3e9)]
        {
            assert_near(value(&frame, "gpu0", name), rate, 1e-6);
            assert!(reading(&frame, name)["coverage"].as_f64().unwrap() < 1.0);
        }
        let throughput = "sm__throughput.avg.pct_of_peak_sustained_elapsed";
        assert_gap(&frame, throughput, "unsupported", "several passes");
    }
    assert!(nvidia.logged("start").len() > 2);
    nvidia.assert_used_well();
}

#[test]
fn stat_totals_the_bytes_and_judges_expectations() {
    let nvidia = Nvidia::h100(1).with_cupti();
    let stat = |expectation: &str| {
        let run = nvidia.run("stat --pmc mem.total --format json --expect").arg(expectation);
        run.arg("--").arg("sleep").arg("0.5")
    };
    let run = stat("mem.read/mem.write == 2 +- 1%");
    let frame = assert_total_covers_the_run("mem.total", 3e12, || run.costly_json());
    assert_eq!(frame["expectations"][0]["passed"], true);
    assert_eq!(reading(&frame, "mem.total")["unit"], "bytes");

    assert_eq!(stat("mem.write > mem.read").output().status.code(), Some(1));
    // A gap is not a zero, which would pass.
    nvidia.machine.write("fault", "denied");
    assert_eq!(stat("mem.total < 1").output().status.code(), Some(1));
    nvidia.assert_used_well();
}

#[test]
fn cuptis_faults_are_gaps_that_say_why_and_spare_the_sensors() {
    let nvidia = Nvidia::h100(1).with_cupti();
    for (fault, kind, words) in [
        ("overflow", "saturated", "overflowed"),
        ("old_gpu", "unsupported", "Turing"),
        ("denied", "denied", "NVreg_RestrictProfilingToAdminUsers=0"),
    ] {
        nvidia.machine.write("fault", fault);
        let frame = nvidia.run(&format!("--pmc mem.total {SNAPSHOT}")).json();
        assert_gap(&frame, "mem.total", kind, words);
        assert_eq!(value(&frame, "gpu0", "mem.busy"), 30.0);
    }
    assert_doctor(&nvidia, "CUPTI", "warning", ("fix", "run as root"));
    nvidia.assert_used_well();
}

#[test]
fn counting_goes_on_after_an_overflow() {
    let nvidia = Nvidia::h100(1).with_cupti();
    let mut stream = nvidia.run(&format!("--pmc mem.total {STREAM}")).stream();
    stream.until(|frame| gap(frame, "gpu0", "mem.total").is_none());
    nvidia.machine.write("fault", "overflow");
    stream.until(|frame| gap(frame, "gpu0", "mem.total") == Some("saturated"));
    nvidia.machine.write("fault", "");
    let frame = stream.until(|frame| gap(frame, "gpu0", "mem.total").is_none());
    assert_near(value(&frame, "gpu0", "mem.total"), 3e12, 1e-6);
}

#[test]
fn sampling_stops_and_no_worker_is_left_after_a_signal_or_a_kill() {
    let nvidia = Nvidia::h100(2).with_cupti();
    for is_killed in [false, true] {
        let mut stream = nvidia.run(&format!("--pmc mem.total {STREAM}")).stream();
        stream.until(|f| ["gpu0", "gpu1"].iter().all(|id| gap(f, id, "mem.total").is_none()));
        if is_killed {
            stream.child.kill().unwrap();
        } else {
            stream.terminate();
        }
        wait_until("the workers have ended", || {
            !nvidia.logged("pid").iter().any(|pid| is_running(pid.parse().unwrap()))
        });
        nvidia.assert_used_well();
    }
}

#[test]
fn a_gpu_that_is_lost_from_the_start_keeps_its_place() {
    let nvidia = Nvidia::h100(3);
    nvidia.set("lost.1 1");
    let frame = nvidia.run(SNAPSHOT).json();
    assert_eq!(agent(&frame, "gpu1")["state"], "gone");
    assert_eq!(agent(&frame, "gpu2")["pci"], "0000:12:00.0");
}

#[test]
fn doctor_knows_a_cupti_without_dram_counters() {
    let nvidia = Nvidia::h100(1).with_cupti();
    nvidia.machine.write("fault", "no_dram");
    assert_doctor(&nvidia, "CUPTI", "warning", ("fix", "CUDA 12.9"));
}
