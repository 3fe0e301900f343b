//! NVIDIA's sensors and counters, against the stand-ins for NVML and CUPTI.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{
    Nvidia, Pty, agent, assert_near, assert_total_covers_the_run, build_stand_in, gap, is_running,
    skip, value, wait_until,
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
fn values_that_only_a_fault_gives_are_gaps() {
    let nvidia = Nvidia::h100(1);
    for (values, metric, kind) in [
        ("memory_used 999999999999", "vram.used", "error"),
        ("milliwatts 4294967295", "power.draw", "error"),
        ("milliwatts 0", "power.draw", "unsupported"),
        ("celsius 511", "temp.edge", "error"),
        ("celsius 0", "temp.edge", "unsupported"),
        ("clock_mhz 4294967295", "clock.gfx", "error"),
        ("throttle 0x20, celsius 35", "throttled.thermal", "error"),
    ] {
        nvidia.set(values);
        assert_gap(&nvidia.run("snapshot --window 0").json(), metric, kind, "the driver");
    }
}

#[test]
fn only_power_and_heat_count_as_throttling() {
    // Idleness with a clock setting; the power cap; the power brake; heat, by software and hardware;
    // a hardware slowdown that names no cause.
    let nvidia = Nvidia::h100(6);
    nvidia.set("throttle.0 3, throttle.1 4, throttle.2 0x88, throttle.3 0x20, throttle.4 0x48, throttle.5 8");
    let frame = nvidia.run("snapshot").json();
    let flags = |name| [0, 1, 2, 3, 4, 5].map(|gpu| value(&frame, &format!("gpu{gpu}"), name));
    assert_eq!(flags("throttled.power"), [0.0, 1.0, 1.0, 0.0, 0.0, 1.0]);
    assert_eq!(flags("throttled.thermal"), [0.0, 0.0, 0.0, 1.0, 1.0, 0.0]);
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
    let mut of_gpu = known["metrics"].clone();
    assert_eq!(of_gpu.as_object_mut().unwrap().remove("cpu.used").unwrap()["gap"], "not_visible");
    assert_eq!(json!([known["pid"], known["name"], of_gpu]), json!([4242, "train?[2J", used]));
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

/// It runs for long enough that the image of decoded samples is cleared.
#[test]
fn a_sample_that_is_decoded_in_two_parts_lowers_no_rate() {
    let nvidia = Nvidia::h100(1).with_cupti();
    let run = nvidia.run("--pmc sm__inst_a.sum,sm__inst_b.sum stream --interval 300ms --count 8");
    for frame in run.costly_json_lines() {
        assert_near(value(&frame, "gpu0", "sm__inst_a.sum"), 1e9, 1e-6);
    }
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
        ("old_gpu", "unsupported", "newer than the A100"),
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

#[test]
fn busy_is_the_mean_over_the_window_rather_than_the_latest_sample() {
    let nvidia = Nvidia::h100(3);
    nvidia.set("busy 3, gpm1.0 31, gpm.1 0, busy_even.1 20, busy_odd.1 60, gpm.2 0");
    let frame = nvidia.run("snapshot --window 1s").json();
    assert_eq!(value(&frame, "gpu0", "gpu.busy"), 31.0);
    assert_near(value(&frame, "gpu1", "gpu.busy"), 40.0, 0.1);
    assert_eq!(value(&frame, "gpu2", "gpu.busy"), 3.0, "a GPU with neither has only the latest");
}

#[test]
fn power_is_from_energy_in_a_long_window_and_from_samples_unless_it_is_averaged_already() {
    let nvidia = Nvidia::h100(2);
    nvidia.set(
        "milliwatts_even 100000, milliwatts_odd 300000, average_milliwatts.1 350500, \
         energy_milliwatts 600000",
    );
    let frame = nvidia.run("snapshot --window 1s").json();
    assert_near(value(&frame, "gpu0", "power.draw"), 200.0, 0.1);
    assert_eq!(value(&frame, "gpu1", "power.draw"), 350.5);
    let frame = nvidia.run("snapshot --window 2s").json();
    assert_near(value(&frame, "gpu1", "power.draw"), 600.0, 0.1);
}

#[test]
fn all_36_nvlinks_are_counted_and_those_without_a_rate_get_no_other_metrics_value() {
    let nvidia = Nvidia::h100(1);
    nvidia.set("ports 36, ports_down 0x800000000, gpm97 7, gpm99 9");
    let frame = nvidia.run(SNAPSHOT).json();
    assert_eq!(value(&frame, "gpu0", "nvlink.up"), 35.0);
    let links = &agent(&frame, "gpu0")["links"];
    assert_eq!(json!([links[17]["tx"], links[18]["tx"]]), json!([7 << 20, null]), "{links}");
    assert_eq!(links[35]["up"], false);
}

#[test]
fn flops_are_estimates_that_name_their_types_and_have_peaks() {
    let nvidia = Nvidia::h100(1).with_cupti();
    nvidia.set("gpm7 50, gpm6 10, gpm13 4, gpm12 25, gpm11 2, clock_mhz 1000");
    let frame = nvidia.run(&format!("--preset roofline {SNAPSHOT}")).costly_json();
    // Of the 50% on the tensor cores, 4 are the vector work on FP16.
    let matrix = 132e9 * (0.46 * 4096.0 + 0.1 * 256.0);
    let vector = 132e9 * (0.04 * 512.0 + 0.25 * 256.0 + 0.02 * 128.0);
    for (name, rate, peak_per_clock, words) in [
        ("flops", matrix + vector, 4096.0, "BF16"),
        ("flops.matrix", matrix, 4096.0, "BF16"),
        ("flops.vector", vector, 256.0, "FP32"),
    ] {
        assert_near(value(&frame, "gpu0", name), rate, 1e-9);
        let reading = reading(&frame, name);
        assert_near(reading["limit"].as_f64().unwrap(), 132.0 * 1.98e9 * peak_per_clock, 1e-9);
        assert!(reading["assumes"].as_str().unwrap().contains(words), "{reading}");
    }
    assert!(reading(&nvidia.run(SNAPSHOT).json(), "flops").is_null(), "only on request");
}

#[test]
fn flops_follow_the_clock_within_a_window() {
    let nvidia = Nvidia::h100(1).with_cupti();
    nvidia.set("gpm7 100, clock_mhz 2000");
    let mut stream = nvidia.run("--pmc flops.matrix stream --interval 2s").stream();
    stream.frame();
    std::thread::sleep(std::time::Duration::from_millis(500));
    nvidia.set("gpm7 100, clock_mhz 1000");
    let megahertz = value(&stream.frame(), "gpu0", "flops.matrix") / (132.0 * 4096.0 * 1e6);
    assert!((1001.0..1999.0).contains(&megahertz), "{megahertz}");
}

#[test]
fn a_model_whose_rates_are_unknown_has_no_flops() {
    let nvidia = Nvidia::h100(1).with_cupti();
    for other_model in ["major 8", "device_id 0x2329"] {
        nvidia.set(other_model);
        let frame = nvidia.run(&format!("--pmc flops {SNAPSHOT}")).json();
        assert_gap(&frame, "flops", "unsupported", "operations per clock are not known");
    }
}

#[test]
fn the_roofline_is_drawn() {
    let nvidia = Nvidia::h100(1).with_cupti();
    let path = nvidia.machine.path();
    let arguments = format!("--root {} --preset roofline --interval 100ms", path.display());
    let mut pty = Pty::open(&arguments, |_, command| {
        command.env("LD_LIBRARY_PATH", path.join("lib"));
        command.env("STAND_IN_DIR", path);
    });
    pty.press("2");
    pty.see(&["roofline", "% of the roof"]);
}

#[test]
fn presets_have_the_portable_metrics_in_one_pass() {
    let nvidia = Nvidia::h100(1).with_cupti();
    for (preset, expected) in [
        ("cache", [("l2.hit", 80.0), ("l2.busy", 85.0), ("l1.busy", 35.0)].as_slice()),
        ("compute", &[("kernel.launches", 5000.0)]),
        ("memory", &[("mem.total", 3e12), ("l2.hit", 80.0), ("l2.busy", 85.0)]),
        ("overview", &[("mem.total", 3e12), ("l2.busy", 85.0), ("kernel.launches", 5000.0)]),
    ] {
        let frame = nvidia.run(&format!("--preset {preset} {SNAPSHOT}")).costly_json();
        for &(name, expected) in expected {
            assert_near(value(&frame, "gpu0", name), expected, 1e-6);
        }
    }
    nvidia.machine.write("fault", "denied");
    let frame = nvidia.run(&format!("--preset cache {SNAPSHOT}")).json();
    assert_gap(&frame, "l2.hit", "denied", "administrators");
    nvidia.assert_used_well();
}

/// Nine tenths of the lookups are in samples that hit 80%. The mean over time would be 40%.
#[test]
fn the_hit_rate_of_l2_is_weighted_by_traffic() {
    let nvidia = Nvidia::h100(1).with_cupti();
    nvidia.machine.write("fault", "stepping");
    let frame = nvidia.run(&format!("--pmc l2.hit {SNAPSHOT}")).costly_json();
    assert_near(value(&frame, "gpu0", "l2.hit"), 72.0, 0.02);
}

#[test]
fn a_counter_that_makes_decoding_fail_is_a_gap_while_the_rest_go_on_and_later_returns() {
    let nvidia = Nvidia::h100(1).with_cupti();
    nvidia.machine.write("fault", "flood");
    let mut stream = nvidia.run(&format!("--pmc mem.total,l2.busy,l1.busy {STREAM}")).stream();
    let has = |frame: &Value, name| gap(frame, "gpu0", name).is_none();
    let frame = stream.until(|f| has(f, "mem.total") && has(f, "l2.busy") && !has(f, "l1.busy"));
    assert_gap(&frame, "l1.busy", "saturated", "left out for now");
    assert_near(value(&frame, "gpu0", "mem.total"), 3e12, 1e-6);

    nvidia.machine.write("fault", "");
    assert_near(value(&stream.until(|f| has(f, "l1.busy")), "gpu0", "l1.busy"), 35.0, 1e-6);
    stream.terminate();
    nvidia.assert_used_well();
}

#[test]
fn doctor_does_not_deny_a_profiler_that_it_cannot_see_and_names_one_that_it_can() {
    let nvidia = Nvidia::h100(1).with_cupti();
    nvidia.machine.write("fault", "held");
    let report = || String::from_utf8(nvidia.run("doctor").output().stdout).unwrap();
    let unseen = report();
    assert!(unseen.contains("another profiler holds"), "{unseen}");
    assert!(unseen.contains("no process that is visible here"), "{unseen}");

    nvidia.machine.write("proc/70/comm", "rocount-worker\n");
    nvidia.machine.write("proc/70/cmdline", "rocount-top\0__worker\0cupti\0");
    assert!(report().contains("(pid 70) may be using the counters"));
}

/// Puts CUPTI and its libnvperf into `directory`, and returns the file of the first.
fn install_cupti(nvidia: &Nvidia, directory: &str, major: u32, api_version: u32) -> String {
    let directory = nvidia.machine.path().join(directory);
    let cupti = directory.join(format!("libcupti.so.{major}"));
    build_stand_in("cupti.c", &cupti, &[&format!("-DAPI_VERSION={api_version}")]);
    let soname = "-Wl,-soname,libnvperf_host.so";
    build_stand_in("cupti.c", &directory.join("libnvperf_host.so"), &[soname]);
    cupti.display().to_string()
}

#[test]
fn pips_cupti_is_found_with_its_own_libnvperf_ahead_of_an_old_one() {
    let Some(()) = need_no_real_libraries() else { return };
    let nvidia = Nvidia::h100(1).with_cupti();
    let path = nvidia.machine.path();
    fs::remove_file(path.join("lib/libcupti.so.13")).unwrap();
    let old = install_cupti(&nvidia, "lib", 12, 26);
    let wheels = "env/lib/python3.12/site-packages/nvidia";
    let pips = install_cupti(&nvidia, &format!("{wheels}/cu13/lib"), 13, 130_001);
    nvidia.machine.write("env/bin/python3", "");
    let report = |name: &str, directory: &str| {
        let output = nvidia.run("doctor --format json").env(name, path.join(directory)).output();
        String::from_utf8(output.stdout).unwrap()
    };
    assert!(report("VIRTUAL_ENV", "elsewhere").contains(&old));
    for (name, directory) in [
        ("VIRTUAL_ENV", "env"),
        ("CONDA_PREFIX", "env"),
        ("PYTHONUSERBASE", "env"),
        ("PATH", "env/bin"),
    ] {
        assert!(report(name, directory).contains(&pips), "{name}");
        assert!(nvidia.logged("nvperf").last().unwrap().contains("cu13/lib"), "{name}");
    }

    nvidia.machine.write("fault", "driver_12");
    let users = "home/.local/lib/python3.10/site-packages/nvidia/cuda_cupti/lib";
    let for_this_driver = install_cupti(&nvidia, users, 12, 28);
    assert!(report("VIRTUAL_ENV", "env").contains(&for_this_driver));
}

#[test]
fn a_gpm_sample_that_the_driver_has_not_refreshed_gives_no_false_zero() {
    let nvidia = Nvidia::h100(1);
    nvidia.set("gpm_repeats 3");
    for frame in nvidia.run("stream --interval 100ms --count 9").json_lines() {
        if gap(&frame, "gpu0", "cu.busy") != Some("stale") {
            let values = ["gpu.busy", "cu.busy"].map(|name| value(&frame, "gpu0", name));
            assert_eq!(values, [100.0, 95.0]);
        }
    }
}

#[test]
fn a_driver_that_starts_late_is_found() {
    let nvidia = Nvidia::h100(1);
    nvidia.set("no_driver 1");
    let page = nvidia.run("snapshot --format prometheus --metric-names amd").text();
    assert!(!page.lines().any(|line| line.starts_with("gpu_health") && line.ends_with(" 1")));
    let mut stream = nvidia.run(STREAM).stream();
    assert_eq!(agent(&stream.frame(), "gpu0")["state"], "unresponsive");
    nvidia.set("");
    let frame = stream.until(|frame| reading(frame, "cu.busy")["value"] == 95);
    assert_eq!(agent(&frame, "gpu0")["state"], "active");
}
