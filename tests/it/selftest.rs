//! `selftest`: the event groups for real, and kernels against the stand-in HSA runtime.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::smi::with_real_library;
use crate::support::{Machine, Rocm, Run, build_stand_in, need_perf_events, repository, skip};

struct Report {
    status: Option<i32>,
    checks: Vec<Value>,
}

impl Report {
    fn of(run: Run) -> Self {
        let output = run.arg("--format=json").output();
        let report: Value =
            serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
        println!("{report}");
        Self { status: output.status.code(), checks: report["checks"].as_array().unwrap().clone() }
    }

    /// The status and detail of the first check of this name.
    fn check(&self, name: &str) -> String {
        let check = self
            .checks
            .iter()
            .find(|check| check["name"] == name)
            .unwrap_or_else(|| panic!("no {name}"));
        format!("{}: {}", check["status"].as_str().unwrap(), check["detail"].as_str().unwrap())
    }
}

/// An idle GPU whose runtime takes dispatches.
fn with_runtime(arch: &str, partitions: &[u32]) -> Option<Rocm> {
    if !Path::new("/usr/include/hsa/hsa.h").exists() {
        return skip("libhsa-runtime-dev is not installed");
    }
    let rocm = Rocm::new(arch, &[(5, partitions)], &[]);
    rocm.machine.set(5, "gpu_busy_percent", "0\n");
    rocm.machine.set(5, "power_dpm_force_performance_level", "profile_standard\n");
    build_stand_in("hsa_runtime.c", &rocm.machine.path().join("lib/libhsa-runtime64.so.1"), &[]);
    Some(rocm)
}

#[test]
fn it_passes_on_the_softpmu_machines_by_both_routes() {
    for (name, batches) in [("mi50-2-softpmu", 3), ("mi100-4-softpmu", 2)] {
        let Some((tool, machine)) = with_real_library(name) else { return };
        for route in ["kernel", "library"] {
            let report =
                Report::of(Run::inside(&tool, &machine, &format!("selftest --smi {route}")));
            assert_eq!(report.status, Some(0));
            assert!(report.check("XGMI_DATA_OUT_0").starts_with("pass: 3"));
            assert!(report.check(&format!("batch {batches}")).starts_with("pass"));
            assert!(report.check("batch 1 slots").starts_with("warning"));
            assert!(report.check("page faults").starts_with("pass"));
        }
    }
}

#[test]
fn all_skipped_is_not_a_pass() {
    let machine = Machine::empty();
    machine.add_gpu(3, 0x744c);
    let report = Report::of(machine.run("selftest --agent gpu0"));
    assert!(
        report.status == Some(1) && report.checks.iter().all(|check| check["status"] == "skipped")
    );
    let Some(()) = need_perf_events() else { return };
    assert_eq!(Report::of(machine.run("selftest")).status, Some(0));
}

#[test]
fn known_kernels_in_another_process_are_counted_exactly() {
    for (arch, partitions, waves) in
        [("gfx942", &[4, 4][..], 131_072), ("gfx90a", &[1], 131_072), ("gfx1100", &[1], 262_144)]
    {
        let Some(rocm) = with_runtime(arch, partitions) else { return };
        let report = Report::of(rocm.run("selftest --agent gpu0"));
        assert_eq!(report.status, Some(0));
        assert_eq!(
            report.check("copy waves"),
            format!("pass: SQ_WAVES: expected {waves}, measured {waves}")
        );
        assert!(
            ["copy bytes read", "copy bytes written", "arithmetic waves"]
                .iter()
                .all(|name| report.check(name).starts_with("pass"))
        );
        assert!(
            rocm.logged("dispatch").contains(&format!("{} copy 8388608", partitions.len() - 1))
        );
        rocm.assert_used_well();
    }
}

#[test]
fn it_fails_when_the_counters_miscount_or_cannot_see_or_the_kernel_hangs() {
    let Some(rocm) = with_runtime("gfx942", &[8]) else { return };
    for (fault, check, finding) in [
        ("miscount", "copy waves", "measured 144"),
        ("hide_others", "copy waves", "measured 0"),
        ("hang_kernel", "copy", "did not finish"),
    ] {
        rocm.machine.write("fault", fault);
        let report = Report::of(rocm.run("selftest --agent gpu0"));
        assert!(
            report.status == Some(1)
                && report.check(check).starts_with("fail")
                && report.check(check).contains(finding)
        );
    }
}

#[test]
fn without_an_sdk_the_kernels_are_still_checked() {
    let Some(rocm) = with_runtime("gfx942", &[8]) else { return };
    fs::remove_file(rocm.machine.path().join("lib/librocprofiler-sdk.so.1")).unwrap();
    let report = Report::of(rocm.run("selftest --agent gpu0"));
    assert_eq!(report.check("copy"), "pass: the kernel ran, and its copy is right");
    assert_eq!(report.check("arithmetic"), "pass: the kernel ran");
    assert!(report.check("copy waves").starts_with("skipped"));
}

#[test]
fn a_busy_gpu_is_declined_unless_forced() {
    let Some(rocm) = with_runtime("gfx942", &[8]) else { return };
    rocm.machine.set(5, "gpu_busy_percent", "80\n");
    assert!(
        Report::of(rocm.run("selftest"))
            .check("counters")
            .starts_with("skipped: the GPU is 80% busy")
    );
    assert!(rocm.logged("dispatch").is_empty());
    rocm.machine.write("rates", "SQ_WAVE_CYCLES 1e9\n");
    assert!(Report::of(rocm.run("selftest --force")).check("copy waves").starts_with("pass"));
}

#[test]
fn a_users_code_object_is_found_by_architecture_or_refused_by_name() {
    let Some(rocm) = with_runtime("gfx942", &[8]) else { return };
    let kernels = repository().join("assets/kernels");
    let own = |path: &Path, kernel: &str| {
        rocm.run(&format!("selftest --agent gpu0 --kernel {kernel} --code-object")).arg(path)
    };
    let refusals = [
        (
            "known_answer-gfx90a.hsaco",
            "copy",
            "known_answer-gfx90a.hsaco is for gfx90a, not gfx942",
        ),
        ("known_answer.cl", "copy", "known_answer.cl is no AMD GPU code object"),
        ("known_answer-gfx942.hsaco", "cpy", "unknown kernel 'cpy'; the nearest is 'copy'"),
    ];
    for (file, kernel, refusal) in refusals {
        assert!(own(&kernels.join(file), kernel).error(2).contains(refusal));
    }
    assert!(own(Path::new("/bin/sh"), "copy").error(2).contains("another processor"));
    assert!(!fs::exists(rocm.machine.path().join("log")).unwrap(), "something reached the runtime");

    assert!(Report::of(own(&kernels, "arithmetic")).check("arithmetic waves").starts_with("pass"));
    rocm.assert_used_well();
}

/// A missing symbol would be reported instead, since all are resolved before the runtime starts.
#[test]
fn the_real_runtime_loads_and_its_lack_of_a_gpu_is_reported() {
    if !Path::new("/usr/include/hsa/hsa.h").exists() || Path::new("/dev/kfd").exists() {
        return skip("it needs the real HSA runtime, and no AMD GPU").unwrap_or(());
    }
    let machine = Machine::empty();
    machine.add_gpu(5, 0x740f);
    machine.add_kfd_node(5, 0, 90010, 1);
    let report = Report::of(machine.run("selftest --agent gpu0 --force"));
    assert_eq!(report.check("counters"), "skipped: /dev/kfd does not exist");
}
