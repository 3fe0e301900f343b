//! AMD's hardware counters, against the stand-in SDK.

use serde_json::{Value, json};

use crate::support::{
    Machine, Pty, Rocm, Run, agent, assert_exact, assert_near, build_stand_in, gap, is_running,
    shared, value, wait_until,
};

const WHOLE: &[u32] = &[8];
const SNAPSHOT: &str = "snapshot --window 600ms";
/// A 2 GHz MI300X that is always busy, with half of its units.
const WORKING: &str = "GRBM_COUNT 2e9\nGRBM_GUI_ACTIVE 2e9\nSQ_WAVES 1e6\nSQ_BUSY_CU_CYCLES 304e9\n\
    SQ_WAVE_CYCLES 6e9\nSQ_BUSY_CYCLES 1e8\nSQ_INSTS_VALU 4e7\nTCC_HIT 3e9\nTCC_MISS 1e9\nTCC_BUBBLE 1e10\n\
    TCC_EA0_RDREQ 1e10\nTCC_EA0_WRREQ 5e9\nTCC_EA0_WRREQ_64B 5e9\nGL2C_HIT 3e9\nLdsLatency 120\n";

fn working(rocm: Rocm) -> Rocm {
    rocm.machine.write("rates", WORKING);
    rocm
}

fn detail<'f>(frame: &'f Value, metric: &str) -> &'f str {
    agent(frame, "gpu0")["metrics"][metric]["detail"].as_str().unwrap()
}

#[test]
fn both_forms_of_the_sdk_give_the_rates_that_they_were_told_to() {
    for flags in [&[][..], &["-DSDK_6_4"]] {
        let rocm = working(Rocm::new("gfx942", &[(9, WHOLE), (5, WHOLE)], flags));
        let run = rocm
            .run("--preset overview --pmc GPU_UTIL,GRBM_COUNT stream --interval 500ms --count 3");
        for frame in run.costly_json_lines() {
            let of = |id, metric| value(&frame, id, metric);
            // The stand-in's second GPU, here the first by address, counts twice as fast.
            assert_exact(of("gpu0", "SQ_WAVES"), 2e6);
            assert_exact(of("gpu1", "SQ_WAVES"), 1e6);
            assert_exact(of("gpu1", "mem.read"), 1.28e12);
            assert_exact(of("gpu1", "GRBM_COUNT"), 2e9);
            assert_exact(of("gpu1", "cu.busy"), 50.0);
            assert_exact(of("gpu1", "GPU_UTIL"), 100.0);
            let waves = &agent(&frame, "gpu1")["metrics"]["SQ_WAVES"];
            assert_eq!(waves["instances"][31]["at"], json!({"xcc": 7, "shader_engine": 3}));
            assert!(frame["monitor_cpu"].is_number());
        }
        assert_eq!(rocm.logged("start").len(), 2, "one pass is never restarted");
        rocm.assert_used_well();
    }
}

#[test]
fn nothing_is_loaded_unasked_and_listing_touches_no_gpu() {
    let rocm = Rocm::mi300x(&[(5, WHOLE)]);
    rocm.run("snapshot --all").text();
    assert!(rocm.logged("pid").is_empty());

    let listing = rocm.run("list --format json").json();
    let metrics = agent(&listing, "gpu0")["metrics"].as_array().unwrap();
    let named = |name| metrics.iter().find(|metric| metric["name"] == name).unwrap();
    assert_eq!(
        [&named("TCC_HIT")["block"], &named("TCC_HIT")["instance_count"]],
        [&json!("TCC"), &json!(128)]
    );
    assert_eq!(named("TCC_HIT_sum")["expression"], "reduce(TCC_HIT,sum)");
    assert_eq!(named("SQ_INSTS_LDS")["description"], "LDS ?[31minstructions.");
    assert!(["queue", "context", "start"].iter().all(|word| rocm.logged(word).is_empty()));
}

#[test]
fn only_watched_agents_get_a_queue() {
    let rocm = working(Rocm::mi300x(&[(5, WHOLE), (9, &[4, 4])]));
    let frame = rocm.run(&format!("--agent gpu1.1 --pmc SQ_WAVES {SNAPSHOT}")).costly_json();
    assert_exact(value(&frame, "gpu1.1", "SQ_WAVES"), 3e6);
    assert_eq!(rocm.logged("queue"), ["2"]);
}

