//! What NVML and its GPM give.

use super::*;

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
fn a_gpu_that_is_lost_from_the_start_keeps_its_place() {
    let nvidia = Nvidia::h100(3);
    nvidia.set("lost.1 1");
    let frame = nvidia.run(SNAPSHOT).json();
    assert_eq!(agent(&frame, "gpu1")["state"], "gone");
    assert_eq!(agent(&frame, "gpu2")["pci"], "0000:12:00.0");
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
