//! The SMI event groups: through the kernel, AMD's real library, and a stand-in for its faults.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::support::{
    Machine, Run, agent, assert_exact, assert_near, build_stand_in, gap, is_running,
    need_perf_events, need_root, shared, skip, value, wait_until,
};

/// On these, link 0 counts the CPU clock: a beat of 32 bytes every nanosecond.
const SOFTPMU_MACHINES: [(&str, usize); 2] = [("mi50-2-softpmu", 2), ("mi100-4-softpmu", 4)];
const READS: &str = "stream --interval 200ms --count 8";

fn assert_link_0_reads_32_gb_s(frames: &[Value], gpus: usize) {
    assert_eq!(frames.len(), 8);
    for (frame, gpu) in frames.iter().flat_map(|frame| (0..gpus).map(move |gpu| (frame, gpu))) {
        let reading = &agent(frame, &format!("gpu{gpu}"))["metrics"]["xgmi.tx"];
        assert_eq!(reading["instances"][0]["at"]["link"], 0, "{reading}");
        assert_near(reading["instances"][0]["value"].as_f64().unwrap(), 32e9, 0.03);
    }
}

#[test]
fn link_0_reads_32_gb_s_through_the_kernel() {
    let Some(()) = need_perf_events() else { return };
    for (name, gpus) in SOFTPMU_MACHINES {
        let Some(machine) = Machine::captured(name) else { return };
        assert_link_0_reads_32_gb_s(
            &machine.run(&format!("--smi kernel {READS}")).json_lines(),
            gpus,
        );
    }
}

/// A captured machine on which the real library runs, and the tool that mounts it.
pub fn with_real_library(name: &str) -> Option<(std::path::PathBuf, Machine)> {
    need_root()?;
    let listed = Command::new("/sbin/ldconfig").arg("-p").output().ok()?.stdout;
    if !String::from_utf8_lossy(&listed).contains("librocm_smi64") {
        return skip("librocm_smi64 is not installed");
    }
    let (tool, machine) = (shared("tools/with-machine")?, Machine::captured(name)?);
    // Version 5 of the library passes over a GPU that lacks this file.
    for device in fs::read_dir(machine.path().join("sys/bus/pci/devices")).unwrap() {
        machine.write(device.unwrap().path().join("vbios_version"), "113-TEST\n");
    }
    Some((tool, machine))
}

#[test]
fn link_0_reads_32_gb_s_through_amds_real_library() {
    for (name, gpus) in SOFTPMU_MACHINES {
        let Some((tool, machine)) = with_real_library(name) else { return };
        let frames = Run::inside(&tool, &machine, &format!("--smi library {READS}")).json_lines();
        assert_link_0_reads_32_gb_s(&frames, gpus);
    }
}

#[test]
fn all_ten_events_of_an_mi50_rotate_through_four_slots() {
    let Some(machine) = need_perf_events().and_then(|()| Machine::captured("mi50-2-softpmu"))
    else {
        return;
    };
    let frame = machine.run("--agent gpu1 --pmc XGMI_* snapshot --window 900ms").json();
    let metrics = agent(&frame, "gpu1")["metrics"].as_object().unwrap();
    let events = metrics.iter().filter(|(name, _)| name.starts_with("XGMI_"));
    let coverages: Vec<_> =
        events.map(|(_, reading)| reading["coverage"].as_f64().unwrap()).collect();
    assert_eq!(coverages.len(), 10);
    assert!(coverages.iter().sum::<f64>() <= 4.05, "{coverages:?}");
    assert_near(value(&frame, "gpu1", "XGMI_1_BEATS_TX"), 1e9, 0.03);
    assert_near(value(&frame, "gpu1", "xgmi.neighbour1.tx"), 32e9, 0.03);
    assert_eq!(value(&frame, "gpu1", "XGMI_0_NOP_TX"), 0.0);
}

/// An MI100 whose event groups only the stand-in library offers.
struct StandIn(Machine);

impl StandIn {
    fn new(library: &str, flags: &[&str]) -> Self {
        let machine = Machine::empty();
        machine.add_gpu(5, 0x738c);
        machine.set(5, "uevent", "DRIVER=amdgpu\nPCI_ID=1002:738C\nPCI_SLOT_NAME=0001:05:00.0\n");
        build_stand_in("smi.c", &machine.path().join("lib").join(library), flags);
        Self(machine)
    }