#[test]
fn passes_rotate_with_their_coverage_and_defines_keep_their_inputs_together() {
    let rocm = working(Rocm::mi300x(&[(5, WHOLE)]));
    rocm.machine
        .write("input.txt", "pmc: mem.read\r\npmc: mem.write LdsLatency SQ_INST_LEVEL_LDS\r\n");
    let run = rocm
        .run("--define hits=TCC_HIT_sum/reduce(TCC_MISS,sum) snapshot --window 1200ms --pmc-file");
    let frame = run.arg(rocm.machine.path().join("input.txt")).costly_json();
    assert_exact(value(&frame, "gpu0", "mem.write"), 3.2e11);
    assert_exact(value(&frame, "gpu0", "hits"), 3.0);
    assert_exact(value(&frame, "gpu0", "LdsLatency"), 120.0);
    // How the window is shared depends on the scheduler here. The meter's unit tests check that.
    let [read, write] = ["mem.read", "mem.write"]
        .map(|name| agent(&frame, "gpu0")["metrics"][name]["coverage"].as_f64().unwrap());
    assert!(read > 0.0 && write > 0.0 && read + write <= 1.01, "{read} {write}");
    rocm.assert_used_well();
}

#[test]
fn a_part_with_a_tops_limiter_rotates_slowly() {
    let rocm = working(Rocm::mi300x(&[(5, WHOLE)]));
    rocm.machine.set(5, "ptl/ptl_enable", "enabled\n");
    let frame = rocm.run(&format!("--pmc mem.read,mem.write {SNAPSHOT}")).costly_json();
    assert_eq!(
        ["mem.read", "mem.write"].map(|name| gap(&frame, "gpu0", name)),
        [Some("not_scheduled"), None]
    );
    assert_eq!(rocm.logged("start").len(), 1);
}

#[test]
fn narrow_counters_get_short_windows_and_saturation_is_flagged() {
    let rocm = Rocm::new("gfx1201", &[(3, &[1])], &[]);
    rocm.machine.set(3, "power_dpm_force_performance_level", "profile_standard\n");
    // Over the window, the first would fill each of its four instances; the second fills them at once.
    rocm.machine.write("rates", "SQ_WAVE_CYCLES 2e10\nSQ_WAIT_ANY 1e16\n");
    let frame = rocm.run("--pmc SQ_* snapshot --window 2s").costly_json();
    assert_exact(value(&frame, "gpu0", "SQ_WAVE_CYCLES"), 2e10);
    assert_eq!(gap(&frame, "gpu0", "SQ_WAIT_ANY"), Some("saturated"));
    rocm.assert_used_well();
}

#[test]
fn zeros_on_a_busy_gpu_are_not_visible_and_other_zeros_are_zero() {
    let rocm = working(Rocm::mi300x(&[(5, WHOLE)]));
    let snapshot = || rocm.run("--pmc matrix.busy,l2.hit,SQ_INSTS_LDS snapshot").costly_json();
    assert_eq!(value(&snapshot(), "gpu0", "SQ_INSTS_LDS"), 0.0);

    rocm.machine.write("fault", "zero_sq");
    let frame = snapshot();
    let gaps = ["SQ_INSTS_LDS", "matrix.busy", "l2.hit"].map(|name| gap(&frame, "gpu0", name));
    assert_eq!(gaps, [Some("not_visible"), Some("not_visible"), None]);
    assert!(detail(&frame, "matrix.busy").contains("CAP_PERFMON"));
    assert!(detail(&frame, "matrix.busy").contains("idle queue"));

    rocm.machine.write("rates", "GRBM_COUNT 2e9\n");
    rocm.machine.set(5, "gpu_busy_percent", "0\n");
    assert_eq!(value(&snapshot(), "gpu0", "SQ_INSTS_LDS"), 0.0);
}

