//! Xid errors, MIG and unified memory, on a stand-in that is compiled against NVIDIA's `nvml.h`.

use std::io::Write;

use super::*;
use crate::support::Run;

const GIB: f64 = 1024.0 * MEBIBYTE;

fn ids(frame: &Value) -> Vec<&str> {
    let all = frame["agents"].as_array().unwrap().iter().map(|it| it["id"].as_str().unwrap());
    all.filter(|&id| id != "cpu").collect()
}

fn raise(nvidia: &Nvidia, lines: &str) {
    let path = nvidia.machine.path().join("xids");
    fs::File::options().append(true).open(path).unwrap().write_all(lines.as_bytes()).unwrap();
}

#[test]
fn an_xid_is_an_event_with_its_meaning_and_action_and_is_kept_in_a_recording() {
    let Some(nvidia) = Nvidia::datacentre(2) else { return };
    nvidia.machine.write("xids", "0 48\n");
    let file = nvidia.machine.path().join("run.rec");
    let mut stream = nvidia.run("record --format json --interval 100ms").arg(&file).stream();
    wait_until("it listens", || nvidia.logged("events_registered").len() == 2);
    let mut next = |lines, kind| {
        raise(&nvidia, lines);
        let event = stream.event(kind);
        let message = event["message"].as_str().unwrap().to_owned();
        (json!([event["agent"], event["xid"], event["severity"], event["count"]]), message)
    };

    let (fields, message) = next("1 31\n1 31\n1 31\n", "xid_job");
    assert_eq!(fields, json!(["gpu1", 31, "warning", 3]));
    assert!(message.contains("not mapped") && message.contains("compute-sanitizer"), "{message}");
    assert_eq!(next("0 63\n", "xid").0, json!(["gpu0", 63, "info", 1]));
    assert_eq!(next("0 999\n", "xid").0, json!(["gpu0", null, "error", 1]));
    assert!(next("0 4321\n", "xid").1.starts_with("Xid 4321: the driver reports a fault"));
    nvidia.set("lost.1 1");
    let (fields, message) = next("1 79\n", "xid");
    assert_eq!(fields, json!(["gpu1", 79, "error", 1]));
    assert!(message.contains("fallen off the bus"), "{message}");
    stream.terminate();

    let frames = Run::new("export").arg(&file).json_lines();
    let events = frames.iter().flat_map(|frame| frame["events"].as_array().unwrap());
    assert_eq!(Vec::from_iter(events.filter_map(|it| it["xid"].as_u64())), [31, 63, 4321, 79]);
    nvidia.assert_used_well();
}

#[test]
fn a_driver_that_refuses_events_costs_no_sensor_and_is_named() {
    let Some(nvidia) = Nvidia::datacentre(1) else { return };
    nvidia.machine.write("no_events", "");
    let frame = nvidia.run(STREAM).stream().frame();
    assert_eq!(value(&frame, "gpu0", "temp.edge"), 55.0);
    assert!(agent(&frame, "gpu0")["notes"].to_string().contains("no Xid events"), "{frame}");
}

/// GPU 0 has an instance of three slices that multiplies matrices, and an idle one of one slice.
fn split() -> Option<Nvidia> {
    let nvidia = Nvidia::datacentre(2)?;
    nvidia.machine.write("mig", "2 3 1\n13 1 2\n");
    nvidia.set(
        "gpm5.4 80, memory_total.4 42949672960, pid.4 4101, pid_memory.4 1048576, \
         busy.5 0, gpm2.5 0, memory_total.5 10737418240, memory_used.5 0",
    );
    Some(nvidia)
}

