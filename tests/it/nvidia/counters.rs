//! What CUPTI gives.

use super::*;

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
fn doctor_knows_a_cupti_without_dram_counters() {
    let nvidia = Nvidia::h100(1).with_cupti();
    nvidia.machine.write("fault", "no_dram");
    assert_doctor(&nvidia, "CUPTI", "warning", ("fix", "CUDA 12.9"));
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