#[test]
fn a_radeon_at_level_auto_is_told_the_command_and_its_undo() {
    let rocm = working(Rocm::new("gfx1100", &[(3, &[1])], &[]));
    rocm.machine.set(3, "power_dpm_force_performance_level", "auto\n");
    rocm.machine.write("fault", "zero_most");
    let frame =
        rocm.run(&format!("--pmc SQ_WAVES,SQ_INSTS_VALU,GL2C_HIT {SNAPSHOT}")).costly_json();
    let gaps = ["SQ_WAVES", "SQ_INSTS_VALU", "GL2C_HIT"].map(|name| gap(&frame, "gpu0", name));
    assert_eq!(gaps, [None, Some("not_visible"), Some("not_visible")]);
    assert!(
        ["echo profile_standard", "echo auto"]
            .iter()
            .all(|fix| detail(&frame, "GL2C_HIT").contains(fix))
    );
    let level =
        std::fs::read_to_string(rocm.machine.device(3).join("power_dpm_force_performance_level"));
    assert_eq!(level.unwrap(), "auto\n");
}

#[test]
fn a_full_pass_of_true_zeros_is_vouched_for_by_another() {
    let rocm = Rocm::mi300x(&[(5, WHOLE)]);
    rocm.machine.write("rates", "SQ_WAVE_CYCLES 1e9\nSQ_INSTS_VALU_MFMA_MOPS_BF16 1e9\n");
    let frame = rocm.run("--preset roofline snapshot --window 900ms").costly_json();
    assert_eq!(value(&frame, "gpu0", "flops.vector"), 0.0);
    assert_exact(value(&frame, "gpu0", "flops"), 512e9);
}

#[test]
fn a_sleeping_gpu_gets_no_queue_until_it_wakes_and_one_without_kfd_says_why() {
    let rocm = working(Rocm::mi300x(&[(5, WHOLE), (9, WHOLE)]));
    rocm.machine.add_gpu(12, 0x74a1);
    rocm.machine.set(5, "power/runtime_status", "suspended\n");
    let mut stream = rocm.run("--pmc SQ_WAVES stream --interval 100ms").stream();
    let frame = stream.until(|frame| gap(frame, "gpu1", "SQ_WAVES").is_none());
    assert_eq!(
        ["gpu0", "gpu2"].map(|id| gap(&frame, id, "SQ_WAVES")),
        [Some("asleep"), Some("unsupported")]
    );
    assert_eq!(rocm.logged("queue"), ["1"]);
    rocm.machine.set(5, "power/runtime_status", "active\n");
    stream.until(|frame| gap(frame, "gpu0", "SQ_WAVES").is_none());
}

#[test]
fn it_yields_to_another_profiler() {
    let rocm = working(Rocm::mi300x(&[(5, WHOLE)]));
    rocm.machine.write("fault", "attached");
    let frames = rocm.run("--pmc SQ_WAVES stream --interval 100ms --count 3").json_lines();
    assert!(frames.iter().all(|frame| gap(frame, "gpu0", "SQ_WAVES") == Some("not_visible")));
    assert!(detail(&frames[0], "SQ_WAVES").contains("another profiler"));
    assert!(rocm.logged("start").is_empty());
}

#[test]
fn a_second_copy_leaves_the_first_ones_counters_alone() {
    let rocm = working(Rocm::new("gfx942", &[(5, WHOLE)], &["-DSDK_MINOR=1"]));
    let mut first = rocm.run("--pmc cu.busy stream --interval 100ms").stream();
    first.until(|frame| gap(frame, "gpu0", "cu.busy").is_none());
    let second = rocm.run("--pmc SQ_WAVES snapshot").json();
    assert!(detail(&second, "SQ_WAVES").contains("another profiler"));
    assert_eq!(rocm.logged("config").len(), 1);
    assert_exact(value(&first.frame(), "gpu0", "cu.busy"), 50.0);
}

#[test]
fn counters_that_another_program_took_over_are_started_again() {
    let rocm = working(Rocm::mi300x(&[(5, WHOLE)]));
    let mut stream = rocm.run("--pmc cu.busy stream --interval 100ms").stream();
    stream.until(|frame| gap(frame, "gpu0", "cu.busy").is_none());
    // It counted its own events for a millisecond, and then stopped the registers.
    rocm.machine.write("registers.0", "1 1000001\nSQ 1e9\nGRBM 2e9\n");
    stream.until(|frame| gap(frame, "gpu0", "cu.busy") == Some("reset"));
    assert_exact(value(&stream.frame(), "gpu0", "cu.busy"), 50.0);
}