#[test]
fn mig_instances_are_partitions_with_their_own_values_and_processes() {
    let Some(nvidia) = split().map(Nvidia::with_cupti) else { return };
    let frame = nvidia.run(SNAPSHOT).json();
    assert_eq!(ids(&frame), ["gpu0", "gpu0.2", "gpu0.13", "gpu1"]);
    let (large, small) = (agent(&frame, "gpu0.2"), agent(&frame, "gpu0.13"));
    assert_eq!(large["name"], "NVIDIA H100 80GB HBM3 MIG 3g.30gb");
    assert_eq!([&large["verdict"]["kind"], &small["verdict"]["kind"]], ["compute_bound", "idle"]);
    let of = |id| ["gpu.busy", "vram.used", "vram.total"].map(|name| value(&frame, id, name));
    assert_eq!([of("gpu0.2"), of("gpu0.13")], [[100.0, GIB, 40.0 * GIB], [0.0, 0.0, 10.0 * GIB]]);
    assert_eq!(large["processes"][0]["pid"], 4101);
    assert_eq!([&small["processes"], &agent(&frame, "gpu0")["processes"]], [&json!([]); 2]);

    assert_eq!(value(&frame, "gpu0", "power.draw"), 350.5);
    assert!(large["metrics"].get("power.draw").is_none());
    assert_gap(&frame, "gpu.busy", "unsupported", "split by MIG");
    let counted = nvidia.run("snapshot --agent gpu0 --pmc mem.total").output();
    assert_gap(
        &serde_json::from_slice(&counted.stdout).unwrap(),
        "mem.total",
        "unsupported",
        "MIG",
    );

    let jobs = nvidia.run("jobs --duration 2s --format json").json();
    assert_near(jobs["jobs"][0]["gpus"].as_f64().unwrap(), 3.0 / 7.0, 1e-9);
    nvidia.assert_used_well();
}

#[test]
fn cuda_visible_devices_names_a_mig_instance_in_either_form() {
    let Some(nvidia) = split() else { return };
    for (list, expected) in [
        ("MIG-00000002-0000-5000-8000-000000000000", &["gpu0.13"][..]),
        ("MIG-GPU-00000000-0000-0000-0000-000000000000/2/0", &["gpu0.2"]),
        ("1,2", &["gpu1"]),
        ("0", &["gpu0.2", "gpu0.13"]),
    ] {
        let run = nvidia.run("snapshot --window 0 --mine=visible");
        assert_eq!(ids(&run.env("CUDA_VISIBLE_DEVICES", list).json()), expected, "{list}");
    }
}

#[test]
fn an_instance_that_is_replaced_never_shows_the_values_of_its_successor() {
    let Some(nvidia) = split() else { return };
    let mut stream = nvidia.run(STREAM).stream();
    stream.frame();
    nvidia.machine.write("mig", "1 7 3\n");
    let gone =
        stream.until(|it| !ids(it).contains(&"gpu0.2") || agent(it, "gpu0.2")["state"] == "gone");
    if ids(&gone).contains(&"gpu0.2") {
        assert_no_values(&gone, "gpu0.2");
    }
    stream.until(|frame| ids(frame) == ["gpu0", "gpu0.1", "gpu1"]);
    fs::remove_file(nvidia.machine.path().join("mig")).unwrap();
    stream.until(|frame| ids(frame) == ["gpu0", "gpu1"] && gap(frame, "gpu0", "cu.busy").is_none());
}

#[test]
fn a_gb10_has_what_its_processes_hold_and_what_the_machine_can_still_give() {
    let Some(nvidia) = Nvidia::datacentre(1) else { return };
    nvidia.set_only(
        "major 12, minor 1, pcie_generation 1, pcie_width 1, pid 7, pid_memory 2147483648",
    );
    nvidia.machine.write("proc/meminfo", "MemTotal: 125829120 kB\nMemAvailable: 104857600 kB\n");
    let frame = nvidia.run(SNAPSHOT).json();
    let memory = ["vram.used", "vram.total"].map(|name| value(&frame, "gpu0", name));
    assert_eq!(memory, [2.0 * GIB, 102.0 * GIB]);
    assert_gap(&frame, "pcie.width", "unsupported", "no PCIe link");

    nvidia.set_only("major 12, minor 1, pid 7");
    assert_eq!(gap(&nvidia.run(SNAPSHOT).json(), "gpu0", "vram.used"), Some("unsupported"));
}

#[test]
fn files_that_linux_caches_in_a_gh200s_memory_are_not_in_use() {
    let Some(nvidia) = Nvidia::datacentre(1) else { return };
    nvidia.set("memory_used 32212254720");
    nvidia.machine.write("numa_node", "1");
    assert_eq!(gap(&nvidia.run(SNAPSHOT).json(), "gpu0", "vram.used"), Some("unsupported"));
    nvidia.machine.write(
        "sys/devices/system/node/node1/meminfo",
        "Node 1 Active(anon): 5 kB\nNode 1 Active(file): 4194304 kB\nNode 1 Inactive(file): 16777216 kB\n",
    );
    let frame = nvidia.run(SNAPSHOT).json();
    assert_eq!(value(&frame, "gpu0", "vram.used"), 10.0 * GIB);
    assert_gap(&frame, "pcie.rx", "unsupported", "no PCIe link");
}