    fn rocm_smi() -> Self {
        Self::new("librocm_smi64.so.7", &[])
    }

    fn run(&self, arguments: &str) -> Run {
        let run = self.0.run(&format!("--agent gpu0 {arguments}"));
        run.env("ROCM_PATH", self.0.path()).env("STAND_IN_DIR", self.0.path())
    }

    fn logged(&self, what: &str) -> Vec<u32> {
        let log = fs::read_to_string(self.0.path().join("log")).unwrap_or_default();
        log.lines().filter_map(|line| line.strip_prefix(what)?.trim().parse().ok()).collect()
    }
}

#[test]
fn both_libraries_give_steady_rates_within_their_slots_and_their_noise_stays_out() {
    for stand_in in [StandIn::rocm_smi(), StandIn::new("libamd_smi.so.26", &["-DAMD_SMI"])] {
        for frame in
            stand_in.run("--pmc XGMI_DATA_OUT_2 stream --interval 200ms --count 4").json_lines()
        {
            assert_exact(value(&frame, "gpu0", "XGMI_DATA_OUT_2"), 3e6);
            assert_exact(value(&frame, "gpu0", "xgmi.link2.tx"), 96e6);
        }
        let frame = stand_in.run("--pmc XGMI_*,xgmi.tx snapshot --window 600ms").json();
        assert_exact(value(&frame, "gpu0", "XGMI_DATA_OUT_4"), 5e6);
        assert_eq!(
            ["XGMI_DATA_OUT_5", "xgmi.tx"].map(|name| gap(&frame, "gpu0", name)),
            [Some("unsupported"); 2]
        );

        let taken = stand_in.logged("slots_taken");
        assert_eq!((taken.iter().max(), taken.last()), (Some(&4), Some(&0)));
        assert_eq!(stand_in.logged("core_limit"), [0, 0]);
    }
}

#[test]
fn a_refusal_is_a_gap_with_its_fix() {
    let stand_in = StandIn::rocm_smi();
    stand_in.0.write("fault", "denied");
    let frame = stand_in.run("--smi library snapshot --window 600ms").json();
    assert_eq!(gap(&frame, "gpu0", "xgmi.tx"), Some("denied"));
    assert!(
        agent(&frame, "gpu0")["metrics"]["xgmi.tx"]["detail"]
            .as_str()
            .unwrap()
            .contains("needs root")
    );
}

#[test]
fn the_library_is_not_loaded_unless_a_counter_is_wanted_on_a_gpu_that_is_awake() {
    let stand_in = StandIn::rocm_smi();
    for arguments in
        ["list", "snapshot --window 0", "--pmc gpu.busy snapshot", "--smi kernel snapshot"]
    {
        stand_in.run(arguments).text();
    }
    stand_in.0.set(5, "power/runtime_status", "suspended\n");
    assert_eq!(gap(&stand_in.run("snapshot").json(), "gpu0", "xgmi.tx"), Some("asleep"));
    assert_eq!(stand_in.logged("pid"), [] as [u32; 0]);
}

#[test]
fn an_abort_or_a_hang_is_a_gap_and_a_restart_while_sensors_carry_on() {
    let stand_in = StandIn::rocm_smi();
    let mut stream = stand_in.run("--pmc XGMI_DATA_OUT_0 stream --interval 100ms").stream();
    for fault in ["abort", "hang"] {
        stream.until(|frame| gap(frame, "gpu0", "XGMI_DATA_OUT_0").is_none());
        stand_in.0.write("fault", fault);
        let frame = stream.until(|frame| gap(frame, "gpu0", "XGMI_DATA_OUT_0") == Some("error"));
        assert_eq!(agent(&frame, "gpu0")["state"], "active");
        stand_in.0.write("fault", "none");
    }
    let frame = stream.until(|frame| gap(frame, "gpu0", "XGMI_DATA_OUT_0").is_none());
    assert_exact(value(&frame, "gpu0", "XGMI_DATA_OUT_0"), 1e6);
    assert!(stand_in.logged("pid").len() >= 3);
}

#[test]
fn a_hung_worker_does_not_outlive_a_killed_parent() {
    let stand_in = StandIn::rocm_smi();
    stand_in.0.write("fault", "hang");
    let stream = stand_in.run("stream --interval 100ms").stream();
    wait_until("the library hangs", || !stand_in.logged("hanging").is_empty());
    drop(stream);
    wait_until("the worker ends", || !stand_in.logged("pid").into_iter().any(is_running));
}