#[test]
fn rocm_6_rotates_passes_without_freeing_a_pending_stop() {
    let rocm = working(Rocm::new("gfx942", &[(5, WHOLE)], &["-DSDK_6_4"]));
    let run = rocm.run("--pmc mem.read,mem.write stream --interval 500ms --count 3");
    let frames = run.costly_json_lines();
    assert_exact(value(&frames[2], "gpu0", "mem.read"), 1.28e12);
    assert_exact(value(&frames[2], "gpu0", "mem.write"), 3.2e11);
    rocm.assert_used_well();
}

#[test]
fn a_split_gpu_counts_waves_on_one_partition_and_traffic_on_all() {
    for flags in [&[][..], &["-DSDK_6_4"], &["-DSDK_MINOR=1"]] {
        let rocm = working(Rocm::new("gfx942", &[(5, &[4, 4])], flags));
        let frame = rocm.run(&format!("--pmc SQ_WAVES,TCC_HIT {SNAPSHOT}")).costly_json();
        assert_exact(value(&frame, "gpu0.0", "SQ_WAVES"), 1e6);
        assert_exact(value(&frame, "gpu0.1", "TCC_HIT"), 6e9);
        let waves = &agent(&frame, "gpu0.1")["metrics"]["SQ_WAVES"];
        assert!(waves["detail"].as_str().unwrap().contains("one partition"), "{waves}");
    }
}

#[test]
fn past_a_missing_render_node_gpus_are_renumbered_and_not_counted() {
    let rocm = working(Rocm::mi300x(&[(1, WHOLE), (2, WHOLE), (3, WHOLE), (4, WHOLE)]));
    for minor in [136, 152, 160] {
        rocm.machine.write(format!("dev/dri/renderD{minor}"), "");
    }
    let frame = rocm.run(&format!("--pmc TCC_HIT {SNAPSHOT}")).costly_json();
    let indices =
        ["gpu0", "gpu1", "gpu2", "gpu3"].map(|id| agent(&frame, id)["hip_index"].as_u64());
    assert_eq!(indices, [Some(0), None, Some(1), Some(2)]);
    assert_exact(value(&frame, "gpu0", "TCC_HIT"), 3e9);
    let gaps = ["gpu1", "gpu2", "gpu3"].map(|id| gap(&frame, id, "TCC_HIT"));
    assert_eq!(gaps, [Some("unsupported"); 3]);
    assert_eq!(rocm.logged("queue"), ["0"]);
}

#[test]
fn rdna_4s_largest_reads_count_with_or_without_their_own_counter() {
    let rocm = Rocm::new("gfx1201", &[(3, &[1])], &[]);
    rocm.machine.set(3, "power_dpm_force_performance_level", "profile_standard\n");
    let read = || rocm.run(&format!("--pmc mem.read,SQ_WAVES {SNAPSHOT}")).costly_json();
    rocm.machine.write("rates", "SQ_BUSY_CYCLES 1e8\nGL2C_EA_RDREQ 3e9\nGL2C_EA_RDREQ_64B 1e9\n");
    assert_exact(value(&read(), "gpu0", "mem.read"), 576e9);

    rocm.machine
        .write("rates", "SQ_BUSY_CYCLES 1e8\nGL2C_EA_RDREQ_256B 2e9\nGL2C_EA_RDREQ_64B 1e9\n");
    assert_eq!(gap(&read(), "gpu0", "mem.read"), Some("error"));
    let counters = std::fs::read_to_string(rocm.machine.path().join("counters")).unwrap();
    rocm.machine.write("counters", counters + "GL2C_EA_RDREQ_256B\tGL2C\t\tReads.\n");
    assert_exact(value(&read(), "gpu0", "mem.read"), 576e9);
}

#[test]
fn rocm_is_found_in_its_newest_core_directory() {
    let rocm = working(Rocm::mi300x(&[(5, WHOLE)]));
    rocm.machine.link("rocm/core-10.0", rocm.machine.path());
    let old = rocm.machine.path().join("rocm/core-7.13/lib/librocprofiler-sdk.so.1");
    build_stand_in("rocprofiler_sdk.c", &old, &["-DSDK_MAJOR=9"]);
    let run = rocm.run(&format!("--pmc SQ_WAVES {SNAPSHOT}"));
    let frame = run.env("ROCM_PATH", rocm.machine.path().join("rocm")).costly_json();
    assert_exact(value(&frame, "gpu0", "SQ_WAVES"), 1e6);
}

#[test]
fn only_the_chip_on_which_counting_has_hung_jobs_says_so() {
    for (arch, has_hung) in [("gfx90a", true), ("gfx942", false)] {
        let rocm = working(Rocm::new(arch, &[(5, &[1])], &[]));
        let note = rocm.run("--pmc SQ_WAVES snapshot").output().stderr;
        assert_eq!(String::from_utf8_lossy(&note).contains("hung jobs"), has_hung);
    }
}

#[test]
fn the_stand_ins_counters_are_amds() {
    let Some(definitions) = shared("data/rocprofiler/counter_defs-list-schema.yaml") else {
        return;
    };
    for arch in ["gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1201"] {
        let listing =
            Run::new(&format!("list --format json --arch {arch} --defs")).arg(&definitions).json();
        let amds = listing["agents"][0]["metrics"].as_array().unwrap();
        for (name, block, architectures) in Rocm::raw_counters() {
            let is_same = |amds: &Value| amds["name"] == name && amds["block"] == block;
            assert_eq!(amds.iter().any(is_same), architectures.contains(&arch), "{arch} {name}");
        }
    }
}

#[test]
fn caches_are_as_busy_as_amds_samples_show() {
    for (sample, l1, l2) in [("mi200", 58.3, 58.4), ("mi300x", 1.15, 25.5)] {
        let Some(file) = shared(&format!("data/rocprofiler/vcopy-{sample}/pmc_perf.csv")) else {
            return;
        };
        let lines = Run::new("eval --pmc l1.busy,l2.busy").arg(file).json_lines();
        let of = |name: &str| lines.last().unwrap()["metrics"][name]["value"].as_f64().unwrap();
        assert_near(of("l1.busy"), l1, 0.01);
        assert_near(of("l2.busy"), l2, 0.01);
    }
}

#[test]
fn a_hang_abort_or_leak_is_a_gap_and_a_restart_while_sensors_carry_on() {
    let rocm = working(Rocm::mi300x(&[(5, WHOLE)]));
    rocm.machine.write("fault", "noisy");
    let mut stream = rocm.run("--pmc SQ_WAVES stream --interval 100ms").stream();
    for (fault, cause) in [("abort", "SIGABRT"), ("hang", "did not answer"), ("leak", "leaked")] {
        stream.until(|frame| gap(frame, "gpu0", "SQ_WAVES").is_none());
        rocm.machine.write("fault", fault);
        let frame = stream.until(|f| {
            gap(f, "gpu0", "SQ_WAVES").is_some() && detail(f, "SQ_WAVES").contains(cause)
        });
        assert_eq!(agent(&frame, "gpu0")["state"], "active");
        rocm.machine.write("fault", "");
    }
    stream.until(|frame| gap(frame, "gpu0", "SQ_WAVES").is_none());
    assert_eq!(stream.terminate(), Some(0));
    assert!(rocm.logged("core_limit").iter().all(|limit| limit == "0"));
    assert!(rocm.logged("violation").is_empty());
}

#[test]
fn restarts_are_bounded() {
    let rocm = working(Rocm::mi300x(&[(5, WHOLE)]));
    rocm.machine.write("fault", "abort");
    let mut stream = rocm.run("--pmc SQ_WAVES stream --interval 100ms").stream();
    stream.until(|frame| detail(frame, "SQ_WAVES").contains("given up"));
    (0..20).for_each(|_| drop(stream.frame()));
    assert_eq!(rocm.logged("start").len(), 5);
}

#[test]
fn a_killed_parent_still_has_its_counters_stopped() {
    let rocm = working(Rocm::mi300x(&[(5, WHOLE)]));
    let mut stream = rocm.run("--pmc SQ_WAVES stream --interval 100ms").stream();
    stream.until(|frame| gap(frame, "gpu0", "SQ_WAVES").is_none());
    drop(stream);
    wait_until("the workers end", || {
        !rocm.logged("pid").iter().any(|pid| is_running(pid.parse().unwrap()))
    });
    rocm.assert_used_well();
}

#[test]
fn an_unusable_rocm_is_a_gap_with_its_reason() {
    for (flags, reason) in [
        (["-DSDK_6_4", "-DSDK_MINOR=5"], "0.5.0 is too old"),
        (["-DSDK_MAJOR=2", "-O0"], "2.0.0 is newer"),
    ] {
        let rocm = Rocm::new("gfx942", &[(5, WHOLE)], &flags);
        assert!(detail(&rocm.run("--preset overview snapshot").json(), "cu.busy").contains(reason));
        assert!(rocm.run("--pmc TCC_HIT_sum snapshot").error(2).contains(reason));
        assert!(rocm.logged("pid").is_empty());
    }
}

#[test]
fn one_key_starts_the_counters_and_one_releases_everything() {
    let rocm = working(Rocm::mi300x(&[(5, WHOLE)]));
    let root = rocm.machine.path();
    let mut pty =
        Pty::open(&format!("--root {} --interval 100ms", root.display()), |_, command| {
            command.env("ROCM_PATH", root);
            command.env("STAND_IN_DIR", root);
        });
    pty.see(&["Hardware counters are off: r starts them"]);
    pty.press("r");
    pty.see(&["Note: hardware counters hold a queue"]);
    pty.press("2");
    pty.see(&["cu.busy", "50%"]);
    pty.see(&["own CPU"]);
    pty.press("\x1a");
    wait_until("it is suspended", || pty.is_restored());
    rocm.assert_used_well();
    let starts = rocm.logged("start").len();
    wait_until("it counts again", || {
        pty.signal(rustix::process::Signal::CONT);
        rocm.logged("start").len() > starts
    });
    pty.see(&["cu.busy", "50%"]);
    pty.press("x");
    wait_until("the worker ends", || {
        !rocm.logged("pid").iter().any(|pid| is_running(pid.parse().unwrap()))
    });
    rocm.assert_used_well();
    pty.press("/gpu_util ");
    pty.see(&["[x]"]);
    pty.press("q");
    pty.finish();
}

#[test]
fn grbm_polling_is_opt_in_and_gives_each_blocks_share() {
    let machine = Machine::empty();
    machine.add_gpu(3, 0x744c);
    let shim = machine.path().join("drm.so");
    build_stand_in("render_node.c", &shim, &[]);
    assert!(agent(&machine.run("snapshot --all").json(), "gpu0")["metrics"]["grbm.gui"].is_null());
    let polled = || machine.run("--pmc grbm.* snapshot --window 600ms");
    assert_eq!(gap(&polled().json(), "gpu0", "grbm.gui"), Some("unsupported"));

    machine.write("dev/dri/renderD152", "");
    assert!(detail(&polled().json(), "grbm.gui").contains("refuses"));
    let frame = polled().env("LD_PRELOAD", shim).costly_json();
    assert_eq!(
        ["grbm.gui", "grbm.cb", "grbm.tc"].map(|name| value(&frame, "gpu0", name)),
        [100.0, 0.0, 100.0]
    );
    // The bit is set in every second poll, so it is off 50% by at most half a poll's share.
    assert_near(value(&frame, "gpu0", "grbm.ta"), 50.0, 0.1);
}

#[test]
fn doctor_names_each_fault_with_its_fix() {
    let rocm = Rocm::new("gfx1100", &[(3, &[1])], &[]);
    rocm.machine.set(3, "power_dpm_force_performance_level", "auto\n");
    rocm.machine.write("proc/77/comm", "rocprofv3\n");
    let examine = |status| {
        let output = rocm.run("doctor --format json").output();
        assert_eq!(output.status.code(), Some(status));
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        move |name: &str| {
            report["checks"]
                .as_array()
                .unwrap()
                .iter()
                .find(|c| c["name"] == name)
                .unwrap()
                .to_string()
        }
    };
    let check = examine(1);
    assert!(check("/dev/kfd").contains("--device /dev/kfd"));
    assert!(check("rocprofiler-sdk").contains("librocprofiler-sdk.so.1 1.0.0"));
    assert!(check("performance level").contains("echo profile_standard"));
    assert!(check("other profilers").contains("rocprofv3 (pid 77)"));

    ["dev/kfd", "dev/dri/renderD152"].iter().for_each(|file| rocm.machine.write(file, ""));
    assert!(examine(0)("/dev/kfd").contains("pass"));
    assert!(rocm.logged("queue").is_empty());
}
